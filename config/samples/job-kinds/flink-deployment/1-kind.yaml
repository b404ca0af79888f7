# A Flink application. Flink sizes its containers from `resource`, so that is charged in place of the templates.
apiVersion: sluice.dev/v1alpha1
kind: JobKind
metadata:
  name: flinkdeployments.flink.apache.org
spec:
  version: v1beta1
  suspend: {path: /spec/job/state, held: suspended, released: running}
  variables:
    - {name: slots, expression: "int(object.spec.?flinkConfiguration[?'taskmanager.numberOfTaskSlots'].orValue('1'))"}
    - {name: state, expression: "object.status.?jobStatus.?state.orValue('')"}
  podSets:
    - at: /spec/jobManager
      name: "'jobmanager'"
      count: item.?replicas.orValue(1)
      template: /podTemplate
      defaultTemplate: "{'spec': {'containers': [{'name': 'flink-main-container'}]}}"
      minRequests: "{'cpu': item.resource.cpu, 'memory': javaBytes(item.resource.memory)}"
    - at: /spec/taskManager
      name: "'taskmanager'"
      count: item.?replicas.orValue((object.spec.job.?parallelism.orValue(1) + slots - 1) / slots)
      template: /podTemplate
      defaultTemplate: "{'spec': {'containers': [{'name': 'flink-main-container'}]}}"
      minRequests: "{'cpu': item.resource.cpu, 'memory': javaBytes(item.resource.memory)}"
  ready: state == 'RUNNING'
  # A suspended job is FINISHED too. The lifecycle state tells the two apart.
  succeeded: state == 'FINISHED' && object.spec.job.state == 'running' && object.status.?lifecycleState.orValue('') == 'STABLE'
  failed: state == 'FAILED'
  validations:
    - rule: has(object.spec.job.jarURI) && has(object.spec.jobManager) && has(object.spec.taskManager)
      path: /spec/job
      message: must have a jarURI, beside spec.jobManager and spec.taskManager; a session cluster cannot be suspended
  controllers: [system:serviceaccount:flink-operator:flink-operator]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-flink-deployments
  labels:
    sluice.dev/aggregate-to-manager: "true"
rules:
  - {apiGroups: [flink.apache.org], resources: [flinkdeployments], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [flink.apache.org], resources: [flinkdeployments/finalizers], verbs: [update]}
