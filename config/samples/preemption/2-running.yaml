# These fill the cohort's 12 CPUs. `dev` borrows 4 of them.
apiVersion: batch/v1
kind: Job
metadata:
  name: reindex
  labels:
    kueue.x-k8s.io/queue-name: prod
    kueue.x-k8s.io/priority-class: low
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
  name: lint
  labels:
    kueue.x-k8s.io/queue-name: dev
    kueue.x-k8s.io/priority-class: low
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 1}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels:
    kueue.x-k8s.io/queue-name: dev
    kueue.x-k8s.io/priority-class: medium
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 3}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: soak
  labels:
    kueue.x-k8s.io/queue-name: dev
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
