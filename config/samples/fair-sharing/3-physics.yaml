# Two of these preempt a Job of `arts` each. Then the shares are level, and the third waits.
apiVersion: batch/v1
kind: Job
metadata:
  name: simulate-1
  labels:
    kueue.x-k8s.io/queue-name: physics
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
  name: simulate-2
  labels:
    kueue.x-k8s.io/queue-name: physics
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
  name: simulate-3
  labels:
    kueue.x-k8s.io/queue-name: physics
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
