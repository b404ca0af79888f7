//! The objects that an administrator sets up, and what a change to each one invalidates.
//!
//! Each setter takes `None` for an object that is gone, and does nothing if nothing changed.

pub(crate) mod flavor;
pub(crate) mod queue;
#[path = "../queueing/trees.rs"]
pub(crate) mod trees;

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::api::node::v1::RuntimeClass;
use sluice_crds::{self as api, ResourceFlavorSpec, ResourceList, keys};

use self::queue::{LocalQueueConfig, QueueConfig};
use crate::capacity::quota::CohortConfig;
use crate::model::conditions::true_condition;
use crate::model::ids::{FlavorId, LocalQueueId, QueueId, WorkloadId};
use crate::model::workload::{LimitRanges, parsed};
use crate::queueing::consumption::Consumption;
use crate::{Engine, Name, ObjectKey};

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) flavors: HashMap<FlavorId, ResourceFlavorSpec>,
    pub(crate) checks: HashMap<Name, Check>,
    pub(crate) namespace_labels: HashMap<Name, BTreeMap<String, String>>,
    /// By namespace.
    pub(crate) limit_ranges: HashMap<Name, LimitRanges>,
    /// By RuntimeClass.
    pub(crate) overheads: HashMap<Name, ResourceList>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Check {
    pub(crate) is_active: bool,
    /// The check is for one of the controllers that are built into Kueue.
    pub(crate) is_unsupported: bool,
}

impl Engine {
    pub fn set_cluster_queue(&mut self, name: &str, queue: Option<&api::ClusterQueue>) {
        let id = self.queue_id(name);
        self.touched.queues.insert(id);
        let config = queue.map(|queue| QueueConfig::new(queue, &mut self.names));
        if self.queues[id].config == config {
            return;
        }
        let from = self.queues[id].cohort().cloned();
        self.queues[id].config = config;
        // Real pods count only in the resources that the queue covers.
        self.to_resize.extend(&self.queues[id].holders);
        // Limits count only the resources that the queue covers.
        self.queues[id].pending_queue.limit_checks.make_all_due();
        let to = self.queues[id].cohort().cloned();
        self.invalidate_queue_tree(id);
        self.invalidate_cohort_tree(to.as_ref());
        self.trees.forest.move_queue(id, from, to);
        self.review_queue(id);
    }

    pub fn set_cohort(&mut self, name: &str, cohort: Option<&api::Cohort>) {
        let config = cohort.map(|cohort| CohortConfig {
            parent: cohort
                .spec
                .parent_name
                .as_deref()
                .filter(|name| !name.is_empty())
                .map(Name::from),
            quotas: queue::quotas(&cohort.spec.resource_groups, &mut self.names),
            weight: queue::weight(cohort.spec.fair_sharing.as_ref()),
        });
        if self.trees.forest.cohort(name) == config.as_ref() {
            return;
        }
        let name = Name::from(name);
        self.invalidate_cohort_tree(Some(&name));
        self.invalidate_cohort_tree(config.as_ref().and_then(|config| config.parent.as_ref()));
        self.trees.forest.set_cohort(&name, config);
        self.trees.retry_cycles();
        self.touched.cohorts.insert(name);
    }

    pub fn set_local_queue(&mut self, key: &ObjectKey, queue: Option<&api::LocalQueue>) {
        let id = self.local_queue_id(key.clone());
        self.touched.local_queues.insert(id);
        let config = queue.map(|queue| LocalQueueConfig {
            queue: self.queue_id(queue.spec.cluster_queue.as_deref().unwrap_or_default()),
            stop_policy: queue.spec.stop_policy,
            weight: queue::weight(queue.spec.fair_sharing.as_ref()),
        });
        let old = std::mem::replace(&mut self.local_queues[id].config, config);
        // A standby copies the leader's usage from status.
        if old == config && self.started {
            return;
        }
        if old.is_none() || config.is_none() || !self.started {
            let stored = queue.and_then(|queue| {
                queue.status.as_ref()?.fair_sharing.as_ref()?.admission_fair_sharing_status.as_ref()
            });
            self.local_queues[id].consumption =
                stored.map(Consumption::restore).unwrap_or_default();
        }
        if old == config {
            return self.rank_local_queue(id);
        }
        if let Some(old) = old {
            self.queues[old.queue].pending_queue.set_usage(id, None);
            self.queues[old.queue].local_queues.remove(&id);
            self.touched.queues.insert(old.queue);
        }
        if let Some(config) = config {
            self.queues[config.queue].local_queues.insert(id);
        }
        self.rank_local_queue(id);
        self.review_all(self.members([id]));
    }

    pub fn set_flavor(&mut self, name: &str, flavor: Option<&api::ResourceFlavor>) {
        let id = self.names.flavors.intern(name);
        if update(&mut self.catalog.flavors, id, flavor.map(|flavor| flavor.spec.clone())) {
            for queue in self.queues_with_flavor(id) {
                self.invalidate_queue_tree(queue);
            }
        }
    }

    pub fn set_admission_check(&mut self, name: &str, check: Option<&api::AdmissionCheck>) {
        let check = check.map(|check| Check {
            is_active: check
                .status
                .as_ref()
                .is_some_and(|status| true_condition(&status.conditions, keys::ACTIVE).is_some()),
            is_unsupported: matches!(
                check.spec.controller_name.as_str(),
                "kueue.x-k8s.io/provisioning-request" | "kueue.x-k8s.io/multikueue"
            ),
        });
        if update(&mut self.catalog.checks, name.into(), check) {
            for queue in self.queues_with_check(name) {
                self.invalidate_queue_tree(queue);
            }
        }
    }

    pub fn set_namespace(&mut self, name: &str, namespace: Option<&Namespace>) {
        let labels =
            namespace.map(|namespace| namespace.metadata.labels.clone().unwrap_or_default());
        if update(&mut self.catalog.namespace_labels, name.into(), labels) {
            self.review_all(self.namespace_members(name));
        }
    }

    pub fn set_limit_range(&mut self, key: &ObjectKey, range: Option<&LimitRange>) {
        let items =
            range.and_then(|range| range.spec.clone()).map(|spec| spec.limits).unwrap_or_default();
        let ranges = self.catalog.limit_ranges.entry(key.namespace.clone()).or_default();
        let changed = ranges.set(&key.name, items);
        if ranges.is_empty() {
            self.catalog.limit_ranges.remove(&key.namespace);
        }
        if changed {
            self.recompute_demands(self.namespace_members(&key.namespace));
        }
    }

    pub fn set_runtime_class(&mut self, name: &str, class: Option<&RuntimeClass>) {
        let overhead =
            class.and_then(|class| class.overhead.as_ref()?.pod_fixed.as_ref()).map(parsed);
        if update(&mut self.catalog.overheads, name.into(), overhead) {
            self.recompute_demands(
                self.workloads.ids_where(|entry| entry.record.shape.uses_runtime_class(name)),
            );
        }
    }

    pub fn namespace_labels(&self, name: &str) -> Option<&BTreeMap<String, String>> {
        self.catalog.namespace_labels.get(name)
    }

    pub fn flavor(&self, name: &str) -> Option<&ResourceFlavorSpec> {
        self.catalog.flavors.get(&self.names.flavors.find(name)?)
    }

    /// Whether a ClusterQueue lists the flavor.
    pub fn is_flavor_in_use(&self, name: &str) -> bool {
        self.names.flavors.find(name).is_some_and(|id| !self.queues_with_flavor(id).is_empty())
    }

    /// Whether a ClusterQueue lists the AdmissionCheck.
    pub fn is_admission_check_in_use(&self, name: &str) -> bool {
        !self.queues_with_check(name).is_empty()
    }

    /// Whether a Workload holds quota in the ClusterQueue.
    pub fn is_cluster_queue_in_use(&self, name: &str) -> bool {
        self.queue_ids.get(name).is_some_and(|&id| {
            self.queues[id].holders.iter().any(|&it| self.workloads[it].record.leftover.is_none())
        })
    }

    /// Looks again at everything that waits or runs in the queue.
    pub(crate) fn review_queue(&mut self, id: QueueId) {
        let queue = &self.queues[id];
        self.touched.queues.insert(id);
        self.touched.local_queues.extend(&queue.local_queues);
        self.touched.workloads.extend(&queue.holders);
        self.review_all(self.members(queue.local_queues.iter().copied()));
    }

    fn queues_with_flavor(&self, id: FlavorId) -> Vec<QueueId> {
        self.queues.ids_where(|queue| {
            queue.config.iter().flat_map(QueueConfig::flavors).any(|flavor| flavor == id)
        })
    }

    fn queues_with_check(&self, name: &str) -> Vec<QueueId> {
        self.queues.ids_where(|queue| {
            queue.config.iter().flat_map(QueueConfig::checks).any(|rule| rule.name == name)
        })
    }

    fn namespace_members(&self, namespace: &str) -> Vec<WorkloadId> {
        self.members(self.local_queues.ids_where(|queue| &*queue.key.namespace == namespace))
    }

    fn members(&self, queues: impl IntoIterator<Item = LocalQueueId>) -> Vec<WorkloadId> {
        queues.into_iter().flat_map(|id| &self.local_queues[id].members).copied().collect()
    }

    fn review_all(&mut self, workloads: Vec<WorkloadId>) {
        for id in workloads {
            self.review(id);
        }
    }

    /// A class computes its demand once, so every class concerned is emptied before any is refilled.
    fn recompute_demands(&mut self, workloads: Vec<WorkloadId>) {
        for &id in &workloads {
            self.dequeue(id);
        }
        self.review_all(workloads);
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
