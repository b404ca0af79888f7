# This fits the quota of `prod`, which reclaims it from `sweep`.
apiVersion: batch/v1
kind: Job
metadata:
  name: release
  labels:
    kueue.x-k8s.io/queue-name: prod
    kueue.x-k8s.io/priority-class: medium
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 3}
