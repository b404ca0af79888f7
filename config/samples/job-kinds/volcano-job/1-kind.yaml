# A Volcano Job has no suspend field, so its pods are gated, and a preemption deletes them. The Job's own
# policies for the event PodEvicted then apply.
apiVersion: sluice.dev/v1alpha1
kind: JobKind
metadata:
  name: jobs.batch.volcano.sh
spec:
  version: v1alpha1
  variables:
    - {name: phase, expression: "object.status.?state.?phase.orValue('')"}
  podSets:
    - {each: /spec/tasks, name: item.name, count: "item.?replicas.orValue(0)", template: /template}
  succeeded: phase == 'Completed'
  failed: phase in ['Failed', 'Terminated']
  onHold: phase == 'Aborted'
  message: object.status.?state.?message.orValue('')
  priorityClass: object.spec.?priorityClassName.orValue('')
  controllers: [system:serviceaccount:volcano-system:volcano-controllers]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-volcano-jobs
  labels:
    sluice.dev/aggregate-to-manager: "true"
rules:
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/finalizers], verbs: [update]}
