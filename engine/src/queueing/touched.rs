//! The objects whose wanted state may have changed.

use std::collections::VecDeque;

use indexmap::IndexSet;

use super::{LocalQueueEntry, QueueEntry, Queueing};
use crate::catalog::{LocalQueue, Queue};
use crate::model::{LocalQueueId, Name, ObjectKey, QueueId, WorkloadId};

/// An object whose wanted state may have changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Workload(ObjectKey),
    ClusterQueue(Name),
    LocalQueue(ObjectKey),
    Cohort(Name),
    /// The UsageRecords of the ClusterQueue of that name.
    Usage(Name),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Touched {
    /// Admissions and evictions, in the order in which they were decided.
    pub(super) decided: VecDeque<WorkloadId>,
    pub(super) workloads: IndexSet<WorkloadId>,
    /// Workloads that hold no quota, and did not change themselves. They come by the thousand.
    pub(super) waiting: IndexSet<WorkloadId>,
    /// An earlier `waiting`, with the next one last. It is emptied first, so that no Workload waits behind newer ones.
    polling: Vec<WorkloadId>,
    pub(super) queues: IndexSet<QueueId>,
    pub(super) local_queues: IndexSet<LocalQueueId>,
    pub(super) cohorts: IndexSet<Name>,
    pub(super) usage: IndexSet<Name>,
}

impl Queueing {
    pub(crate) fn poll_touched(&mut self) -> Option<Subject> {
        self.poll_urgent().or_else(|| self.poll_waiting().map(Subject::Workload))
    }

    pub(crate) fn poll_waiting(&mut self) -> Option<ObjectKey> {
        let Touched { waiting, polling, .. } = &mut self.touched;
        let mut ids = std::iter::from_fn(|| {
            if polling.is_empty() {
                *polling = std::mem::take(waiting).into_iter().rev().collect();
            }
            polling.pop()
        });
        ids.find_map(|id| Some(self.workloads.get(id)?.record.key.clone()))
    }

    pub(crate) fn has_touched_waiting(&self) -> bool {
        !self.touched.waiting.is_empty() || !self.touched.polling.is_empty()
    }

    pub(crate) fn poll_urgent(&mut self) -> Option<Subject> {
        let Self { touched, catalog, .. } = self;
        while let Some(id) = touched.decided.pop_front().or_else(|| touched.workloads.pop()) {
            if let Some(entry) = self.workloads.get(id) {
                return Some(Subject::Workload(entry.record.key.clone()));
            }
        }
        // Every change that can leave a queue's entry unused touches that queue, so unused entries are removed here.
        if let Some(id) = touched.local_queues.pop() {
            let key = catalog.local_queues[id].key.clone();
            if catalog.queue_of(id).is_none() && self.local_queues[id].members.is_empty() {
                catalog.local_queues.remove(&key);
                self.local_queues[id] = LocalQueueEntry::default();
            }
            return Some(Subject::LocalQueue(key));
        }
        let Some(id) = touched.queues.pop() else {
            return touched
                .cohorts
                .pop()
                .map(Subject::Cohort)
                .or_else(|| touched.usage.pop().map(Subject::Usage));
        };
        if let (Some(at), Some(_)) = (self.capacity.position(id), &catalog.settings.fair_sharing) {
            let tree = self.capacity.tree(at.tree);
            touched.cohorts.extend(tree.path(at.node).skip(1).map(|it| tree.node(it).name.clone()));
        }
        let Queue { name, config, policy, local_queues, .. } = &catalog.queues[id];
        let (name, holders) = (name.clone(), &self.queues[id].holders);
        if config.is_none() && policy.is_none() && holders.is_empty() && local_queues.is_empty() {
            catalog.queues.remove(&name);
            self.queues[id] = QueueEntry::default();
            self.protecting.remove(&id);
            self.awaiting_min_runtime.remove(&id);
        }
        Some(Subject::ClusterQueue(name))
    }

    /// The id of a ClusterQueue, which is given an entry if it has none.
    pub(super) fn queue_id(&mut self, name: &str) -> QueueId {
        self.catalog.queues.id(name).unwrap_or_else(|| {
            let queue = Queue { name: name.into(), ..Queue::default() };
            let id = self.catalog.queues.insert(queue.name.clone(), queue);
            self.touched.queues.insert(id);
            id
        })
    }

    pub(super) fn local_queue_id(&mut self, key: ObjectKey) -> LocalQueueId {
        self.catalog.local_queues.id(&key).unwrap_or_else(|| {
            let id =
                self.catalog.local_queues.insert(key.clone(), LocalQueue { key, config: None });
            self.touched.local_queues.insert(id);
            id
        })
    }
}
