# The operator's file: devices of the class gpu.example.com count as example.com/gpu. See docs/administer/devices.md.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
resources:
  deviceClassMappings:
    - name: example.com/gpu
      deviceClassNames: [gpu.example.com]
