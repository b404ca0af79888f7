# `prod` has too little left to reclaim, so this displaces its own `reindex`.
apiVersion: batch/v1
kind: Job
metadata:
  name: hotfix
  labels:
    kueue.x-k8s.io/queue-name: prod
    kueue.x-k8s.io/priority-class: high
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 4}
