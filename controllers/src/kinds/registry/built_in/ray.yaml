- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: rayclusters.ray.io}
  spec:
    version: v1
    suspend: {path: /spec/suspend}
    managedBy: {path: /spec/managedBy, own: ray.io/kuberay-operator}
    elastic: true
    variables:
      - {name: cluster, expression: object.spec}
      # What KubeRay adds to the head pod.
      - &autoscaler
        name: autoscaler
        expression: >-
          cluster.?enableInTreeAutoscaling.orValue(false)
          ? [{'name': 'autoscaler', 'resources': cluster.?autoscalerOptions.?resources.orValue(
              {'requests': {'cpu': '500m', 'memory': '512Mi'}, 'limits': {'cpu': '500m', 'memory': '512Mi'}})}]
          : []
    podSets:
      - &head
        at: /spec/headGroupSpec
        name: "'head'"
        template: /template
        extraContainers: autoscaler
        # The Job that cleans Redis up takes the head's place.
        minRequests: >-
          has(cluster.gcsFaultToleranceOptions) || object.metadata.annotations[?'ray.io/ft-enabled'].orValue('').lowerAscii() == 'true'
          ? {'cpu': '200m', 'memory': '256Mi'} : {}
      - &workers
        each: /spec/workerGroupSpecs
        name: item.groupName
        count: >-
          item.?suspend.orValue(false) ? 0 : max(item.?numOfHosts.orValue(1), 1) *
          min(max(item.?replicas.orValue(0), item.?minReplicas.orValue(0)), item.?maxReplicas.orValue(2147483647))
        template: /template
    active: object.status.?state.orValue('') == 'ready' || holds('RayClusterSuspending')
    ready: object.status.?state.orValue('') == 'ready'
    validations:
      - &autoscaling
        rule: "!cluster.?enableInTreeAutoscaling.orValue(false) || object.metadata.annotations[?'kueue.x-k8s.io/elastic-job'].orValue('') == 'true'"
        path: /spec/enableInTreeAutoscaling
        message: 'needs the annotation kueue.x-k8s.io/elastic-job: "true", so that new workers wait for quota'
      - &group-names
        rule: size(cluster.?workerGroupSpecs.orValue([])) > 18 || cluster.?workerGroupSpecs.orValue([]).all(it, it.groupName != 'head')
        path: /spec/workerGroupSpecs
        message: the name "head" is reserved for the head group
    controllers: &kuberay
      - system:serviceaccount:default:kuberay-operator
      - system:serviceaccount:kuberay-operator:kuberay-operator
      - system:serviceaccount:kuberay-system:kuberay-operator
      - system:serviceaccount:ray-system:kuberay-operator
- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: rayjobs.ray.io}
  spec:
    version: v1
    suspend: {path: /spec/suspend}
    managedBy: {path: /spec/managedBy, own: ray.io/kuberay-operator}
    elastic: true
    variables:
      - {name: cluster, expression: "object.spec.?rayClusterSpec.orValue({})"}
      - *autoscaler
      - {name: mode, expression: "object.spec.?submissionMode.orValue('K8sJobMode')"}
      - {name: state, expression: "object.status.?jobDeploymentStatus.orValue('')"}
      - name: submitter
        expression: "{'requests': {'cpu': '500m', 'memory': '200Mi'}, 'limits': {'cpu': '1', 'memory': '1Gi'}}"
    podSets:
      - <<: *head
        at: /spec/rayClusterSpec/headGroupSpec
        extraContainers: "autoscaler + (mode == 'SidecarMode' ? [{'name': 'ray-job-submitter', 'resources': submitter}] : [])"
      - {<<: *workers, each: /spec/rayClusterSpec/workerGroupSpecs}
      - when: mode == 'K8sJobMode' && has(cluster.headGroupSpec)
        name: "'submitter'"
        template: /spec/submitterPodTemplate
        defaultTemplate: >-
          {'spec': {'restartPolicy': 'Never', 'containers': [{'name': 'ray-job-submitter', 'resources': submitter,
            'image': cluster.headGroupSpec.template.spec.containers[0].?image.orValue('')}]}}
    # KubeRay does not act on a suspend while it is Waiting for a job's id. The RayCluster is suspended all the same.
    active: "!(state in ['', 'Suspended', 'ValidationFailed', 'Waiting'])"
    ready: object.status.?rayClusterStatus.?state.orValue('') == 'ready'
    succeeded: state in ['Complete', 'Failed'] && object.status.?jobStatus.orValue('') == 'SUCCEEDED'
    failed: state in ['Complete', 'Failed']
    message: object.status.?message.orValue('')
    onHold: state == 'ValidationFailed'
    # It runs on a cluster that is charged by itself.
    ignore: size(object.spec.?clusterSelector.orValue({})) > 0 && !has(object.spec.rayClusterSpec)
    validations:
      - {<<: *autoscaling, path: /spec/rayClusterSpec/enableInTreeAutoscaling}
      - {<<: *group-names, path: /spec/rayClusterSpec/workerGroupSpecs}
      - rule: object.spec.?shutdownAfterJobFinishes.orValue(false)
        path: /spec/shutdownAfterJobFinishes
        message: must be true, or the cluster would outlive its quota
      - rule: size(object.spec.?clusterSelector.orValue({})) == 0 && has(object.spec.rayClusterSpec)
        path: /spec/rayClusterSpec
        message: exactly one of this and clusterSelector must be set
    controllers: *kuberay
- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: rayservices.ray.io}
  spec:
    version: v1
    # Since 1.7 KubeRay stops a running service only by the second field. An older CRD drops that one.
    suspend: {path: /spec/rayClusterConfig/suspend, alsoAt: /spec/suspend}
    managedBy: {path: /spec/managedBy, own: ray.io/kuberay-operator}
    elastic: true
    variables:
      - {name: cluster, expression: "object.spec.?rayClusterConfig.orValue({})"}
      - *autoscaler
    podSets:
      - {<<: *head, at: /spec/rayClusterConfig/headGroupSpec}
      - {<<: *workers, each: /spec/rayClusterConfig/workerGroupSpecs}
    active: holds('Ready') || holds('Suspending')
    ready: holds('Ready')
    validations:
      - {<<: *autoscaling, path: /spec/rayClusterConfig/enableInTreeAutoscaling}
      - {<<: *group-names, path: /spec/rayClusterConfig/workerGroupSpecs}
    controllers: *kuberay
