apiVersion: kubeflow.org/v1
kind: Notebook
metadata:
  name: analysis
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  template:
    spec:
      containers:
        - name: analysis
          image: jupyter/base-notebook:python-3.11
          resources:
            requests: {cpu: 1, memory: 2Gi}
