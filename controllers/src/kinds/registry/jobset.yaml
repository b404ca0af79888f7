framework: jobset.x-k8s.io/jobset
suspend: /spec/suspend
hasChildJobs: true
variables:
  # One entry for each replicated job. Its numbers count Jobs, not pods.
  - name: jobs
    expression: "has(object.status) && has(object.status.replicatedJobsStatus) ? object.status.replicatedJobsStatus : []"
podSets:
  - each: /spec/replicatedJobs
    template: /template/spec/template
    name: item.name
    # The lesser of parallelism and completions, for each Job. `[x].map(name, ...)[0]` gives x a name.
    count: >-
      item.replicas * [item.template.spec].map(job,
        [has(job.parallelism) ? job.parallelism : 1].map(pods,
          has(job.completions) && job.completions < pods ? job.completions : pods)[0])[0]
    # A restart under a failure policy runs the Jobs that succeeded again.
    reclaimable: >-
      has(object.spec.failurePolicy) ? 0 :
        (jobs.filter(j, j.name == item.name && 0 < j.succeeded && j.succeeded <= item.replicas)
          .map(j, count / item.replicas * j.succeeded) + [0])[0]
    podIndexLabel: batch.kubernetes.io/job-completion-index
    subGroupIndexLabel: jobset.sigs.k8s.io/job-index
    subGroupCount: item.replicas
active: jobs.exists(j, j.active > 0)
# Jobs that wait for others, under dependsOn, are not awaited.
ready: >-
  object.spec.replicatedJobs.all(wanted, jobs.exists(j, j.name == wanted.name &&
    (j.ready + j.succeeded >= wanted.replicas || has(wanted.dependsOn) && j.active == 0)))
succeededCondition: Completed
failedCondition: Failed
