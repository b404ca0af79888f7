# For a RoleBinding in a team's namespace. It gives no right to write Workloads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-researcher-role
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.kueue.x-k8s.io/batch-user: "true"}
    - matchLabels: {rbac.sluice.dev/researcher: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-researcher-pods-role
  labels:
    rbac.sluice.dev/researcher: "true"
rules:
  # `sluice stop` annotates these.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, limitranges], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces, pods/log], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get, list, watch]}
---
# For a ClusterRoleBinding. It has nothing that is in a namespace, so it shows nobody's jobs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-queue-reader-role
  labels:
    rbac.kueue.x-k8s.io/batch-admin: "true"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch]
  - {apiGroups: [sluice.dev], resources: [jobkinds, queuepolicies], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceslices], verbs: [get, list, watch]}
  # The operator's settings are in an annotation there.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [kueue-validating-webhook-configuration]
    verbs: [get]
