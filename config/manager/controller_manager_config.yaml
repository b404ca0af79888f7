# docs/reference/configuration.md has every field. In place of Kueue, put its file here.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations:
  frameworks:
    - batch/job
    - pod
    - deployment
    - statefulset
    - jobset.x-k8s.io/jobset
    - kubeflow.org/mpijob
    - leaderworkerset.x-k8s.io/leaderworkerset
    - ray.io/raycluster
    - ray.io/rayjob
    - ray.io/rayservice
    - trainer.kubeflow.org/trainjob
    - workload.codeflare.dev/appwrapper
metrics:
  enableClusterQueueResources: true
