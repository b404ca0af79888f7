//! The objects that an administrator sets up. Nothing here depends on a Workload.
//!
//! Each setter takes `None` for an object that is gone, and returns `None` if nothing changed.

mod flavor;
mod forest;
mod inactive;
mod policy;
mod queue;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::api::node::v1::RuntimeClass;
use sluice_crds::config::Configuration;
use sluice_crds::{
    AdmissionCheck, ResourceFlavor, ResourceFlavorSpec, ResourceList, StopPolicy, keys,
};

pub(crate) use self::flavor::flavor_mismatch;
use self::forest::Forest;
pub(crate) use self::forest::{CohortConfig, Layout, Quota, QuotaNode};
pub(crate) use self::inactive::Inactive;
pub(crate) use self::policy::Policy;
pub(crate) use self::queue::{Group, LocalQueue, LocalQueueConfig, Queue, QueueConfig, weight};
use crate::model::{
    AppliedLimits, Base, Demand, Environment, FlavorId, KeyedTable, LimitRanges, LocalQueueId,
    Name, Names, ObjectKey, PODS, PodShape, QueueId, RESOURCE_CLAIMS, Requests, Settings, Wait,
    WorkloadRecord, parsed, true_condition,
};

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) settings: Settings,
    pub(crate) names: Names,
    pub(crate) queues: KeyedTable<Name, QueueId, Queue>,
    pub(crate) local_queues: KeyedTable<ObjectKey, LocalQueueId, LocalQueue>,
    pub(crate) forest: Forest,
    pub(crate) flavors: HashMap<FlavorId, ResourceFlavorSpec>,
    pub(crate) namespace_labels: HashMap<Name, BTreeMap<String, String>>,
    checks: HashMap<Name, Check>,
    /// By namespace.
    limit_ranges: HashMap<Name, LimitRanges>,
    /// By RuntimeClass.
    overheads: HashMap<Name, ResourceList>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Check {
    is_active: bool,
    /// The check is for one of the controllers that are built into Kueue.
    is_unsupported: bool,
}

/// What a change to the catalog has put out of date.
pub(crate) enum Stale<'a> {
    TreesOf(Vec<QueueId>),
    EligibilityIn(&'a str),
    DemandsIn(&'a str),
    DemandsWithRuntimeClass(&'a str),
}

impl Catalog {
    pub(crate) fn new(config: &Configuration) -> Self {
        Self { settings: Settings::new(config), ..Self::default() }
    }

    pub(crate) fn set_flavor(
        &mut self,
        name: &str,
        flavor: Option<&ResourceFlavor>,
    ) -> Option<Stale<'static>> {
        let id = self.names.flavors.intern(name);
        update(&mut self.flavors, id, flavor.map(|flavor| flavor.spec.clone()))
            .then(|| Stale::TreesOf(self.queues_with_flavor(name)))
    }

    pub(crate) fn set_check(
        &mut self,
        name: &str,
        check: Option<&AdmissionCheck>,
    ) -> Option<Stale<'static>> {
        let check = check.map(|AdmissionCheck { spec, status, .. }| Check {
            is_active: status
                .iter()
                .any(|it| true_condition(&it.conditions, keys::ACTIVE).is_some()),
            is_unsupported: matches!(
                spec.controller_name.as_str(),
                "kueue.x-k8s.io/provisioning-request" | "kueue.x-k8s.io/multikueue"
            ),
        });
        update(&mut self.checks, name.into(), check)
            .then(|| Stale::TreesOf(self.queues_with_check(name)))
    }

    pub(crate) fn set_namespace<'a>(
        &mut self,
        name: &'a str,
        namespace: Option<&Namespace>,
    ) -> Option<Stale<'a>> {
        let labels = namespace.map(|it| it.metadata.labels.clone().unwrap_or_default());
        update(&mut self.namespace_labels, name.into(), labels)
            .then_some(Stale::EligibilityIn(name))
    }

    pub(crate) fn set_limit_range<'a>(
        &mut self,
        key: &'a ObjectKey,
        range: Option<&LimitRange>,
    ) -> Option<Stale<'a>> {
        let items = range.and_then(|it| it.spec.clone()).map(|it| it.limits).unwrap_or_default();
        let ranges = self.limit_ranges.entry(key.namespace.clone()).or_default();
        let changed = ranges.set(&key.name, items);
        if ranges.is_empty() {
            self.limit_ranges.remove(&key.namespace);
        }
        changed.then_some(Stale::DemandsIn(&key.namespace))
    }

    pub(crate) fn set_runtime_class<'a>(
        &mut self,
        name: &'a str,
        class: Option<&RuntimeClass>,
    ) -> Option<Stale<'a>> {
        let overhead = class.and_then(|it| it.overhead.as_ref()?.pod_fixed.as_ref()).map(parsed);
        update(&mut self.overheads, name.into(), overhead)
            .then_some(Stale::DemandsWithRuntimeClass(name))
    }

    pub(crate) fn queues_with_flavor(&self, name: &str) -> Vec<QueueId> {
        let id = self.names.flavors.find(name);
        self.queues.ids_where(|it| {
            it.config.iter().flat_map(QueueConfig::flavors).any(|it| Some(it) == id)
        })
    }

    pub(crate) fn queues_with_check(&self, name: &str) -> Vec<QueueId> {
        self.queues.ids_where(|it| {
            it.config.iter().flat_map(QueueConfig::checks).any(|it| it.name == name)
        })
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

    /// Lays out the whole tree that the ClusterQueue belongs to.
    pub(crate) fn layout(&self, id: QueueId) -> Layout {
        let leaf = |id: QueueId| self.queues[id].as_leaf(id);
        match self.queues[id].cohort() {
            Some(cohort) => self.forest.layout(cohort, leaf),
            None => Layout::Tree(vec![leaf(id)]),
        }
    }

    pub(crate) fn demand(
        &mut self,
        record: &WorkloadRecord,
        base: Option<Base>,
        limits: Option<Arc<AppliedLimits>>,
    ) -> Result<Demand, Wait> {
        let limit_ranges = self.limit_ranges.get(&record.key.namespace);
        let (overheads, resources) = (&self.overheads, &self.settings.resources);
        let environment = Environment { limit_ranges, overheads, resources };
        Demand::new(&record.shape, base, limits, &environment, &mut self.names.resources)
    }

    pub(crate) fn estimate(&self, namespace: &str, template: &PodShape) -> Option<Requests> {
        let limit_ranges = self.limit_ranges.get(namespace);
        let (overheads, resources) = (&self.overheads, &self.settings.resources);
        Requests::in_environment(template, &Environment { limit_ranges, overheads, resources })
    }

    /// Whether pods may use the resource in this queue without any quota of it.
    pub(crate) fn is_free(&self, queue: QueueId, resource: &str) -> bool {
        let is_lenient = self.settings.ignores_uncovered() && resource != RESOURCE_CLAIMS;
        let id = self.names.resources.find(resource);
        (resource == PODS || is_lenient) && !id.is_some_and(|id| self.queues[queue].covers(id))
    }
}

/// Returns whether the map changed.
fn update<K: Eq + std::hash::Hash, V: PartialEq>(
    map: &mut HashMap<K, V>,
    key: K,
    value: Option<V>,
) -> bool {
    if map.get(&key) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    true
}
