//! ClusterQueues and LocalQueues as the engine holds them.
//!
//! A queue that is only named has an entry too, with no configuration, so that whatever refers to
//! it needs no search when it appears.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use kube::core::Selector;
use sluice_crds::{
    AdmissionCheckStrategyRule, AdmissionMode, ClusterQueue, ClusterQueueSpec, FairSharing,
    ResourceGroup, StopPolicy, validation,
};

use crate::capacity::limits::{AppliedLimits, Identity, Policy, UsageBySubmitter};
use crate::capacity::quota::{FlavorResource, Quota, QuotaNode, Tally, stored_amount};
use crate::model::ids::{
    FlavorId, LocalQueueId, Names, QueueId, QuotaNodeId, ResourceId, TreeId, WorkloadId,
};
use crate::model::wait::Wait;
use crate::queueing::consumption::Consumption;
use crate::queueing::pending_queue::PendingQueue;
use crate::{Name, ObjectKey};

#[derive(Debug)]
pub(crate) struct Queue {
    pub(crate) name: Name,
    pub(crate) config: Option<QueueConfig>,
    /// Why an existing queue admits nothing.
    pub(crate) inactive: Option<Inactive>,
    /// Absent while the queue is missing, under a cycle, or waits for its tree to be built.
    pub(crate) tree_position: Option<TreePosition>,
    pub(crate) pending_queue: PendingQueue,
    pub(crate) counters: Counters,
    /// The Workloads that hold quota here.
    pub(crate) holders: IndexSet<WorkloadId>,
    pub(crate) local_queues: BTreeSet<LocalQueueId>,
    /// The waiting Workloads for which quota is held.
    pub(crate) preemptors: IndexSet<WorkloadId>,
    pub(crate) sticky: Option<WorkloadId>,
    pub(crate) policy: Option<Policy>,
    pub(crate) usage_by_submitter: UsageBySubmitter,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TreePosition {
    pub(crate) tree: TreeId,
    pub(crate) node: QuotaNodeId,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Inactive {
    pub(crate) reason: &'static str,
    pub(crate) why: String,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub(crate) pending: i32,
    pub(crate) reserved: Tally,
    pub(crate) admitted: Tally,
}

#[derive(Debug, PartialEq)]
pub(crate) struct QueueConfig {
    pub(crate) spec: ClusterQueueSpec,
    pub(crate) deleting: bool,
    /// What the webhook would have said, had it seen the queue.
    pub(crate) invalid: Option<String>,
    pub(crate) cohort: Option<Name>,
    /// An absent selector selects no namespace.
    pub(crate) namespaces: Option<Selector>,
    pub(crate) groups: Vec<Group>,
    pub(crate) quotas: Vec<(FlavorResource, Quota)>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Group {
    pub(crate) resources: Vec<ResourceId>,
    pub(crate) flavors: Vec<FlavorId>,
}

#[derive(Debug)]
pub(crate) struct LocalQueue {
    pub(crate) key: ObjectKey,
    pub(crate) config: Option<LocalQueueConfig>,
    pub(crate) counters: Counters,
    /// Every Workload that names this queue, in whatever state.
    pub(crate) members: IndexSet<WorkloadId>,
    pub(crate) consumption: Consumption,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LocalQueueConfig {
    pub(crate) queue: QueueId,
    pub(crate) stop_policy: StopPolicy,
    pub(crate) weight: f64,
}

impl Queue {
    pub(crate) fn new(name: Name) -> Self {
        Self {
            name,
            config: None,
            inactive: None,
            tree_position: None,
            pending_queue: PendingQueue::default(),
            counters: Counters::default(),
            holders: IndexSet::new(),
            local_queues: BTreeSet::new(),
            preemptors: IndexSet::new(),
            sticky: None,
            policy: None,
            usage_by_submitter: UsageBySubmitter::default(),
        }
    }

    /// The configuration of a queue that may admit.
    pub(crate) fn active(&self) -> Option<&QueueConfig> {
        self.config.as_ref().filter(|_| self.inactive.is_none())
    }

    pub(crate) fn cohort(&self) -> Option<&Name> {
        self.config.as_ref()?.cohort.as_ref()
    }

    /// Why the queue admits nothing, if that is so.
    pub(crate) fn inactive_wait(&self) -> Option<Wait> {
        let queue = self.name.clone();
        match (&self.config, &self.inactive) {
            (None, _) => Some(Wait::NoClusterQueue(queue)),
            (_, inactive) => {
                Some(Wait::ClusterQueueInactive { queue, why: inactive.as_ref()?.why.clone() })
            }
        }
    }

    /// Whether admission fair sharing orders its LocalQueues.
    pub(crate) fn orders_by_usage(&self) -> bool {
        let scope = self.config.as_ref().and_then(|config| config.spec.admission_scope.as_ref());
        scope.is_some_and(|scope| {
            scope.admission_mode == AdmissionMode::UsageBasedAdmissionFairSharing
        })
    }

    /// The limits that apply to a submitter here, if any do.
    pub(crate) fn applied_limits(&self, who: &Identity) -> Option<AppliedLimits> {
        self.policy.as_ref()?.applied_limits(who)
    }

    pub(crate) fn is_forgettable(&self) -> bool {
        self.config.is_none()
            && self.policy.is_none()
            && self.holders.is_empty()
            && self.local_queues.is_empty()
    }

    pub(crate) fn as_leaf(&self, id: QueueId) -> QuotaNode {
        let config = self.config.as_ref();
        QuotaNode {
            name: self.name.clone(),
            parent: None,
            children: Vec::new(),
            queue: Some(id),
            quotas: config.map(|config| config.quotas.clone()).unwrap_or_default(),
            weight: weight(config.and_then(|config| config.spec.fair_sharing.as_ref())),
        }
    }
}

impl QueueConfig {
    pub(crate) fn new(queue: &ClusterQueue, names: &mut Names) -> Self {
        let spec = &queue.spec;
        let group = |group: &ResourceGroup| Group {
            resources: group
                .covered_resources
                .iter()
                .map(|name| names.resources.intern(name))
                .collect(),
            flavors: group
                .flavors
                .iter()
                .map(|flavor| names.flavors.intern(&flavor.name))
                .collect(),
        };
        Self {
            spec: spec.clone(),
            deleting: queue.metadata.deletion_timestamp.is_some(),
            invalid: (validation::cluster_queue(queue, None).iter())
                // An update may leave a check on a flavor that the queue no longer has.
                .find(|error| !error.path.starts_with("spec.admissionChecksStrategy"))
                .map(ToString::to_string),
            cohort: spec.cohort_name.as_deref().filter(|name| !name.is_empty()).map(Name::from),
            namespaces: spec
                .namespace_selector
                .clone()
                .and_then(|selector| selector.try_into().ok()),
            groups: spec.resource_groups.iter().map(group).collect(),
            quotas: quotas(&spec.resource_groups, names),
        }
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

pub(crate) fn quotas(groups: &[ResourceGroup], names: &mut Names) -> Vec<(FlavorResource, Quota)> {
    let mut quotas = Vec::new();
    for flavor in groups.iter().flat_map(|group| &group.flavors) {
        for quota in &flavor.resources {
            let amount = |quantity| stored_amount(&quota.name, quantity);
            quotas.push((
                FlavorResource {
                    flavor: names.flavors.intern(&flavor.name),
                    resource: names.resources.intern(&quota.name),
                },
                Quota {
                    nominal: amount(quota.nominal_quota),
                    borrowing_limit: quota.borrowing_limit.map(amount),
                    lending_limit: quota.lending_limit.map(amount),
                },
            ));
        }
    }
    quotas
}

pub(crate) fn weight(fair_sharing: Option<&FairSharing>) -> f64 {
    fair_sharing.map_or(1.0, |sharing| sharing.weight.to_f64().max(0.0))
}
