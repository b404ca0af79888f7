# For `sluice simulate` and the sandbox. A real cluster has its own.
apiVersion: v1
kind: Node
metadata:
  name: a1
  labels: {pool: gpu, example.com/rack: a, kubernetes.io/hostname: a1}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: a2
  labels: {pool: gpu, example.com/rack: a, kubernetes.io/hostname: a2}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: b1
  labels: {pool: gpu, example.com/rack: b, kubernetes.io/hostname: b1}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: b2
  labels: {pool: gpu, example.com/rack: b, kubernetes.io/hostname: b2}
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8", pods: "110"}
  conditions: [{type: Ready, status: "True"}]
