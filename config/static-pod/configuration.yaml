apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: kueue-system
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
# The pod is on its node's network, and only that node's API server and kubelet need these two.
webhook: {host: 127.0.0.1}
health: {healthProbeBindAddress: "127.0.0.1:8081"}
