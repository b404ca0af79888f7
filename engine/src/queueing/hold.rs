//! Quota that a preemption frees is held for the preemptor.

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use jiff::Timestamp;
use sluice_crds::keys;

use super::{Entry, QueueState, Queueing, preemptor_uid};
use crate::catalog::TopologyUse;
use crate::model::{Grant, QueueId, TreeId, WorkloadId, after};

/// How long after an eviction its victim is waited for.
pub(crate) const HOLD_LIMIT: Duration = Duration::from_mins(5);

#[derive(Clone, Debug)]
pub(crate) struct Hold {
    pub(crate) queue: QueueId,
    pub(crate) victims: Vec<WorkloadId>,
    /// What `planned` has for the preemptor. It is chosen again after a restart or a rebuild of the tree.
    pub(crate) grant: Option<Grant>,
    pub(crate) until: Timestamp,
}

impl Queueing {
    /// Finds the preemptions that were under way when the last operator stopped.
    pub(super) fn rebuild_holds(&mut self) {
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
            let QueueState::Waiting { queue, .. } = entry.queue_state else { continue };
            let Some(victims) = by_preemptor.get(&*entry.record.uid) else { continue };
            // A preemptor that has been evicted since has already used the quota that was held for it.
            let served = entry.record.true_since(keys::EVICTED);
            let is_current = |time| Some(time) >= served && after(time, HOLD_LIMIT) > self.now;
            let (victims, times): (Vec<_>, Vec<_>) =
                victims.iter().copied().filter(|&(_, time)| is_current(time)).unzip();
            found.extend(times.into_iter().max().map(|last| (last, id, queue, victims)));
        }
        found.sort_unstable();
        for (last_eviction, id, queue, victims) in found {
            self.hold(id, queue, victims, last_eviction);
        }
    }

    /// Takes the hold's victims out of `planned`, those that have yet to release their quota.
    pub(crate) fn promise_victims(&mut self, id: WorkloadId, tree: TreeId) {
        for victim in self.victims_of(id) {
            let entry = self.workloads.get(victim).filter(|entry| entry.promised_to.is_none());
            let held = entry.and_then(Entry::reservation).filter(|held| held.evicted_at.is_some());
            let position = held.and_then(|held| self.capacity.position(held.queue));
            if position.is_some_and(|at| at.tree == tree) {
                self.set_promise(victim, Some(id));
            }
        }
    }

    /// Has the preemptor wait, besides, for every evicted Workload in the tree whose quota is promised
    /// to no preemptor. The preemptor may have counted on the victims of a hold that has ended since.
    pub(crate) fn adopt_victims(&mut self, id: WorkloadId, tree: TreeId) {
        let queues = self.capacity.tree(tree).queues();
        let holders = queues.flat_map(|(_, queue)| &self.queues[queue].holders);
        let orphans = holders.copied().filter(|&holder| {
            let entry = &self.workloads[holder];
            entry.promised_to.is_none()
                && entry.evicted_at().is_some_and(|at| after(at, HOLD_LIMIT) > self.now)
        });
        let orphans: Vec<_> = orphans.collect();
        if let Some(hold) = &mut self.workloads[id].hold {
            hold.victims.extend(orphans);
        }
        self.promise_victims(id, tree);
    }

    /// Replaces what `planned` and its submitter's accounts have for the preemptor, and returns what they had.
    pub(crate) fn set_held_grant(&mut self, id: WorkloadId, grant: Option<Grant>) -> Option<Grant> {
        let Entry { hold, record, .. } = &mut self.workloads[id];
        let (hold, who) = (hold.as_mut()?, record.identity.clone());
        let (queue, old) = (hold.queue, mem::replace(&mut hold.grant, grant));
        old.iter().for_each(|old| self.capacity.hold(queue, &who, old, -1));
        hold.grant.iter().for_each(|new| self.capacity.hold(queue, &who, new, 1));
        if old.is_some() || hold.grant.is_some() {
            self.accounts_moved(queue, &who);
        }
        old
    }

    /// Takes the hold out of `planned`, without ending it.
    pub(super) fn lift_hold(&mut self, id: WorkloadId) {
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
            if self.catalog.queues[hold.queue].topology != TopologyUse::None {
                self.wake_node_waiters();
            }
        }
    }

    /// Ends a preemptor's hold, and any position at the head of its queue, since it no longer waits.
    pub(super) fn end_preempting(&mut self, id: WorkloadId) {
        self.end_hold(id);
        if let QueueState::Waiting { queue, .. } = self.workloads[id].queue_state {
            self.queues[queue].sticky.take_if(|sticky| *sticky == id);
            self.leave_front(queue, id);
        }
    }

    pub(super) fn hold(
        &mut self,
        id: WorkloadId,
        queue: QueueId,
        victims: Vec<WorkloadId>,
        last_eviction: Timestamp,
    ) {
        let until = after(last_eviction, HOLD_LIMIT);
        self.workloads[id].hold = Some(Box::new(Hold { queue, victims, grant: None, until }));
        self.queues[queue].preemptors.insert(id);
        let settings = &self.catalog.queues[queue];
        let sticky = (settings.active().is_some() && !settings.is_strict()).then_some(id);
        if let Some(displaced) = mem::replace(&mut self.queues[queue].sticky, sticky) {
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
        if let Some(held) = entry.reservation() {
            self.capacity.set_promised(held, preemptor.is_some());
        }
        self.reorder_for_eviction(victim);
    }
}
