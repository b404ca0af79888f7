# With nobody else there, `arts` gets all 12 CPUs.
apiVersion: batch/v1
kind: Job
metadata:
  name: render-1
  labels:
    kueue.x-k8s.io/queue-name: arts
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
---
apiVersion: batch/v1
kind: Job
metadata:
  name: render-2
  labels:
    kueue.x-k8s.io/queue-name: arts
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
---
apiVersion: batch/v1
kind: Job
metadata:
  name: render-3
  labels:
    kueue.x-k8s.io/queue-name: arts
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
