//! Why a Workload waits or fails, and who uses what, for people.
//!
//! An [`Explanation`] starts from what the Workload's status says. The engine, if the caller could
//! give it the queues, adds what is short and who holds it.

mod duration;
mod obstacles;
mod overview;
mod remedy;
mod status;
mod text;
mod unseen;

use std::collections::HashMap;

use serde::Serialize;
use sluice_crds::keys;

pub use self::duration::format_duration;
use self::obstacles::ObstacleView;
pub use self::overview::{QuotaNodeView, QuotaRow};
pub use self::status::State;
use crate::capacity::hold::preemptor_uid;
use crate::capacity::reservation::Reservation;
use crate::model::ids::{QueueId, WorkloadId};
use crate::model::wait::{Wait, same_message};
use crate::queueing::entry::{Entry, QueueState};
use crate::{Engine, ObjectKey, WorkloadRecord};

/// No list of other jobs is longer than this.
const MAX_LISTED: usize = 100;

/// Gives a Workload the name by which people know it, such as `Job team-a/train`.
pub type Namer<'a> = &'a dyn Fn(&WorkloadRecord) -> String;

/// Its fields are the JSON of `sluice explain`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    workload: String,
    state: State,
    submitter: Option<String>,
    local_queue: String,
    cluster_queue: Option<String>,
    priority: i32,
    place: Option<QueuePosition>,
    cause: Option<&'static str>,
    reason: Option<String>,
    /// What the status says, where the engine finds otherwise.
    stored_reason: Option<String>,
    waits_for: Vec<String>,
    obstacles: Vec<ObstacleView>,
    can_never_fit: bool,
    preempted_by: Option<String>,
    pods_failing: Option<String>,
    remedies: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct QueuePosition {
    /// The first is 1.
    pub position: usize,
    pub of: usize,
}

impl Explanation {
    /// Whether the engine gives the reason that the status gives.
    pub fn agrees_with_status(&self) -> bool {
        self.stored_reason.is_none()
    }

    /// For a caller who could not give the engine every pending Workload.
    pub fn without_position(self) -> Self {
        Self { place: None, ..self }
    }
}

impl Engine {
    /// To be called after [`Engine::schedule`]. It changes no decision.
    pub fn explain(&mut self, key: &ObjectKey, name: Namer<'_>) -> Option<Explanation> {
        let entry = self.entry(key)?;
        let mut it = Explanation::of_status(&entry.record);
        it.preempted_by =
            status::preemption(&entry.record, self.preemptor_of(&entry.record).map(name));
        let queue = self.local_queues[entry.local_queue].config.map(|config| config.queue);
        it.cluster_queue = self.cluster_queue_of(key).map(str::to_owned);
        if it.state != State::Pending {
            return Some(it);
        }
        let Some(wait) = self.wait(entry) else {
            if entry.queue_state.grant().is_some() {
                it.stored_reason = it.reason.replace("It fits, and is next to be admitted".into());
                it.cause = Some("Fits");
                it.remedies = vec![remedy::IF_IT_LASTS.into()];
            }
            return Some(it);
        };
        let message = wait.message(&self.names);
        it.stored_reason = it.reason.take().filter(|stored| !same_message(stored, &message));
        (it.cause, it.reason) = (Some((&wait).into()), Some(message));
        it.place = queue
            .and_then(|queue| self.positions_in(queue).find(|(at, _)| *at == key))
            .map(|(_, place)| place);
        let awaited = self.awaited(entry, &wait).into_iter().take(MAX_LISTED);
        it.waits_for = awaited.map(|id| self.name_of(id, name)).collect();
        it.remedies = Vec::from_iter(remedy::of(&wait, &entry.record));
        self.add_obstacles(&mut it, key, &wait, name);
        Some(it)
    }

    /// The message that the Workload's status should have, if it waits.
    pub fn reason_for_waiting(&self, key: &ObjectKey) -> Option<String> {
        Some(self.wait(self.entry(key)?)?.message(&self.names))
    }

    /// Where the Workload holds quota, or else where its LocalQueue leads.
    pub fn cluster_queue_of(&self, key: &ObjectKey) -> Option<&str> {
        let entry = self.entry(key)?;
        let leads_to =
            || Some(&*self.queues[self.local_queues[entry.local_queue].config?.queue].name);
        entry.record.reservation().and_then(|it| it.cluster_queue.as_deref()).or_else(leads_to)
    }

    /// The position of each Workload that is in a ClusterQueue's pending queue.
    pub fn queue_positions(&self) -> HashMap<&ObjectKey, QueuePosition> {
        self.queues.iter().flat_map(|(id, _)| self.positions_in(id)).collect()
    }

    fn positions_in(&self, queue: QueueId) -> impl Iterator<Item = (&ObjectKey, QueuePosition)> {
        let order = self.queues[queue].pending_queue.order();
        let of = order.len();
        (order.into_iter().zip(1..)).map(move |(id, position)| {
            (&self.workloads[id].record.key, QueuePosition { position, of })
        })
    }

    fn name_of(&self, id: WorkloadId, name: Namer<'_>) -> String {
        let record = &self.workloads[id].record;
        match record.leftover {
            Some(_) => "pods that outlive their Workloads".into(),
            None if record.is_unseen() => "work that you may not see".into(),
            None => name(record),
        }
    }

    fn preemptor_of(&self, victim: &WorkloadRecord) -> Option<&WorkloadRecord> {
        let uid = preemptor_uid(&victim.true_condition(keys::PREEMPTED)?.message)?;
        self.workloads.iter().map(|(_, entry)| &entry.record).find(|record| *record.uid == *uid)
    }

    /// The Workloads that must start, stop or become ready to end the wait, where no quota is short.
    fn awaited(&self, entry: &Entry, wait: &Wait) -> Vec<WorkloadId> {
        let QueueState::Waiting { queue, .. } = entry.queue_state else {
            return Vec::from_iter(self.predecessor(entry).map(|(id, _)| id));
        };
        let tree = self.queues[queue]
            .tree_position
            .map(|tree_position| &self.trees.all[tree_position.tree]);
        let neighbours = || {
            tree.iter()
                .flat_map(|tree| tree.capacity.tree().queues())
                .map(|(_, id)| &self.queues[id])
        };
        let head_of = |id: QueueId| Some(self.queues[id].pending_queue.blocked_head()?.1.workload);
        let holds = |id: &WorkloadId, test: fn(&Reservation) -> bool| {
            self.workloads[*id].queue_state.reservation().is_some_and(test)
        };
        match wait {
            Wait::Behind(_) => Vec::from_iter(head_of(queue)),
            Wait::QuotaClaimed => {
                let claims = tree.iter().flat_map(|tree| tree.worklist.claims.keys());
                claims.filter_map(|&id| head_of(id)).collect()
            }
            Wait::Preempting(_) => {
                let victims = entry.hold.iter().flat_map(|hold| &hold.victims).copied();
                let is_left = |id: &_| {
                    self.workloads.get(*id).is_some() && holds(id, |held| held.evicted_at.is_some())
                };
                victims.filter(is_left).collect()
            }
            Wait::HeldForPreemptor => neighbours().flat_map(|it| &it.preemptors).copied().collect(),
            Wait::VictimsStopping => {
                let holders = neighbours().flat_map(|it| &it.holders).copied();
                holders.filter(|id| holds(id, |held| held.evicted_at.is_some())).collect()
            }
            Wait::PodsNotReady => self
                .workloads
                .ids_where(|it| it.queue_state.reservation().is_some_and(|held| !held.pods_ready)),
            _ => Vec::new(),
        }
    }
}
