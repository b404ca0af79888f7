//! ClusterQueues and LocalQueues as the engine holds them.
//!
//! A queue that is only named has an entry too, with no configuration, so that whatever refers to
//! it needs no search when it appears.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::core::Selector;
use sluice_crds::{
    AdmissionCheckStrategyRule, AdmissionMode, ClusterQueue, ClusterQueueSpec, FairSharing,
    PreemptionPolicy, QueueingStrategy, ResourceGroup, StopPolicy, validation,
};

use super::{Inactive, NodeConfig, Policy};
use crate::model::{
    AppliedLimits, FlavorId, Identity, LocalQueueId, Name, Names, ObjectKey, QueueId, ResourceId,
    Wait,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Queue {
    pub(crate) name: Name,
    pub(crate) config: Option<QueueConfig>,
    /// Why an existing queue admits nothing.
    pub(crate) inactive: Option<Inactive>,
    pub(crate) topology: TopologyUse,
    pub(crate) policy: Option<Policy>,
    pub(crate) local_queues: BTreeSet<LocalQueueId>,
}

/// How many of a queue's flavors have a topology.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TopologyUse {
    #[default]
    None,
    Some,
    /// Pods that ask for no topology are placed too.
    All,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QueueConfig {
    pub(crate) spec: ClusterQueueSpec,
    pub(crate) deleting: bool,
    /// What the webhook would have said, had it seen the queue.
    pub(crate) invalid: Option<String>,
    /// An absent selector selects no namespace.
    pub(crate) namespaces: Option<Selector>,
    pub(crate) groups: Vec<Group>,
    pub(crate) node: NodeConfig,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Group {
    pub(crate) resources: Vec<ResourceId>,
    pub(crate) flavors: Vec<FlavorId>,
}

#[derive(Clone, Debug)]
pub(crate) struct LocalQueue {
    pub(crate) key: ObjectKey,
    pub(crate) config: Option<LocalQueueConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LocalQueueConfig {
    pub(crate) queue: QueueId,
    pub(crate) stop_policy: StopPolicy,
    pub(crate) weight: f64,
}

impl Queue {
    /// The configuration of a queue that may admit.
    pub(crate) fn active(&self) -> Option<&QueueConfig> {
        self.config.as_ref().filter(|_| self.inactive.is_none())
    }

    pub(crate) fn spec(&self) -> Option<&ClusterQueueSpec> {
        Some(&self.config.as_ref()?.spec)
    }

    pub(crate) fn covers(&self, resource: ResourceId) -> bool {
        self.config.as_ref().is_some_and(|config| config.covers(resource))
    }

    pub(crate) fn cohort(&self) -> Option<&Name> {
        self.config.as_ref()?.node.parent.as_ref()
    }

    /// Why the queue admits nothing, if that is so.
    pub(crate) fn inactive_wait(&self) -> Option<Wait> {
        let queue = self.name.clone();
        if self.config.is_none() {
            return Some(Wait::NoClusterQueue(queue));
        }
        Some(Wait::ClusterQueueInactive { queue, why: self.inactive.as_ref()?.why.clone() })
    }

    /// Set if the queue backfills.
    pub(crate) fn protect_after(&self) -> Option<Duration> {
        self.policy.as_ref()?.protect_after
    }

    /// Whether what may start depends on how long it will run.
    pub(crate) fn reads_lengths(&self) -> bool {
        self.policy.as_ref().is_some_and(|it| {
            it.protect_after.is_some() || it.min_runtime.is_some() || it.has_budget
        })
    }

    pub(crate) fn min_runtime(&self) -> Option<Duration> {
        self.policy.as_ref()?.min_runtime
    }

    pub(crate) fn max_runtime(&self) -> Option<Duration> {
        self.policy.as_ref()?.max_runtime
    }

    /// Whether a head that does not fit blocks all behind it. Backfill has its own rule for who may pass.
    pub(crate) fn is_strict(&self) -> bool {
        self.spec().is_some_and(|it| it.queueing_strategy == QueueingStrategy::StrictFIFO)
            && self.protect_after().is_none()
    }

    /// Whether admission fair sharing orders its LocalQueues.
    pub(crate) fn orders_by_usage(&self) -> bool {
        let mode = self.spec().and_then(|spec| Some(spec.admission_scope.as_ref()?.admission_mode));
        mode == Some(AdmissionMode::UsageBasedAdmissionFairSharing)
    }

    /// The limits that apply to a submitter here, if any do.
    pub(crate) fn applied_limits(&self, who: &Identity) -> Option<AppliedLimits> {
        let entries = self.policy.as_ref()?.entries_of(who);
        let limits = entries.map(|(account, it)| (account.clone(), it.limit.clone()));
        let limits = Some(Vec::from_iter(limits)).filter(|limits| !limits.is_empty())?;
        Some(AppliedLimits { user: who.submitter.user.as_str().into(), limits })
    }
}

impl QueueConfig {
    pub(crate) fn new(queue: &ClusterQueue, names: &mut Names) -> Self {
        let spec = &queue.spec;
        let (cohort, sharing) = (spec.cohort_name.as_deref(), spec.fair_sharing.as_ref());
        let group = |ResourceGroup { covered_resources, flavors, .. }: &ResourceGroup| Group {
            resources: covered_resources.iter().map(|it| names.resources.intern(it)).collect(),
            flavors: flavors.iter().map(|it| names.flavors.intern(&it.name)).collect(),
        };
        let faults = validation::cluster_queue(queue, None);
        // An update may leave a check on a flavor that the queue no longer has.
        let fault = faults.iter().find(|it| !it.path.starts_with("spec.admissionChecksStrategy"));
        Self {
            spec: spec.clone(),
            deleting: queue.metadata.deletion_timestamp.is_some(),
            invalid: fault.map(ToString::to_string),
            namespaces: spec.namespace_selector.clone().and_then(|it| it.try_into().ok()),
            groups: spec.resource_groups.iter().map(group).collect(),
            node: NodeConfig::new(cohort, &spec.resource_groups, sharing, names),
        }
    }

    pub(crate) fn may_preempt(&self) -> bool {
        let policy = &self.spec.preemption;
        [policy.within_cluster_queue, policy.reclaim_within_cohort] != [PreemptionPolicy::Never; 2]
    }

    pub(crate) fn flavors(&self) -> impl Iterator<Item = FlavorId> + '_ {
        self.groups.iter().flat_map(|group| group.flavors.iter().copied())
    }

    pub(crate) fn checks(&self) -> impl Iterator<Item = &AdmissionCheckStrategyRule> {
        self.spec.admission_checks_strategy.iter().flat_map(|strategy| &strategy.admission_checks)
    }

    pub(crate) fn covers(&self, resource: ResourceId) -> bool {
        self.groups.iter().any(|group| group.resources.contains(&resource))
    }
}

pub(crate) fn weight(fair_sharing: Option<&FairSharing>) -> f64 {
    fair_sharing.map_or(1.0, |sharing| sharing.weight.to_f64().max(0.0))
}
