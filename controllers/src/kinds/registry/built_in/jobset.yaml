- apiVersion: sluice.dev/v1alpha1
  kind: JobKind
  metadata: {name: jobsets.jobset.x-k8s.io}
  spec:
    version: v1alpha2
    suspend: {path: /spec/suspend}
    managedBy: {path: /spec/managedBy, own: jobset.sigs.k8s.io/jobset-controller}
    variables:
      # One entry for each replicated job. Its numbers count Jobs, not pods.
      - {name: jobs, expression: "object.status.?replicatedJobsStatus.orValue([])"}
    podSets:
      - each: /spec/replicatedJobs
        name: item.name
        count: item.?replicas.orValue(1) * perJob(item.template.spec)
        template: /template/spec/template
        # A restart under a failure policy runs the Jobs that succeeded again.
        reclaimable: >-
          has(object.spec.failurePolicy) ? 0 : perJob(item.template.spec) *
          jobs.filter(j, j.name == item.name).map(j, j.?succeeded.orValue(0)).filter(n, n <= item.?replicas.orValue(1)).sum()
        podIndexLabel: batch.kubernetes.io/job-completion-index
        subGroupIndexLabel: jobset.sigs.k8s.io/job-index
        subGroupCount: item.?replicas.orValue(1)
    active: jobs.exists(j, j.?active.orValue(0) > 0)
    # Jobs that wait for others, under dependsOn, are not awaited.
    ready: >-
      object.spec.replicatedJobs.all(wanted, jobs.exists(j, j.name == wanted.name &&
        (j.?ready.orValue(0) + j.?succeeded.orValue(0) >= wanted.?replicas.orValue(1) ||
          has(wanted.dependsOn) && j.?active.orValue(0) == 0)))
    succeeded: holds('Completed')
    failed: holds('Failed')
    message: messageOf('Completed') + messageOf('Failed')
    controllers:
      - system:serviceaccount:jobset-system:jobset-controller-manager
      - system:serviceaccount:jobset-system:jobset-controller
      - system:serviceaccount:kubeflow-system:jobset-controller-manager
      - system:serviceaccount:kubeflow-system:jobset-controller
