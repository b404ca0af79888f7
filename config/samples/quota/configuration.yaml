# For `sluice run --config`, not for kubectl.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  excludeResourcePrefixes: [ephemeral-storage]
  transformations:
    - input: nvidia.com/gpu
      strategy: Replace
      outputs: {example.com/credits: 10}
    - input: cpu
      strategy: Retain
      outputs: {example.com/credits: 1}
