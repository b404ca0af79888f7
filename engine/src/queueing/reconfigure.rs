//! What a change to the catalog means for the trees and for the Workloads.
//!
//! Each setter takes `None` for an object that is gone, and does nothing if nothing changed.

use std::collections::HashMap;
use std::hash::Hash;
use std::mem;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::api::node::v1::RuntimeClass;
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, QueuePolicy, ResourceFlavor, Topology,
};

use super::Queueing;
use super::consumption::Consumption;
use crate::catalog::{Check, Child, LocalQueueConfig, NodeConfig, Policy, QueueConfig, weight};
use crate::model::{
    ClaimCharge, ExtendedResources, FlavorId, LocalQueueId, Name, ObjectKey, QueueId, WorkloadId,
    parsed,
};

impl Queueing {
    pub(crate) fn set_flavor(&mut self, name: &str, flavor: Option<&ResourceFlavor>) {
        let id = self.catalog.names.flavors.intern(name);
        if update(&mut self.catalog.flavors, id, flavor.map(|flavor| flavor.spec.clone())) {
            self.follow_flavor(id);
        }
    }

    pub(crate) fn set_topology(&mut self, name: &str, topology: Option<&Topology>) {
        let levels = topology
            .map(|it| Arc::from_iter(it.spec.levels.iter().map(|it| Name::from(&*it.node_label))));
        if update(&mut self.catalog.topologies, name.into(), levels.filter(|it| !it.is_empty())) {
            let flavors = self
                .catalog
                .flavors
                .keys()
                .filter(|&&id| self.catalog.topology_of(id) == Some(name));
            Vec::from_iter(flavors.copied()).into_iter().for_each(|id| self.follow_flavor(id));
        }
    }

    fn follow_flavor(&mut self, id: FlavorId) {
        self.update_domain_tree(id);
        self.invalidate_queue_trees(
            self.catalog.queues_with_flavor(self.catalog.names.flavors.name(id)),
        );
    }

    pub(crate) fn set_admission_check(&mut self, name: &str, check: Option<&AdmissionCheck>) {
        if update(&mut self.catalog.checks, name.into(), check.map(Check::new)) {
            let queues = self.catalog.queues_with_check(name);
            queues.iter().for_each(|&queue| self.review_queue(queue));
            self.invalidate_queue_trees(queues);
        }
    }

    pub(crate) fn set_namespace(&mut self, name: &str, namespace: Option<&Namespace>) {
        let labels = namespace.map(|it| it.metadata.labels.clone().unwrap_or_default());
        if update(&mut self.catalog.namespace_labels, name.into(), labels) {
            self.review_all(self.workloads_in(name));
        }
    }

    pub(crate) fn set_limit_range(&mut self, key: &ObjectKey, range: Option<&LimitRange>) {
        let items = range.and_then(|it| it.spec.clone()).map(|it| it.limits);
        let all = &mut self.catalog.pod_defaults.limit_ranges;
        let mut ranges = all.get(&key.namespace).cloned().unwrap_or_default();
        ranges.insert(key.name.clone(), items.unwrap_or_default());
        ranges.retain(|_, items| !items.is_empty());
        if update(all, key.namespace.clone(), Some(ranges).filter(|it| !it.is_empty())) {
            self.recompute_demands(self.workloads_in(&key.namespace));
        }
    }

    pub(crate) fn set_runtime_class(&mut self, name: &str, class: Option<&RuntimeClass>) {
        let fixed = class.and_then(|it| Some(&it.overhead.as_ref()?.pod_fixed));
        let overhead = fixed.filter(|it| it.is_some()).map(parsed);
        if update(&mut self.catalog.pod_defaults.overheads, name.into(), overhead) {
            let users = self.workloads.ids_where(|it| it.record.shape.uses_runtime_class(name));
            self.recompute_demands(users);
        }
    }

    pub(crate) fn set_claim_template(
        &mut self,
        key: &ObjectKey,
        charge: Option<ClaimCharge>,
    ) -> bool {
        let has_changed =
            update(&mut self.catalog.pod_defaults.devices.templates, key.clone(), charge);
        if has_changed {
            let mut users = self.workloads_in(&key.namespace);
            users.retain(|&id| self.workloads[id].record.shape.uses_claim_template(&key.name));
            self.recompute_demands(users);
        }
        has_changed
    }

    pub(crate) fn set_extended_resources(&mut self, all: ExtendedResources) -> bool {
        let has_changed = self.catalog.pod_defaults.devices.extended != all;
        if has_changed {
            self.catalog.pod_defaults.devices.extended = all;
            self.recompute_demands(self.workloads.ids_where(|_| true));
        }
        has_changed
    }

    pub(crate) fn set_cluster_queue(&mut self, name: &str, queue: Option<&ClusterQueue>) {
        let id = self.queue_id(name);
        self.touched.queues.insert(id);
        let mut config = queue.map(|queue| QueueConfig::new(queue, &mut self.catalog.names));
        if let Some(config) =
            config.as_mut().filter(|_| !self.catalog.settings.features.reads_fungibility)
        {
            config.spec.flavor_fungibility = Default::default();
        }
        let queue = &mut self.catalog.queues[id];
        if queue.config == config {
            return;
        }
        let from = queue.cohort().cloned();
        queue.config = config;
        let to = queue.cohort().cloned();
        // Real pods count only in the resources that the queue covers.
        self.to_resize.extend(&self.queues[id].holders);
        // Limits count only the resources that the queue covers.
        self.queues[id].pending_queue.limit_checks.make_all_due();
        self.invalidate_queue_trees([id]);
        self.invalidate_cohort_tree(to.as_ref());
        self.catalog.move_child(Child::Queue(id), from, to);
        self.review_queue(id);
    }

    pub(crate) fn set_queue_policy(&mut self, name: &str, policy: Option<&QueuePolicy>) {
        let id = self.queue_id(name);
        self.touched.queues.insert(id);
        let policy = policy.map(|policy| Policy::new(policy, &mut self.catalog.names.resources));
        if self.catalog.queues[id].policy != policy {
            self.catalog.queues[id].policy = policy;
            self.queues[id].eviction_order.take();
            self.queues[id].pending_queue.forget_needs();
            self.review_queue(id);
            self.wake(id);
        }
    }

    pub(crate) fn set_cohort(&mut self, name: &str, cohort: Option<&Cohort>) {
        let config = cohort.map(|Cohort { spec, .. }| {
            let (parent, sharing) = (spec.parent_name.as_deref(), spec.fair_sharing.as_ref());
            NodeConfig::new(parent, &spec.resource_groups, sharing, &mut self.catalog.names)
        });
        let (name, cohorts) = (Name::from(name), &mut self.catalog.cohorts);
        let [from, to] = [cohorts.get(&name), config.as_ref()].map(|it| it?.parent.clone());
        if !update(cohorts, name.clone(), config) {
            return;
        }
        self.invalidate_cohort_tree(Some(&name));
        self.invalidate_cohort_tree(to.as_ref());
        self.catalog.move_child(Child::Cohort(name.clone()), from, to);
        self.trees.needs_tree.append(&mut self.trees.under_cycle);
        self.touched.cohorts.insert(name);
    }

    pub(crate) fn set_local_queue(&mut self, key: &ObjectKey, queue: Option<&LocalQueue>) {
        let id = self.local_queue_id(key.clone());
        self.touched.local_queues.insert(id);
        let config = queue.map(|queue| LocalQueueConfig {
            queue: self.queue_id(queue.spec.cluster_queue.as_deref().unwrap_or_default()),
            stop_policy: queue.spec.stop_policy,
            weight: weight(queue.spec.fair_sharing.as_ref()),
        });
        let old = mem::replace(&mut self.catalog.local_queues[id].config, config);
        // A standby copies the leader's usage from status.
        if old == config && self.started {
            return;
        }
        if old.is_none() || config.is_none() || !self.started {
            self.local_queues[id].consumption =
                queue.and_then(Consumption::restore).unwrap_or_default();
        }
        if old == config {
            return self.rank_local_queue(id);
        }
        if let Some(old) = old {
            self.queues[old.queue].pending_queue.usage.remove(&id);
            self.catalog.queues[old.queue].local_queues.remove(&id);
            self.touched.queues.insert(old.queue);
        }
        if let Some(config) = config {
            self.catalog.queues[config.queue].local_queues.insert(id);
        }
        self.rank_local_queue(id);
        self.review_all(self.members([id]));
    }

    /// Looks again at everything that waits or runs in the queue.
    pub(super) fn review_queue(&mut self, id: QueueId) {
        let local_queues = &self.catalog.queues[id].local_queues;
        self.touched.queues.insert(id);
        self.touched.local_queues.extend(local_queues);
        self.touched.workloads.extend(&self.queues[id].holders);
        self.review_all(self.members(local_queues.iter().copied()));
    }

    pub(super) fn workloads_in(&self, namespace: &str) -> Vec<WorkloadId> {
        self.members(self.catalog.local_queues.ids_where(|it| &*it.key.namespace == namespace))
    }

    pub(super) fn members(
        &self,
        queues: impl IntoIterator<Item = LocalQueueId>,
    ) -> Vec<WorkloadId> {
        queues.into_iter().flat_map(|id| &self.local_queues[id].members).copied().collect()
    }

    /// A class computes its demand once, so every class concerned is emptied before any is refilled.
    pub(super) fn recompute_demands(&mut self, workloads: Vec<WorkloadId>) {
        if workloads.is_empty() {
            return;
        }
        self.recharge_placed();
        for &id in &workloads {
            if self.workloads[id].is_waiting() {
                self.leave_state(id);
            }
        }
        self.review_all(workloads);
    }
}

/// Returns whether the map changed.
fn update<K: Eq + Hash, V: PartialEq>(map: &mut HashMap<K, V>, key: K, value: Option<V>) -> bool {
    if map.get(&key) == value.as_ref() {
        return false;
    }
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    true
}
