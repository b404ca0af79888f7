# One pod set of 2 Jobs with 2 pods each.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox:1.37
                  resources:
                    requests: {cpu: 500m, memory: 512Mi}
