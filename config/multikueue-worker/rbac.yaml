# The account under which a manager cluster uses this one. See docs/administer/multikueue.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: multikueue-manager
  namespace: kueue-system
---
# Kubernetes fills in a token that does not expire.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: multikueue-manager
  namespace: kueue-system
  annotations: {kubernetes.io/service-account.name: multikueue-manager}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: multikueue-manager-role
rules:
  # A Kueue manager needs update and the status. Sluice does not.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, workloads/status]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: ["", apps, batch]
    resources: [jobs, jobs/status, pods, statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [jobset.x-k8s.io, kubeflow.org, leaderworkerset.x-k8s.io, ray.io, trainer.kubeflow.org, workload.codeflare.dev]
    resources: [appwrappers, jaxjobs, jobsets, leaderworkersets, mpijobs, paddlejobs, pytorchjobs, rayclusters, rayjobs, rayservices, tfjobs, trainjobs, xgboostjobs]
    verbs: [get, list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: multikueue-manager-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: multikueue-manager-role}
subjects:
  - {kind: ServiceAccount, name: multikueue-manager, namespace: kueue-system}
