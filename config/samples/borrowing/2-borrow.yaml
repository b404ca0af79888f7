# 12 CPUs, the most that `speech` can get: its own 4, and 8 borrowed.
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
  labels:
    kueue.x-k8s.io/queue-name: speech
spec:
  parallelism: 6
  completions: 6
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 2}
