# `align` waits, since `science` may borrow no more. The other two start.
apiVersion: batch/v1
kind: Job
metadata:
  name: align
  labels:
    kueue.x-k8s.io/queue-name: speech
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
  name: detect
  labels:
    kueue.x-k8s.io/queue-name: vision
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  labels:
    kueue.x-k8s.io/queue-name: analytics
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
