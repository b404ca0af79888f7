# The runtime gives the pods, and the TrainJob says how many and how large.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch
  namespace: team-a
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: pytorch/pytorch:2.7.0-cuda12.8-cudnn9-runtime
                      resources:
                        requests: {cpu: 500m, memory: 512Mi}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  runtimeRef: {kind: TrainingRuntime, name: torch}
  trainer:
    numNodes: 3
    resourcesPerNode:
      requests: {cpu: 1, memory: 2Gi}
