# TFJob, XGBoostJob, PaddleJob, JAXJob and MPIJob are alike. Each role is a pod set.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: mnist
  namespace: team-a
  labels:
    kueue.x-k8s.io/queue-name: batch
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.7.0-cuda12.8-cudnn9-runtime
              resources:
                requests: {cpu: 1, memory: 2Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: pytorch
              image: pytorch/pytorch:2.7.0-cuda12.8-cudnn9-runtime
              resources:
                requests: {cpu: 1, memory: 2Gi}
