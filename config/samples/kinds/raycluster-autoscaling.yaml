# The autoscaler may add workers at any time. Each waits, gated, until the quota covers it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: explore
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.46.0
            resources:
              requests: {cpu: 1, memory: 2Gi}
  workerGroupSpecs:
    - groupName: workers
      minReplicas: 1
      maxReplicas: 8
      template:
        spec:
          containers:
            - name: ray-worker
              image: rayproject/ray:2.46.0
              resources:
                requests: {cpu: 1, memory: 2Gi}
