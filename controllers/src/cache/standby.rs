//! A standby keeps its cache warm and decides nothing, so that it has no decision to take back.

use super::Cache;
use crate::model::{Task, WorkQueue};

impl Cache {
    /// Empties the work queue, which would otherwise grow with every object that ever existed.
    pub fn stand_by(&mut self) {
        while self.engine.poll_touched().is_some() {}
        self.work_queue = WorkQueue::default();
    }

    /// Makes up for all that [`Cache::stand_by`] has dropped.
    pub fn enqueue_everything(&mut self) {
        let workloads = self.workloads.keys().cloned().map(Task::Workload);
        self.unreconciled = workloads.chain(self.owner_keys().map(Task::Owner)).collect();
        self.work_queue.add(Task::ExpiredUsage);
        let it = &self.objects;
        let tasks =
            (it.cluster_queues.keys().chain(it.policies.keys()).cloned().map(Task::ClusterQueue))
                .chain(it.local_queues.keys().cloned().map(Task::LocalQueue))
                .chain(self.rollouts.keys().cloned().map(Task::Rollout))
                .chain(it.cohorts.keys().cloned().map(Task::Cohort))
                .chain(it.flavors.keys().cloned().map(Task::Flavor))
                .chain(it.topologies.keys().cloned().map(Task::Topology))
                .chain(it.admission_checks.keys().cloned().map(Task::AdmissionCheck))
                .chain(it.job_kinds.keys().cloned().map(Task::JobKind))
                .chain(self.invalid.keys().map(|(kind, key)| Task::Invalid(kind, key.clone())));
        tasks.for_each(|task| self.work_queue.add_now(task));
    }

    pub(super) fn enqueue_unreconciled(&mut self, count: usize) {
        let rest = self.unreconciled.len().saturating_sub(count);
        for task in Vec::from_iter(self.unreconciled.drain(rest..)) {
            match task {
                Task::Workload(key) => self.enqueue_workload(key),
                task => self.work_queue.add(task),
            }
        }
        if rest == 0 {
            self.unreconciled.shrink_to_fit();
        }
    }
}
