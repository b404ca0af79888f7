//! The objects that an administrator sets up. Nothing here depends on a Workload.

mod flavor;
mod forest;
mod inactive;
mod policy;
mod queue;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use sluice_crds::config::Configuration;
use sluice_crds::{AdmissionCheck, PROVISIONING_CONTROLLER, ResourceFlavorSpec, StopPolicy, keys};

pub(crate) use self::flavor::{Exclusion, exclusion, flavor_mismatch, untolerated};
pub(crate) use self::forest::{Child, NodeConfig, Quota, QuotaNode};
pub(crate) use self::inactive::Inactive;
pub(crate) use self::policy::Policy;
pub(crate) use self::queue::{
    Group, LocalQueue, LocalQueueConfig, Queue, QueueConfig, TopologyUse, weight,
};
use crate::model::{
    FlavorId, LocalQueueId, Name, Names, ObjectKey, PODS, PodDefaults, QueueId, RESOURCE_CLAIMS,
    Settings, Table, true_condition,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) settings: Settings,
    pub(crate) names: Names,
    pub(crate) queues: Table<Name, QueueId, Queue>,
    pub(crate) local_queues: Table<ObjectKey, LocalQueueId, LocalQueue>,
    /// A cohort that is only named has no entry here, and so no quota and no parent.
    pub(crate) cohorts: HashMap<Name, NodeConfig>,
    /// By cohort.
    children: HashMap<Name, BTreeSet<Child>>,
    pub(crate) flavors: HashMap<FlavorId, ResourceFlavorSpec>,
    /// The levels of each Topology, widest first.
    pub(crate) topologies: HashMap<Name, Arc<[Name]>>,
    pub(crate) namespace_labels: HashMap<Name, BTreeMap<String, String>>,
    pub(crate) checks: HashMap<Name, Check>,
    pub(crate) pod_defaults: PodDefaults,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Check {
    is_active: bool,
    is_multi_kueue: bool,
    asks_for_nodes: bool,
}

impl Check {
    pub(crate) fn new(AdmissionCheck { spec, status, .. }: &AdmissionCheck) -> Self {
        let active = status.as_ref().and_then(|it| true_condition(&it.conditions, keys::ACTIVE));
        Self {
            is_active: active.is_some(),
            is_multi_kueue: spec.controller_name == sluice_crds::MULTI_KUEUE_CONTROLLER,
            asks_for_nodes: spec.controller_name == PROVISIONING_CONTROLLER,
        }
    }
}

impl Catalog {
    pub(crate) fn new(config: &Configuration) -> Self {
        let pod_defaults =
            PodDefaults { resources: config.resources.clone(), ..Default::default() };
        Self { settings: Settings::new(config), pod_defaults, ..Self::default() }
    }

    pub(crate) fn queues_with_flavor(&self, name: &str) -> Vec<QueueId> {
        let id = self.names.flavors.find(name);
        self.queues.ids_where(|it| it.config.iter().any(|it| it.flavors().any(|it| Some(it) == id)))
    }

    /// The name of the flavor's Topology, which need not exist.
    pub(crate) fn topology_of(&self, flavor: FlavorId) -> Option<&str> {
        self.flavors
            .get(&flavor)?
            .topology_name
            .as_deref()
            .filter(|_| self.settings.features.has_topologies)
    }

    pub(crate) fn levels_of(&self, flavor: FlavorId) -> Option<&Arc<[Name]>> {
        self.topologies.get(self.topology_of(flavor)?)
    }

    pub(crate) fn topology_use(&self, queue: QueueId) -> TopologyUse {
        let flavors = || self.queues[queue].config.iter().flat_map(QueueConfig::flavors);
        match flavors().filter(|&id| self.topology_of(id).is_some()).count() {
            0 => TopologyUse::None,
            count if count < flavors().count() => TopologyUse::Some,
            _ => TopologyUse::All,
        }
    }

    pub(crate) fn queues_with_check(&self, name: &str) -> Vec<QueueId> {
        self.queues.ids_where(|it| it.config.iter().any(|it| it.checks().any(|it| it.name == name)))
    }

    /// Whether the queue has a check that finds nodes, from an autoscaler or in a worker cluster: for that flavor, or for any.
    pub(crate) fn asks_for_nodes(&self, queue: &QueueConfig, flavor: Option<FlavorId>) -> bool {
        let covers = |flavors: &[String]| {
            flavor.is_none_or(|id| {
                flavors.is_empty() || flavors.iter().any(|it| **it == **self.names.flavors.name(id))
            })
        };
        queue.checks().any(|rule| {
            covers(&rule.on_flavors)
                && self
                    .checks
                    .get(&*rule.name)
                    .is_some_and(|it| it.asks_for_nodes || it.is_multi_kueue)
        })
    }

    /// Whether the queue's work runs in worker clusters.
    pub(crate) fn dispatches(&self, queue: &QueueConfig) -> bool {
        queue.checks().any(|rule| self.checks.get(&*rule.name).is_some_and(|it| it.is_multi_kueue))
    }

    /// As [`Catalog::asks_for_nodes`], for a queue that need not exist.
    pub(crate) fn provisions(&self, queue: QueueId, flavor: Option<FlavorId>) -> bool {
        self.queues[queue].config.as_ref().is_some_and(|it| self.asks_for_nodes(it, flavor))
    }

    /// The ClusterQueue that a LocalQueue leads to.
    pub(crate) fn queue_of(&self, id: LocalQueueId) -> Option<QueueId> {
        Some(self.local_queues[id].config?.queue)
    }

    /// The stop policy of each of the two queues, if it exists.
    pub(crate) fn stop_policies(
        &self,
        local: LocalQueueId,
        queue: QueueId,
    ) -> [Option<StopPolicy>; 2] {
        let local = self.local_queues[local].config.map(|config| config.stop_policy);
        [local, self.queues[queue].spec().map(|spec| spec.stop_policy)]
    }

    /// Whether pods may use the resource in this queue without any quota of it.
    pub(crate) fn is_free(&self, queue: QueueId, resource: &str) -> bool {
        let is_lenient = self.settings.ignores_uncovered && resource != RESOURCE_CLAIMS;
        let id = self.names.resources.find(resource);
        (resource == PODS || is_lenient) && !id.is_some_and(|id| self.queues[queue].covers(id))
    }
}
