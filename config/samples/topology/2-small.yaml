# Asks for no domain, and is packed on as few nodes as will hold it.
apiVersion: batch/v1
kind: Job
metadata:
  name: notebook
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 1}
