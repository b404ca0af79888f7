# A Pod that stays gated until team-a has quota for it.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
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
