# All that the operator may do. It can create no pod and no job, and read no Secret but its own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kueue-controller-manager
  namespace: kueue-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-manager-role
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, create, patch, delete]
  # A patch adds or removes a finalizer.
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks, clusterqueues, resourceflavors, topologies]
    verbs: [get, list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [cohorts, localqueues, multikueueclusters, multikueueconfigs, provisioningrequestconfigs, workloadpriorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [admissionchecks/status, clusterqueues/status, cohorts/status, localqueues/status, multikueueclusters/status, workloads/status]
    verbs: [patch]
  # Only as a dry run, which shows when the API server has taken up a change of the webhooks.
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors]
    verbs: [create]
  - apiGroups: [sluice.dev]
    resources: [queuepolicies]
    verbs: [get, list, watch]
  - apiGroups: [sluice.dev]
    resources: [jobkinds]
    verbs: [get, list, watch, patch]
  - apiGroups: [sluice.dev]
    resources: [usagerecords]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [sluice.dev]
    resources: [jobkinds/status, queuepolicies/status]
    verbs: [patch]

  # The work that is queued. A job or a StatefulSet is deleted only under objectRetentionPolicies.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch, delete]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes]
    verbs: [get, list, watch]
  - apiGroups: [workload.codeflare.dev]
    resources: [appwrappers]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Only while a flavor has a topology.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Only with deviceClassMappings.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # Only once an AdmissionCheck asks an autoscaler for nodes.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, delete]
  # For a Workload's owner reference, where OwnerReferencesPermissionEnforcement is on.
  - apiGroups: ["", apps, batch, jobset.x-k8s.io]
    resources: [jobs/finalizers, jobsets/finalizers, pods/finalizers, statefulsets/finalizers]
    verbs: [update]
  - apiGroups: [kubeflow.org, ray.io, sparkoperator.k8s.io, trainer.kubeflow.org, workload.codeflare.dev]
    resources:
      - appwrappers/finalizers
      - jaxjobs/finalizers
      - mpijobs/finalizers
      - paddlejobs/finalizers
      - pytorchjobs/finalizers
      - rayclusters/finalizers
      - rayjobs/finalizers
      - rayservices/finalizers
      - sparkapplications/finalizers
      - tfjobs/finalizers
      - trainjobs/finalizers
      - xgboostjobs/finalizers
    verbs: [update]
  # To learn when the CRD of a kind of job is installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]

  # The owners from which a submitter is inherited, and a Spark driver's spark.properties.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps, replicationcontrollers]
    verbs: [get]

  # To tell a Deployment that its rollout is stuck.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]

  # What decides a pod's charge and priority.
  - apiGroups: [""]
    resources: [limitranges, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  # Listed only for an owner that is short of pods, to learn whether they were refused. A warning
  # whose cause lasts is read, and renewed before it expires.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get, list, patch]

  # Its own webhooks. A create, which repairs a deletion, cannot be limited by name. It adds no
  # power to the update.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames:
      - kueue-mutating-webhook-configuration
      - kueue-validating-webhook-configuration
      - zzzzzzzz-sluice-mutating-webhook-configuration
    verbs: [get, list, watch, update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - admissionchecks.kueue.x-k8s.io
      - clusterqueues.kueue.x-k8s.io
      - cohorts.kueue.x-k8s.io
      - localqueues.kueue.x-k8s.io
      - multikueueclusters.kueue.x-k8s.io
      - multikueueconfigs.kueue.x-k8s.io
      - provisioningrequestconfigs.kueue.x-k8s.io
      - resourceflavors.kueue.x-k8s.io
      - topologies.kueue.x-k8s.io
      - workloadpriorityclasses.kueue.x-k8s.io
      - workloads.kueue.x-k8s.io
    verbs: [get, list, watch, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueue-manager-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-manager-role}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
---
# The rights to the kinds that JobKinds add. It has the rules of every ClusterRole with this label.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-manager-job-kinds-role
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {sluice.dev/aggregate-to-manager: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueue-manager-job-kinds-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-manager-job-kinds-role}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-metrics-auth-role
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueue-metrics-auth-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-metrics-auth-role}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kueue-leader-election-role
  namespace: kueue-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kueue-leader-election-rolebinding
  namespace: kueue-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kueue-leader-election-role}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kueue-manager-secrets-role
  namespace: kueue-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kueue-webhook-server-cert]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kueue-manager-secrets-rolebinding
  namespace: kueue-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kueue-manager-secrets-role}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
