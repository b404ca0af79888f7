//! Quota that a preemption frees is held for the preemptor.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use sluice_crds::{QueueingStrategy, keys};

use crate::capacity::limits::Charge;
use crate::capacity::quota::QuotaTree;
use crate::capacity::reservation::Grant;
use crate::model::conditions::whole_seconds;
use crate::model::ids::{QueueId, QuotaNodeId, TreeId, WorkloadId};
use crate::model::settings::after;
use crate::queueing::entry::QueueState;
use crate::schedule::preempt::{Reason, Victim};
use crate::{Engine, ObjectKey};

/// How long after an eviction its victim is waited for.
pub(crate) const HOLD_LIMIT: Duration = Duration::from_mins(5);

const MESSAGE_START: &str = "Preempted to accommodate a workload (UID: ";

#[derive(Debug)]
pub(crate) struct Hold {
    pub(crate) queue: QueueId,
    pub(crate) victims: Vec<WorkloadId>,
    /// What `planned` has for the preemptor. It is chosen again after a restart or a rebuild of the tree.
    pub(crate) grant: Option<Grant>,
    pub(crate) until: Timestamp,
}

/// An eviction that is decided, and not yet seen in the API server.
#[derive(Debug)]
pub(crate) struct Preemption {
    pub(crate) preemptor: ObjectKey,
    pub(crate) reason: Reason,
    pub(crate) message: String,
    pub(crate) decided: Timestamp,
}

impl Engine {
    /// Evicts the victims, and holds what they free.
    pub(crate) fn preempt(
        &mut self,
        id: WorkloadId,
        queue: QueueId,
        grant: Grant,
        victims: &[Victim],
    ) {
        let Some(tree_position) = self.queues[queue].tree_position else {
            return;
        };
        let tree = self.trees.all[tree_position.tree].capacity.tree().clone();
        let preemptor = &self.workloads[id].record;
        let (key, job_uid) =
            (preemptor.key.clone(), preemptor.job_uid.as_deref().unwrap_or("UNKNOWN"));
        let who = format!("{MESSAGE_START}{}, JobUID: {job_uid})", preemptor.uid);
        let (decided, mut last_eviction) = (whole_seconds(self.now), Timestamp::MIN);
        let chain = self.workloads[id].chain.extended();
        for victim in victims {
            let entry = &mut self.workloads[victim.workload];
            let QueueState::Reserved(reservation) = &mut entry.queue_state else {
                continue;
            };
            if reservation.evicted_at.is_none() {
                let (why, ours, theirs) = (
                    victim.reason.explanation(),
                    path(&tree, tree_position.node),
                    path(&tree, victim.node),
                );
                let message =
                    format!("{who} due to {why}; preemptor path: {ours}; preemptee path: {theirs}");
                entry.preemption = Some(Box::new(Preemption {
                    preemptor: key.clone(),
                    reason: victim.reason,
                    message,
                    decided,
                }));
                entry.chain = chain;
                self.touched.decided.push_back(victim.workload);
            }
            last_eviction = last_eviction.max(*reservation.evicted_at.get_or_insert(decided));
        }
        self.hold(id, queue, victims.iter().map(|victim| victim.workload).collect(), last_eviction);
        self.promise_victims(id, tree_position.tree);
        self.set_held_grant(id, Some(grant));
        self.trees.all[tree_position.tree].worklist.revisit_on_wake(queue);
    }

    /// Finds the preemptions that were under way when the last operator stopped.
    pub(crate) fn rebuild_holds(&mut self) {
        let mut by_preemptor: HashMap<&str, Vec<(WorkloadId, Timestamp)>> = HashMap::new();
        for (id, entry) in self.workloads.iter() {
            if let Some(preempted) = entry.record.true_condition(keys::PREEMPTED)
                && let Some(uid) = preemptor_uid(&preempted.message)
            {
                by_preemptor.entry(uid).or_default().push((id, preempted.last_transition_time.0));
            }
        }
        let mut found = Vec::new();
        for (id, entry) in self.workloads.iter() {
            let (QueueState::Waiting { queue, .. }, Some(victims)) =
                (&entry.queue_state, by_preemptor.get(&*entry.record.uid))
            else {
                continue;
            };
            // A preemptor that has been evicted since has already used the quota that was held for it.
            let served = entry
                .record
                .true_condition(keys::EVICTED)
                .map(|evicted| evicted.last_transition_time.0);
            let current = victims
                .iter()
                .filter(|&&(_, time)| Some(time) >= served && after(time, HOLD_LIMIT) > self.now);
            let (victims, times): (Vec<_>, Vec<_>) = current.copied().unzip();
            found.extend(times.into_iter().max().map(|last| (last, id, *queue, victims)));
        }
        found.sort_unstable();
        for (last_eviction, id, queue, victims) in found {
            self.hold(id, queue, victims, last_eviction);
        }
    }

    /// Takes the hold's victims out of `planned`, those that have yet to release their quota.
    pub(crate) fn promise_victims(&mut self, id: WorkloadId, tree: TreeId) {
        for victim in self.victims_of(id) {
            let reservation =
                self.workloads.get(victim).and_then(|entry| entry.queue_state.reservation());
            let tree_position = reservation
                .filter(|held| held.evicted_at.is_some())
                .and_then(|held| self.queues[held.queue].tree_position);
            if tree_position.is_some_and(|tree_position| tree_position.tree == tree)
                && self.workloads[victim].promised_to.is_none()
            {
                self.set_promise(victim, Some(id));
            }
        }
    }

    /// Has the preemptor wait, besides, for every evicted Workload in the tree whose quota is promised
    /// to no preemptor. The preemptor may have counted on the victims of a hold that has ended since.
    pub(crate) fn adopt_victims(&mut self, id: WorkloadId, tree: TreeId) {
        let queues = self.trees.all[tree].capacity.tree().queues();
        let holders = queues.flat_map(|(_, queue)| &self.queues[queue].holders);
        let orphans = holders.copied().filter(|&holder| {
            let entry = &self.workloads[holder];
            let evicted_at = entry.queue_state.reservation().and_then(|held| held.evicted_at);
            entry.promised_to.is_none()
                && evicted_at.is_some_and(|evicted| after(evicted, HOLD_LIMIT) > self.now)
        });
        let orphans: Vec<_> = orphans.collect();
        if let Some(hold) = &mut self.workloads[id].hold {
            hold.victims.extend(orphans);
        }
        self.promise_victims(id, tree);
    }

    /// Replaces what `planned` and its submitter's accounts have for the preemptor, and returns what they had.
    pub(crate) fn set_held_grant(&mut self, id: WorkloadId, grant: Option<Grant>) -> Option<Grant> {
        let hold = self.workloads[id].hold.as_mut()?;
        let (queue, old) = (hold.queue, hold.grant.take());
        old.iter().for_each(|old| self.charge_hold(id, queue, old, -1));
        grant.iter().for_each(|new| self.charge_hold(id, queue, new, 1));
        self.workloads[id].hold.as_mut()?.grant = grant;
        old
    }

    fn charge_hold(&mut self, id: WorkloadId, queue: QueueId, grant: &Grant, sign: i32) {
        let usage = &grant.assignment.usage;
        if let Some(tree_position) = self.queues[queue].tree_position {
            self.trees.all[tree_position.tree].capacity.hold(tree_position.node, usage, sign);
        }
        let who = self.workloads[id].record.identity.clone();
        let charge = Charge { usage, is_workload: grant.demand.base.is_none(), is_held: true };
        self.charge_submitter(queue, &who, charge, sign);
    }

    /// Takes the hold out of `planned`, without ending it.
    pub(crate) fn lift_hold(&mut self, id: WorkloadId) {
        self.set_held_grant(id, None);
        for victim in self.victims_of(id) {
            if self.workloads.get(victim).is_some_and(|entry| entry.promised_to == Some(id)) {
                self.set_promise(victim, None);
            }
        }
    }

    pub(crate) fn end_hold(&mut self, id: WorkloadId) {
        self.lift_hold(id);
        if let Some(hold) = self.workloads[id].hold.take() {
            self.queues[hold.queue].preemptors.shift_remove(&id);
            self.wake(hold.queue);
        }
    }

    /// Ends a preemptor's hold and its sticky position at the head, since it no longer waits.
    pub(crate) fn end_preempting(&mut self, id: WorkloadId) {
        self.end_hold(id);
        if let QueueState::Waiting { queue, .. } = self.workloads[id].queue_state {
            self.queues[queue].sticky.take_if(|sticky| *sticky == id);
        }
    }

    fn hold(
        &mut self,
        id: WorkloadId,
        queue: QueueId,
        victims: Vec<WorkloadId>,
        last_eviction: Timestamp,
    ) {
        self.workloads[id].hold = Some(Box::new(Hold {
            queue,
            victims,
            grant: None,
            until: after(last_eviction, HOLD_LIMIT),
        }));
        let state = &mut self.queues[queue];
        state.preemptors.insert(id);
        let is_best_effort = state.active().is_some_and(|config| {
            config.spec.queueing_strategy == QueueingStrategy::BestEffortFIFO
        });
        if let Some(displaced) = std::mem::replace(&mut state.sticky, is_best_effort.then_some(id))
        {
            self.review(displaced);
        }
        self.review(id);
    }

    fn victims_of(&self, id: WorkloadId) -> Vec<WorkloadId> {
        self.workloads[id].hold.as_ref().map(|hold| hold.victims.clone()).unwrap_or_default()
    }

    fn set_promise(&mut self, victim: WorkloadId, preemptor: Option<WorkloadId>) {
        let entry = &mut self.workloads[victim];
        entry.promised_to = preemptor;
        let Some(reservation) = entry.queue_state.reservation() else {
            return;
        };
        if let Some(tree_position) = self.queues[reservation.queue].tree_position {
            let capacity = &mut self.trees.all[tree_position.tree].capacity;
            capacity.set_promised(tree_position.node, &reservation.usage, preemptor.is_some());
        }
    }
}

/// The UID of the Workload that the message of a `Preempted` condition names.
pub(crate) fn preemptor_uid(message: &str) -> Option<&str> {
    Some(message.split_once(MESSAGE_START)?.1.split_once(',')?.0)
}

/// The node's path in its tree, as `/root/…/name`.
fn path(tree: &QuotaTree, node: QuotaNodeId) -> String {
    tree.path(node).fold(String::new(), |below, node| format!("/{}{below}", tree.node(node).name))
}
