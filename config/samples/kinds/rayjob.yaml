# Charged for a head, 2 workers and the pod that submits the job.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  entrypoint: python -c "import ray; print(ray.cluster_resources())"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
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
        replicas: 2
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.46.0
                resources:
                  requests: {cpu: 1, memory: 2Gi}
