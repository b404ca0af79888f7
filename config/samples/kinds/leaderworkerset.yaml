# Each of the 2 groups has a Workload, for a leader and 2 workers.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    leaderTemplate:
      spec:
        containers:
          - name: leader
            image: nginx:1.27
            resources:
              requests: {cpu: 500m, memory: 512Mi}
    workerTemplate:
      spec:
        containers:
          - name: worker
            image: nginx:1.27
            resources:
              requests: {cpu: 500m, memory: 512Mi}
