# Three pods in two roles, a driver and two workers. They start together or not at all.
apiVersion: v1
kind: Pod
metadata:
  name: solver-driver
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
    kueue.x-k8s.io/pod-group-name: solver
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "3600"]
      resources:
        requests:
          cpu: 250m
          memory: 256Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: solver-worker-1
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
    kueue.x-k8s.io/pod-group-name: solver
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "3600"]
      resources:
        requests:
          cpu: 500m
          memory: 256Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: solver-worker-2
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
    kueue.x-k8s.io/pod-group-name: solver
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "3"
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "3600"]
      resources:
        requests:
          cpu: 500m
          memory: 256Mi
