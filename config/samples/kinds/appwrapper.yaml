# The components are admitted together, and get no Workloads of their own.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: pipeline
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  components:
    - template:
        apiVersion: v1
        kind: Pod
        metadata:
          name: database
        spec:
          containers:
            - name: main
              image: postgres:17
              resources:
                requests: {cpu: 500m, memory: 512Mi}
    - template:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: load
        spec:
          parallelism: 2
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox:1.37
                  resources:
                    requests: {cpu: 500m, memory: 512Mi}
