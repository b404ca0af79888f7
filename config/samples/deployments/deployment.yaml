# Each replica has a Workload of its own, so as many run as the quota allows.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
  namespace: team-b
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  replicas: 2
  selector:
    matchLabels:
      app: inference
  template:
    metadata:
      labels:
        app: inference
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
