//! Reconcilers: pure functions from the cache to the writes that are due.

mod failures;
mod queues;
mod refusals;
mod work_queue;
pub(crate) mod workload;

use std::collections::{BTreeMap, HashSet};

use sluice_engine::{Event, Name, ObjectKey};

pub(crate) use self::work_queue::WorkQueue;
use crate::cache::Cache;
use crate::object::{Kind, ObjectRef};
use crate::owners::{self, OwnerKey};
use crate::writer::{Flow, Write};

/// What one reconcile is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Task {
    Owner(OwnerKey),
    Workload(ObjectKey),
    /// The rollout of the Deployment of that name.
    Rollout(ObjectKey),
    /// The ClusterQueue and the QueuePolicy of that name.
    ClusterQueue(Name),
    LocalQueue(ObjectKey),
    Cohort(Name),
    Flavor(Name),
    Topology(Name),
    AdmissionCheck(Name),
    /// An object that does not decode, or that the webhooks would have refused.
    Invalid(&'static Kind, ObjectKey),
}

/// At most one warning for each object, by the object's UID.
pub(crate) type Warnings = BTreeMap<Name, (ObjectRef, Event)>;

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// At most one write for each object.
    pub(crate) writes: Vec<Write>,
    /// What stands in the way, where no condition can say so.
    /// Each has one Event, which is kept stored for as long as the plan has the warning.
    pub(crate) warnings: Warnings,
    /// The flow in which the writer's fair queue puts the writes.
    pub(crate) flow: Flow,
}

impl Plan {
    pub(crate) fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        Self { writes: writes.into_iter().collect(), ..Self::default() }
    }

    /// Adds what `other` wants of the objects that this plan leaves alone. The rest waits for the next reconcile.
    pub(crate) fn merge(&mut self, other: Self) {
        if !other.writes.is_empty() {
            let target = |write: &Write| (write.target.kind, write.target.key.clone());
            let mut taken: HashSet<_> = self.writes.iter().map(target).collect();
            self.writes
                .extend(other.writes.into_iter().filter(|write| taken.insert(target(write))));
        }
        for (subject, event) in other.warnings.into_values() {
            self.warn(&subject, event);
        }
    }

    pub(crate) fn warning(subject: &ObjectRef, reason: &str, message: String) -> Self {
        let mut plan = Self::default();
        plan.warn(subject, Event::warning(reason, message));
        plan
    }

    /// Adds a warning, unless the object has one.
    pub(crate) fn warn(&mut self, subject: &ObjectRef, event: Event) {
        self.warnings.entry(subject.uid.clone()).or_insert_with(|| (subject.clone(), event));
    }
}

pub(crate) fn plan(cache: &Cache, task: &Task) -> Plan {
    match task {
        Task::Owner(key) => owners::plan(cache, key),
        Task::Workload(key) => {
            let flow =
                cache.engine.workload(key).map(|it| Flow::of(&key.namespace, &it.queue_name));
            Plan { flow: flow.unwrap_or_default(), ..Plan::of(workload::plan(cache, key)) }
        }
        Task::ClusterQueue(name) => Plan::of(
            queues::cluster_queue(cache, name).into_iter().chain(queues::policy(cache, name)),
        ),
        Task::Rollout(key) => owners::rollout::plan(cache, key),
        Task::LocalQueue(key) => Plan::of(queues::local_queue(cache, key)),
        Task::Cohort(name) => Plan::of(queues::cohort(cache, name)),
        Task::AdmissionCheck(name) => Plan::of(queues::admission_check(cache, name)),
        Task::Topology(name) => Plan::of(queues::topology(cache, name)),
        Task::Flavor(name) => Plan::of(queues::flavor(cache, name)),
        Task::Invalid(kind, key) => {
            let object = (*kind, key.clone());
            let mut plan = Plan::of(cache.undecodable.get(&object).cloned());
            if let Some((subject, event)) = cache.warnings.get(&object) {
                plan.warn(subject, event.clone());
            }
            plan
        }
    }
}
