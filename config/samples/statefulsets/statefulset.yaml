# One Workload covers both replicas. Try `kubectl scale -n team-b statefulset/cache --replicas=4`.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
  namespace: team-b
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  replicas: 2
  selector:
    matchLabels:
      app: cache
  template:
    metadata:
      labels:
        app: cache
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
