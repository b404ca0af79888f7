# The roles that an administrator binds people to. They have the names and labels that Kueue gives them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-batch-admin-role
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.kueue.x-k8s.io/batch-admin: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-batch-user-role
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.kueue.x-k8s.io/batch-user: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-clusterqueue-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: clusterqueue-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-clusterqueue-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: clusterqueue-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-localqueue-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: localqueue-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-localqueue-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: localqueue-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.kueue.x-k8s.io/batch-user: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-workload-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: workload-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-workload-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: workload-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.kueue.x-k8s.io/batch-user: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-resourceflavor-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: resourceflavor-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-resourceflavor-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: resourceflavor-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-cohort-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: cohort-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [cohorts], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-cohort-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: cohort-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [cohorts], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-topology-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: topology-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [topologies], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-topology-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: topology-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [kueue.x-k8s.io], resources: [topologies], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-queuepolicy-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: queuepolicy-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [sluice.dev], resources: [queuepolicies], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [sluice.dev], resources: [queuepolicies/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-queuepolicy-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: queuepolicy-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [sluice.dev], resources: [queuepolicies], verbs: [get, list, watch]}
  - {apiGroups: [sluice.dev], resources: [queuepolicies/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-usagerecord-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: usagerecord-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [sluice.dev], resources: [usagerecords], verbs: [get, list, watch, create, update, patch, delete]}
---
# The records name the users of every namespace, so this is not part of a namespace's admin role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-usagerecord-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: usagerecord-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [sluice.dev], resources: [usagerecords], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-jobkind-editor-role
  labels:
    rbac.kueue.x-k8s.io/role: jobkind-editor
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - {apiGroups: [sluice.dev], resources: [jobkinds], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [sluice.dev], resources: [jobkinds/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-jobkind-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: jobkind-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [sluice.dev], resources: [jobkinds], verbs: [get, list, watch]}
  - {apiGroups: [sluice.dev], resources: [jobkinds/status], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-pending-workloads-cq-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: pending-workloads-cq-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [clusterqueues/pendingworkloads], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-pending-workloads-lq-viewer-role
  labels:
    rbac.kueue.x-k8s.io/role: pending-workloads-lq-viewer
    rbac.kueue.x-k8s.io/batch-admin: "true"
    rbac.kueue.x-k8s.io/batch-user: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [visibility.kueue.x-k8s.io], resources: [localqueues/pendingworkloads], verbs: [get, list, watch]}
