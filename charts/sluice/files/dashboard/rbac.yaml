# The dashboard's own account only reads. Whatever it changes, it changes with a person's token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kueue-dashboard
  namespace: kueue-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-dashboard-role
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues, workloads], verbs: [list, watch]}
  - {apiGroups: [sluice.dev], resources: [usagerecords], verbs: [list, watch]}
  - {apiGroups: [""], resources: [limitranges, namespaces, nodes, pods], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueue-dashboard-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-dashboard-role}
subjects:
  - {kind: ServiceAccount, namespace: kueue-system, name: kueue-dashboard}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueue-dashboard-queue-reader-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-queue-reader-role}
subjects:
  - {kind: ServiceAccount, namespace: kueue-system, name: kueue-dashboard}
