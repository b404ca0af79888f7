//! The labels, annotations, finalizers and condition types that Sluice reads and writes.

/// Label on a job: its LocalQueue.
pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
/// Label on a job: its WorkloadPriorityClass.
pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
/// Label on a job: how many seconds it may stay admitted.
pub const MAX_EXEC_TIME: &str = "kueue.x-k8s.io/max-exec-time-seconds";
/// Annotation or label on a job: an existing Workload to use. A non-empty annotation wins.
pub const PREBUILT_WORKLOAD: &str = "kueue.x-k8s.io/prebuilt-workload-name";
/// Annotation on a job and its Workload: a comma-separated list of gates that hold off admission.
pub const ADMISSION_GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
/// Annotation on a job and its Workload: `"true"` if it may be resized while it runs.
pub const ELASTIC_JOB: &str = "kueue.x-k8s.io/elastic-job";
/// Annotation on a Job: the fewest pods that it may be admitted with.
pub const JOB_MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
/// Annotation on a Job: a boolean that makes `completions` follow the admitted count.
pub const JOB_COMPLETIONS_EQUAL_PARALLELISM: &str =
    "kueue.x-k8s.io/job-completions-equal-parallelism";
/// Annotation on a Job: `"true"` while a stop is unfinished.
pub const STOPPING: &str = "kueue.x-k8s.io/stopping";

/// Label on a started pod template: its pod set.
pub const POD_SET: &str = "kueue.x-k8s.io/podset";
/// Label on a started pod template: its LocalQueue.
pub const LOCAL_QUEUE_NAME: &str = "kueue.x-k8s.io/local-queue-name";
/// Label on a started pod template: its ClusterQueue, if that name is a DNS label.
pub const CLUSTER_QUEUE_NAME: &str = "kueue.x-k8s.io/cluster-queue-name";
/// Annotation on a started pod template: its Workload.
pub const WORKLOAD: &str = "kueue.x-k8s.io/workload";

/// Label on a Workload: the UID of its owner.
pub const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
/// Annotation on a Workload: the `namespace/name` of the slice that it replaces.
pub const WORKLOAD_SLICE_REPLACEMENT_FOR: &str = "kueue.x-k8s.io/workload-slice-replacement-for";
/// Finalizer that delays the deletion of whatever is still in use.
pub const RESOURCE_IN_USE: &str = "kueue.x-k8s.io/resource-in-use";

/// Annotation on a pod template: the topology level that must hold all of its pods.
pub const POD_SET_REQUIRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-required-topology";
/// Annotation on a pod template: the topology level that should hold all of its pods.
pub const POD_SET_PREFERRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-preferred-topology";
/// Annotation on a pod template: a boolean that lets its pods go to any topology domain.
pub const POD_SET_UNCONSTRAINED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
/// Annotation on a pod template: the topology level that must hold each slice.
pub const POD_SET_SLICE_REQUIRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-slice-required-topology";
/// Annotation on a pod template: the number of pods in a slice.
pub const POD_SET_SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
/// Annotation on a pod template: a JSON list of nested slice levels and sizes.
pub const POD_SET_SLICE_REQUIRED_TOPOLOGY_CONSTRAINTS: &str =
    "kueue.x-k8s.io/podset-slice-required-topology-constraints";
/// Annotation on a pod template: the group of pod sets that it is placed with.
pub const POD_SET_GROUP_NAME: &str = "kueue.x-k8s.io/podset-group-name";

/// Annotation on a pod or its owner: how long it runs on a simulated node, as a Go duration.
pub const RUN_FOR: &str = "sluice.dev/run-for";

/// Condition of a queue or an AdmissionCheck: it can do its work.
pub const ACTIVE: &str = "Active";
/// Workload condition: it holds quota.
pub const QUOTA_RESERVED: &str = "QuotaReserved";
/// Workload condition: it holds quota and has passed its admission checks.
pub const ADMITTED: &str = "Admitted";
/// Workload condition: all of its pods are ready or have succeeded.
pub const PODS_READY: &str = "PodsReady";
/// Workload condition: it must give its quota back.
pub const EVICTED: &str = "Evicted";
/// Workload condition: it was evicted to make room for another.
pub const PREEMPTED: &str = "Preempted";
/// Workload condition: it is back in its queue after an eviction.
pub const REQUEUED: &str = "Requeued";
/// Workload condition: it is about to be deactivated.
pub const DEACTIVATION_TARGET: &str = "DeactivationTarget";
/// Workload condition: its job has ended.
pub const FINISHED: &str = "Finished";
/// Workload condition: its pod group is short of pods.
pub const WAITING_FOR_REPLACEMENT_PODS: &str = "WaitingForReplacementPods";
