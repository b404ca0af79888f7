# The workers' kubeconfigs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kueue-multikueue-secrets-role
  namespace: kueue-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kueue-multikueue-secrets-rolebinding
  namespace: kueue-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kueue-multikueue-secrets-role}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
---
# The status that comes back from a worker.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-multikueue-status-role
  labels: {sluice.dev/aggregate-to-manager: "true"}
rules:
  - apiGroups: [jobset.x-k8s.io, kubeflow.org, ray.io, trainer.kubeflow.org, workload.codeflare.dev]
    resources:
      - appwrappers/status
      - jaxjobs/status
      - jobsets/status
      - mpijobs/status
      - paddlejobs/status
      - pytorchjobs/status
      - rayclusters/status
      - rayjobs/status
      - rayservices/status
      - tfjobs/status
      - trainjobs/status
      - xgboostjobs/status
    verbs: [patch]
