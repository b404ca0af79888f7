# This needs 11 credits, and 2 are left.
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  labels:
    kueue.x-k8s.io/queue-name: ml
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
