- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: pytorchjobs.kubeflow.org}
  spec: &training
    version: v1
    suspend: {path: /spec/runPolicy/suspend}
    managedBy: {path: /spec/runPolicy/managedBy, own: kubeflow.org/training-operator}
    podSets:
      # Every role is charged, also one that is not listed in `order`.
      - &roles
        each: /spec/pytorchReplicaSpecs
        order: [Master, Worker]
        count: item.?replicas.orValue(1)
        template: /template
        podIndexLabel: training.kubeflow.org/replica-index
    priorityClass: object.spec.?runPolicy.?schedulingPolicy.?priorityClass.orValue('')
    active: object.status.?replicaStatuses.orValue({}).exists(role, object.status.replicaStatuses[role].?active.orValue(0) != 0)
    ready: holds('Running')
    succeeded: holds('Succeeded')
    failed: holds('Failed')
    message: messageOf('Succeeded') + messageOf('Failed')
    controllers: ["system:serviceaccount:kubeflow:training-operator"]
- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: tfjobs.kubeflow.org}
  spec:
    <<: *training
    podSets:
      - {<<: *roles, each: /spec/tfReplicaSpecs, order: [Chief, Master, PS, Worker, Evaluator]}
- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: xgboostjobs.kubeflow.org}
  spec:
    <<: *training
    podSets:
      - {<<: *roles, each: /spec/xgbReplicaSpecs, order: [Master, Worker]}
- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: paddlejobs.kubeflow.org}
  spec:
    <<: *training
    podSets:
      - {<<: *roles, each: /spec/paddleReplicaSpecs, order: [Master, Worker]}
- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: jaxjobs.kubeflow.org}
  spec:
    <<: *training
    podSets:
      - {<<: *roles, each: /spec/jaxReplicaSpecs, order: [Worker]}
- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: mpijobs.kubeflow.org}
  spec:
    <<: *training
    version: v2beta1
    managedBy: {path: /spec/runPolicy/managedBy, own: kubeflow.org/mpi-operator}
    podSets:
      - <<: *roles
        each: /spec/mpiReplicaSpecs
        order: [Launcher, Worker]
        count: "item.?replicas.orValue(key.lowerAscii() == 'worker' ? 0 : 1)"
        # The launcher then has rank 0.
        annotations: >-
          key == 'Worker' && object.spec.?runLauncherAsWorker.orValue(false) && has(object.spec.mpiReplicaSpecs.Launcher) &&
            !object.spec.mpiReplicaSpecs.Launcher.?template.?metadata.?annotations[?'kueue.x-k8s.io/podset-group-name'].hasValue()
          ? {'kueue.x-k8s.io/pod-index-offset': '1'} : {}
    controllers:
      - system:serviceaccount:mpi-operator:mpi-operator
      - system:serviceaccount:kubeflow:mpi-operator
