//! What a change to the catalog means for the trees and for the Workloads.
//!
//! Each setter takes `None` for an object that is gone, and does nothing if nothing changed.

use std::mem;

use sluice_crds::{ClusterQueue, Cohort, LocalQueue, QueuePolicy};

use super::Queueing;
use super::consumption::Consumption;
use crate::catalog::{Catalog, CohortConfig, LocalQueueConfig, Policy, QueueConfig, Stale, weight};
use crate::model::{LocalQueueId, Name, ObjectKey, QueueId, WorkloadId};

impl Queueing {
    pub(crate) fn reconfigure<'a>(&mut self, set: impl FnOnce(&mut Catalog) -> Option<Stale<'a>>) {
        match set(&mut self.catalog) {
            Some(Stale::TreesOf(queues)) => {
                queues.into_iter().for_each(|id| self.invalidate_queue_tree(id))
            }
            Some(Stale::EligibilityIn(namespace)) => self.review_all(self.workloads_in(namespace)),
            Some(Stale::DemandsIn(namespace)) => {
                self.recompute_demands(self.workloads_in(namespace))
            }
            Some(Stale::DemandsWithRuntimeClass(name)) => {
                let users = self.workloads.ids_where(|it| it.record.shape.uses_runtime_class(name));
                self.recompute_demands(users);
            }
            None => {}
        }
    }

    pub(crate) fn set_cluster_queue(&mut self, name: &str, queue: Option<&ClusterQueue>) {
        let id = self.queue_id(name);
        self.touched.queues.insert(id);
        let config = queue.map(|queue| QueueConfig::new(queue, &mut self.catalog.names));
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
        self.invalidate_queue_tree(id);
        self.invalidate_cohort_tree(to.as_ref());
        self.catalog.forest.move_queue(id, from, to);
        self.review_queue(id);
    }

    pub(crate) fn set_queue_policy(&mut self, name: &str, policy: Option<&QueuePolicy>) {
        let id = self.queue_id(name);
        self.touched.queues.insert(id);
        let policy = policy.map(|policy| Policy::new(policy, &mut self.catalog.names.resources));
        if self.catalog.queues[id].policy != policy {
            self.catalog.queues[id].policy = policy;
            self.review_queue(id);
            self.wake(id);
        }
    }

    pub(crate) fn set_cohort(&mut self, name: &str, cohort: Option<&Cohort>) {
        let config = cohort.map(|cohort| CohortConfig::new(&cohort.spec, &mut self.catalog.names));
        if self.catalog.forest.cohort(name) == config.as_ref() {
            return;
        }
        let name = Name::from(name);
        self.invalidate_cohort_tree(Some(&name));
        self.invalidate_cohort_tree(config.as_ref().and_then(|config| config.parent.as_ref()));
        self.catalog.forest.set_cohort(&name, config);
        self.trees.retry_cycles();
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
            self.queues[old.queue].pending_queue.set_usage(id, None);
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

    pub(super) fn review_all(&mut self, workloads: Vec<WorkloadId>) {
        workloads.into_iter().for_each(|id| self.review(id));
    }

    pub(super) fn workloads_in(&self, namespace: &str) -> Vec<WorkloadId> {
        self.members(self.catalog.local_queues.ids_where(|it| &*it.key.namespace == namespace))
    }

    fn members(&self, queues: impl IntoIterator<Item = LocalQueueId>) -> Vec<WorkloadId> {
        queues.into_iter().flat_map(|id| &self.local_queues[id].members).copied().collect()
    }

    /// A class computes its demand once, so every class concerned is emptied before any is refilled.
    fn recompute_demands(&mut self, workloads: Vec<WorkloadId>) {
        for &id in &workloads {
            if self.workloads[id].is_waiting() {
                self.leave_state(id);
            }
        }
        self.review_all(workloads);
    }
}
