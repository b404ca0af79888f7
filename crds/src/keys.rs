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

/// Annotation on a pod or its owner: how long it runs in a simulation or on a simulated node, as a Go duration.
pub const RUN_FOR: &str = "sluice.dev/run-for";
/// Annotation on a job: when it arrives in a simulation, as a Go duration from the start.
pub const SUBMIT_AFTER: &str = "sluice.dev/submit-after";

/// Label, with the value `true`, and finalizer on the pods that Sluice holds back.
pub const MANAGED: &str = "kueue.x-k8s.io/managed";
/// Annotation on a pod template: the framework of the owner that had its pods gated.
pub const SUSPENDING_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
/// Annotation or label on a pod: its group, and the name of the group's Workload.
pub const POD_GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
/// Annotation on a pod: the size of its group.
pub const POD_GROUP_TOTAL_COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
/// Annotation on a pod: `true` makes a Workload for the whole group from its first member.
pub const POD_GROUP_FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
/// Annotation on a pod: `true` for a group that never finishes.
pub const POD_GROUP_SERVING: &str = "kueue.x-k8s.io/pod-group-serving";
/// Label on a pod: its rank in its group.
pub const POD_GROUP_POD_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";
/// Annotation on a pod: the label from which its rank is copied.
pub const POD_GROUP_POD_INDEX_LABEL: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
/// Annotation on a pod: `false` lets its group finish with failed members.
pub const RETRIABLE_IN_GROUP: &str = "kueue.x-k8s.io/retriable-in-group";
/// Annotation on a pod: the name of its pod set within its group.
pub const ROLE_HASH: &str = "kueue.x-k8s.io/role-hash";
/// Annotation on the Workload of a pod group or StatefulSet.
pub const IS_GROUP_WORKLOAD: &str = "kueue.x-k8s.io/is-group-workload";
/// Annotation on a StatefulSet's Workload: the owner's API version and kind.
pub const JOB_OWNER_GVK: &str = "kueue.x-k8s.io/job-owner-gvk";
/// Annotation on a StatefulSet's Workload, and on a pod that is held for a job: the owner's name.
pub const JOB_OWNER_NAME: &str = "kueue.x-k8s.io/job-owner-name";
/// Annotation on a LeaderWorkerSet's Workload: the index of the group that it stands for.
pub const GROUP_INDEX: &str = "kueue.x-k8s.io/component-workload-index";
/// Annotation on a pod template: `1` if rank 0 is in another pod set.
pub const POD_INDEX_OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";
/// Annotation on a job: it is queued by itself, though a queued job controls it.
pub const QUEUED_ALONE: &str = "sluice.dev/queued-alone";
/// Annotation on a started SparkApplication: its `spec.nodeSelector`, as JSON, for the stop to put back.
pub const SHARED_NODE_SELECTOR: &str = "sluice.dev/shared-node-selector";
/// Annotation on a Workload: the name of its owner's first slice.
pub const SLICE_NAME: &str = "kueue.x-k8s.io/workload-slice-name";
/// Annotation on a Workload: the slice that it replaces, as `namespace/name`.
pub const SLICE_REPLACES: &str = "kueue.x-k8s.io/workload-slice-replacement-for";
/// Scheduling gate on a pod, until it is admitted.
pub const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";
/// Scheduling gate that Kueue puts beside the admission gate.
pub const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";
/// Label on a node, and the only level of a Topology at which each node is told apart.
pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// On a copy that a manager has made on a worker cluster: which manager that is.
pub const MULTI_KUEUE_ORIGIN: &str = "kueue.x-k8s.io/multikueue-origin";
/// On the copy of a StatefulSet or LeaderWorkerSet: the UID of the original, from which its Workloads have their names.
pub const MULTI_KUEUE_ORIGIN_UID: &str = "kueue.x-k8s.io/multikueue-origin-uid";
/// On the pods of a copy.
pub const MULTI_KUEUE_WORKER_POD: &str = "kueue.x-k8s.io/multikueue-worker-workload-pod";
/// On a manager's Workload: the worker on which its job may be running. Its quota is kept until this is removed.
pub const DISPATCHED_TO: &str = "sluice.dev/dispatched-to";
/// On a copy: the UID of its original, which tells it from the copy of an earlier object of that name.
pub const ORIGINAL_UID: &str = "sluice.dev/original-uid";
/// On the copy of a job: the generation of the original that it was last brought in line with.
pub const ORIGINAL_GENERATION: &str = "sluice.dev/original-generation";
/// On the copy of a Job, until it has the counts of the copies before it: the Workload that it will then run under.
pub const RESUMES_UNDER: &str = "sluice.dev/resumes-under";
/// Annotation on a prebuilt Workload that an owner has taken, so that it is never deleted or rewritten.
pub const ADOPTED: &str = "sluice.dev/adopted";
/// Annotation on a pod group's Workload: members that succeeded and were then deleted.
pub const SUCCEEDED_MEMBERS: &str = "sluice.dev/succeeded-members";
/// Annotation on work and its Workload: who started it, as a JSON [`Submitter`](crate::Submitter).
pub const SUBMITTER: &str = "sluice.dev/submitter";
/// Annotation on a Workload: its submitter's name alone, for a column of `kubectl get`. Nothing is decided by it.
pub const USER: &str = "sluice.dev/user";
/// Annotation on a job: while it is `true`, the job is stopped. On a Workload: that is why it is not active.
pub const STOP: &str = "sluice.dev/stop";
/// Annotation on the validating webhook configuration: the leader's [`Published`](crate::config::Published) settings.
pub const SETTINGS: &str = "sluice.dev/settings";
/// Annotation on a Workload: the `activeDeadlineSeconds` of its owner.
pub const ACTIVE_DEADLINE: &str = "sluice.dev/active-deadline-seconds";
/// Annotation on a Workload: its owner's deadline was raised after admission, so Sluice enforces the earlier one.
pub const DEADLINE_ENFORCED: &str = "sluice.dev/deadline-enforced";
/// Annotation on a Workload: what the real pods of each pod set request beyond their template, as JSON.
pub const ADDED_REQUESTS: &str = "sluice.dev/added-requests";
/// Annotation on a Job's Workload: the Job is stopped if its pods turn out too large for the quota.
/// A Job that already ran when Sluice took over lacks it.
pub const SIZE_ENFORCED: &str = "sluice.dev/size-enforced";
/// Annotation on a started pod that may not have the label [`LOCAL_QUEUE_NAME`]: its LocalQueue.
pub const LOCAL_QUEUE: &str = "sluice.dev/local-queue";
/// Annotation on a Workload and its pods: the prepare step that they were given.
pub const PREPARE: &str = "sluice.dev/prepare";
/// Annotation on the pods of a queued Spark application: `driver` or `executor`.
pub const SPARK_ROLE: &str = "sluice.dev/spark-role";
/// Annotation on a Spark driver: `true` once it has made its first executors.
pub const SPARK_STARTED: &str = "sluice.dev/spark-started";
/// Annotation on a Spark driver: the last log lines of the latest executor that failed.
pub const EXECUTOR_LOG: &str = "sluice.dev/executor-log";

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
/// Workload condition: some of its pods fail or cannot start.
pub const PODS_FAILING: &str = "PodsFailing";
/// Workload condition: its pod group is short of pods.
pub const WAITING_FOR_REPLACEMENT_PODS: &str = "WaitingForReplacementPods";
