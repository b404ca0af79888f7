# A Job whose parallelism can change while it runs.
apiVersion: batch/v1
kind: Job
metadata:
  name: crawl
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
  annotations:
    kueue.x-k8s.io/elastic-job: "true"
spec:
  parallelism: 2
  completions: 100
  template:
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
