# This fills the ClusterQueue, and counts against `pipelines`.
apiVersion: batch/v1
kind: Job
metadata:
  name: ingest-1
  labels:
    kueue.x-k8s.io/queue-name: pipelines
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 4}
