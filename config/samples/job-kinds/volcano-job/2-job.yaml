apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: allreduce
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  schedulerName: volcano
  tasks:
    - name: master
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.37
              resources:
                requests: {cpu: 500m, memory: 512Mi}
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.37
              resources:
                requests: {cpu: 500m, memory: 512Mi}
