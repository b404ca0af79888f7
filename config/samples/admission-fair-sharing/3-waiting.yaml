# `explore` goes next, although `ingest-2` is older and has a higher priority.
apiVersion: batch/v1
kind: Job
metadata:
  name: ingest-2
  labels:
    kueue.x-k8s.io/queue-name: pipelines
    kueue.x-k8s.io/priority-class: high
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
  name: explore
  labels:
    kueue.x-k8s.io/queue-name: notebooks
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
