# Six Jobs that want 14 CPUs of the cohort's 8. The first four start, team-a borrowing for its third,
# and the other two wait. The label puts a Job in a queue. The annotation only tells the sandbox's
# simulated nodes how long the pods take.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  namespace: team-b
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    sluice.dev/run-for: 15s
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "15"]
          resources:
            requests:
              cpu: 2
              memory: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-1
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    sluice.dev/run-for: 5s
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "5"]
          resources:
            requests:
              cpu: 2
              memory: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-2
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    sluice.dev/run-for: 10s
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "10"]
          resources:
            requests:
              cpu: 2
              memory: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-3
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    sluice.dev/run-for: 10s
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "10"]
          resources:
            requests:
              cpu: 2
              memory: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-4
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    sluice.dev/run-for: 5s
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "5"]
          resources:
            requests:
              cpu: 2
              memory: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: index
  namespace: team-b
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    sluice.dev/run-for: 5s
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "5"]
          resources:
            requests:
              cpu: 2
              memory: 1Gi
