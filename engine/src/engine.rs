//! The engine's state, and the calls that drive it.

use std::collections::{BTreeSet, HashMap, VecDeque};

use indexmap::IndexSet;
use jiff::Timestamp;
use sluice_crds::config::Configuration;

use crate::capacity::limits::Identity;
use crate::catalog::Catalog;
use crate::catalog::queue::{LocalQueue, Queue};
use crate::catalog::trees::Trees;
use crate::model::ids::{LocalQueueId, Names, QueueId, Table, WorkloadId};
use crate::model::settings::Settings;
use crate::model::workload::Shape;
use crate::queueing::entry::Entry;
use crate::queueing::readiness::Readiness;
use crate::{Name, ObjectKey, Pool, WorkloadRecord};

/// Decides which Workloads hold quota, and what the status of every object should be.
///
/// 1. Report each observed object with the `set_` methods, in any order.
/// 2. Once every list has arrived, and after each later change, call [`Engine::schedule`]. Call it
///    again at [`Engine::poll_deadline`].
/// 3. Drain [`Engine::poll_touched`], and ask for the wanted state of each object that it names:
///    [`Engine::workload_update`], [`Engine::cluster_queue_status`], [`Engine::local_queue_status`],
///    [`Engine::cohort_status`]. A ClusterQueue also stands for [`Engine::queue_policy_status`].
///
/// Wanted state is computed on request from the latest facts, so it can be asked for at the moment
/// of writing, and again after a write has failed. An admission is charged as soon as it is decided,
/// and stays charged until a newer version of its Workload shows what became of it.
#[derive(Debug, Default)]
pub struct Engine {
    pub(crate) settings: Settings,
    pub(crate) now: Timestamp,
    /// Reservations found before the first `schedule` are taken as they are.
    pub(crate) started: bool,
    pub(crate) names: Names,
    pub(crate) catalog: Catalog,
    pub(crate) trees: Trees,
    pub(crate) queues: Table<QueueId, Queue>,
    pub(crate) queue_ids: HashMap<Name, QueueId>,
    pub(crate) local_queues: Table<LocalQueueId, LocalQueue>,
    pub(crate) local_queue_ids: HashMap<ObjectKey, LocalQueueId>,
    pub(crate) workloads: Table<WorkloadId, Entry>,
    pub(crate) workload_ids: HashMap<ObjectKey, WorkloadId>,
    /// By the Workload that they replace, oldest first.
    pub(crate) slices: HashMap<ObjectKey, Vec<WorkloadId>>,
    pub(crate) shapes: Pool<Shape>,
    pub(crate) identities: Pool<Identity>,
    pub(crate) timers: BTreeSet<(Timestamp, WorkloadId)>,
    /// Reservations that somebody else wrote, still to be checked against quota.
    pub(crate) unverified: Vec<WorkloadId>,
    /// Reservations that may differ from their real pods.
    pub(crate) to_resize: IndexSet<WorkloadId>,
    pub(crate) readiness: Readiness,
    /// When the usage of LocalQueues is next sampled.
    pub(crate) next_sample: Option<Timestamp>,
    /// The namespaces in which no reservation can be stored, each with the message that says so.
    pub(crate) deferred_namespaces: HashMap<Name, String>,
    pub(crate) touched: Touched,
    pub(crate) stats: ScheduleStats,
}

/// An object whose wanted state may have changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Workload(ObjectKey),
    ClusterQueue(Name),
    LocalQueue(ObjectKey),
    Cohort(Name),
}

/// What the last [`Engine::schedule`] did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ScheduleStats {
    pub judgements: u64,
    pub reservations: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Touched {
    /// Admissions and evictions, in the order in which they were decided.
    pub(crate) decided: VecDeque<WorkloadId>,
    pub(crate) workloads: IndexSet<WorkloadId>,
    pub(crate) queues: IndexSet<QueueId>,
    pub(crate) local_queues: IndexSet<LocalQueueId>,
    pub(crate) cohorts: IndexSet<Name>,
}

impl Engine {
    pub fn new(config: &Configuration) -> Self {
        Self { settings: Settings::new(config), ..Self::default() }
    }

    /// Runs the timers that are due, then admits until nothing more fits.
    pub fn schedule(&mut self, now: Timestamp) {
        (self.now, self.stats) = (now, ScheduleStats::default());
        self.build_trees();
        self.verify_reservations();
        if !std::mem::replace(&mut self.started, true) {
            self.rebuild_holds();
        }
        self.resize_reservations();
        self.sample_consumption();
        while let Some(&(_, id)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.review(id);
        }
        self.trees.wake_first(&self.readiness.resume());
        while let Some(tree) = self.trees.next_runnable() {
            self.run_tree(tree);
        }
    }

    pub fn stats(&self) -> ScheduleStats {
        self.stats
    }

    pub fn poll_deadline(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due).into_iter().chain(self.next_sample).min()
    }

    pub fn poll_touched(&mut self) -> Option<Subject> {
        while let Some(id) =
            self.touched.decided.pop_front().or_else(|| self.touched.workloads.pop())
        {
            if let Some(entry) = self.workloads.get(id) {
                return Some(Subject::Workload(entry.record.key.clone()));
            }
        }
        // Every change that can leave a queue's entry unused touches that queue, so unused entries are removed here.
        if let Some(id) = self.touched.local_queues.pop() {
            let queue = &self.local_queues[id];
            let key = queue.key.clone();
            if queue.config.is_none() && queue.members.is_empty() {
                self.local_queue_ids.remove(&self.local_queues.remove(id).key);
            }
            return Some(Subject::LocalQueue(key));
        }
        let Some(id) = self.touched.queues.pop() else {
            return self.touched.cohorts.pop().map(Subject::Cohort);
        };
        if let (Some(tree_position), Some(_)) =
            (self.queues[id].tree_position, &self.settings.fair_sharing)
        {
            let tree = self.trees.all[tree_position.tree].capacity.tree();
            self.touched.cohorts.extend(
                tree.path(tree_position.node).skip(1).map(|node| tree.node(node).name.clone()),
            );
        }
        let name = self.queues[id].name.clone();
        if self.queues[id].is_forgettable() {
            self.queue_ids.remove(&self.queues.remove(id).name);
        }
        Some(Subject::ClusterQueue(name))
    }

    pub fn workload(&self, key: &ObjectKey) -> Option<&WorkloadRecord> {
        self.entry(key).map(|entry| &entry.record)
    }

    pub(crate) fn entry(&self, key: &ObjectKey) -> Option<&Entry> {
        self.workload_ids.get(key).map(|&id| &self.workloads[id])
    }

    pub(crate) fn queue_id(&mut self, name: &str) -> QueueId {
        if let Some(&id) = self.queue_ids.get(name) {
            return id;
        }
        let id = self.queues.insert(Queue::new(name.into()));
        self.queue_ids.insert(self.queues[id].name.clone(), id);
        self.touched.queues.insert(id);
        id
    }

    pub(crate) fn local_queue_id(&mut self, key: ObjectKey) -> LocalQueueId {
        *self.local_queue_ids.entry(key).or_insert_with_key(|key| {
            let queue = LocalQueue {
                key: key.clone(),
                config: None,
                counters: Default::default(),
                members: IndexSet::new(),
                consumption: Default::default(),
            };
            let id = self.local_queues.insert(queue);
            self.touched.local_queues.insert(id);
            id
        })
    }
}
