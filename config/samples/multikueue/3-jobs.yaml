# On the manager. Each fills a worker, so the third waits.
apiVersion: batch/v1
kind: Job
metadata:
  name: train-1
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {sluice.dev/run-for: 20s}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources: {requests: {cpu: "2"}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-2
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {sluice.dev/run-for: 20s}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources: {requests: {cpu: "2"}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-3
  labels: {kueue.x-k8s.io/queue-name: batch}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {sluice.dev/run-for: 20s}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "20"]
          resources: {requests: {cpu: "2"}}
