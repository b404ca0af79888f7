//! Bringing a reservation to the size of its real pods, in place.
//!
//! Growth takes only quota that is free, ahead of whatever waits, and preempts nobody. The oldest
//! reservation is served first, and the growth of the others does not count against it.

use std::mem;

use sluice_crds::{Admission, PodSetAssignment, Quantity};

use super::charge::{counts, reserved, shortfalls};
use super::too_large::{LET_GO, SLOW_TO_STOP, TooLarge};
use super::{IfTooLarge, RealPodSet, RealPods, Requests};
use crate::capacity::quota::{Against, Amount, Usage};
use crate::capacity::reservation::{Reservation, ReservationPhase};
use crate::model::ids::{QueueId, WorkloadId};
use crate::queueing::entry::Entry;
use crate::{Engine, WorkloadRecord};

/// What is decided, and not yet stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SizeVerdict {
    /// The larger admission is charged at once, and until a newer version of the Workload is seen.
    Grown(Admission),
    Shrunk(Admission),
    TooLarge(TooLarge),
}

/// An admission that has been raised to cover some pods.
pub(super) struct Raised {
    pub(super) admission: Admission,
    /// The pods request something that the queue has no quota of.
    pub(super) is_impossible: bool,
}

/// What a reservation is charged beyond its accepted admission, in a queue.
type Excess = (WorkloadId, QueueId, Usage);

impl SizeVerdict {
    pub(super) fn grown(&self) -> Option<&Admission> {
        match self {
            Self::Grown(admission) => Some(admission),
            _ => None,
        }
    }
}

impl Entry {
    pub(crate) fn verdict(&self) -> Option<&SizeVerdict> {
        self.real.as_ref()?.verdict.as_ref()
    }

    pub(crate) fn too_large(&self) -> Option<&TooLarge> {
        match self.verdict()? {
            SizeVerdict::TooLarge(too_large) => Some(too_large),
            _ => None,
        }
    }

    pub(super) fn running(&self) -> Option<(&Reservation, &RealPods)> {
        let held = self.queue_state.reservation().filter(|held| {
            held.admitted
                && held.evicted_at.is_none()
                && matches!(held.phase, ReservationPhase::Confirmed)
        })?;
        Some((held, &self.real.as_ref()?.pods))
    }
}

impl Engine {
    /// Judges the reservations whose pods have changed, and those that still wait to grow.
    pub(crate) fn resize_reservations(&mut self) {
        let mut due = Vec::from_iter(mem::take(&mut self.to_resize));
        due.retain(|&id| self.workloads.get(id).is_some_and(|it| it.real.is_some()));
        due.sort_by_key(|&id| self.workloads[id].queue_state.reservation().map(|held| held.since));
        let mut excesses: Vec<Excess> = due.iter().filter_map(|&id| self.excess(id)).collect();
        let mut waiting = Vec::new();
        for id in due {
            let (verdict, must_wait) = self.judge_size(&self.workloads[id], &excesses);
            if self.set_size_verdict(id, verdict) {
                excesses.retain(|(other, ..)| *other != id);
                excesses.extend(self.excess(id));
            }
            waiting.extend(must_wait.then_some(id));
        }
        self.end_deadlocks(waiting.clone());
        self.to_resize = waiting.into_iter().chain(excesses.iter().map(|(id, ..)| *id)).collect();
    }

    /// Returns whether the verdict changed.
    pub(super) fn set_size_verdict(
        &mut self,
        id: WorkloadId,
        verdict: Option<SizeVerdict>,
    ) -> bool {
        let real = self.workloads[id].real.as_mut().filter(|real| real.verdict != verdict);
        let Some(real) = real else { return false };
        real.verdict = verdict;
        self.update_state(id);
        self.relink_slices(&self.workloads[id].record.key.clone());
        true
    }

    fn excess(&self, id: WorkloadId) -> Option<Excess> {
        let entry = &self.workloads[id];
        let held = entry.queue_state.reservation()?;
        let beyond = held.usage.beyond(&self.stored_usage(&entry.record, self.accepted(entry)?));
        (beyond != Usage::default()).then_some((id, held.queue, beyond))
    }

    /// The verdict that the Workload is to have, and whether gated pods are left waiting.
    fn judge_size(&self, entry: &Entry, excesses: &[Excess]) -> (Option<SizeVerdict>, bool) {
        let standing = entry.verdict().filter(|it| !matches!(it, SizeVerdict::Shrunk(_))).cloned();
        let (Some((held, pods)), Some(accepted)) = (entry.running(), self.accepted(entry)) else {
            return (standing, false);
        };
        let may_requeue = pods.if_too_large == IfTooLarge::Requeue;
        if may_requeue && pods.is_slow_to_stop && !self.has_room_for_excess(entry, held, excesses) {
            return (Some(self.too_many(entry, held, accepted, pods, SLOW_TO_STOP)), false);
        }
        if may_requeue && pods.has_replaced_leftovers && !self.fits_beside_the_rest(entry, held) {
            return (Some(self.too_many(entry, held, accepted, pods, LET_GO)), false);
        }
        let wanted = self.raise(&entry.record, held.queue, accepted, pods, &RealPodSet::alive);
        if !wanted.is_impossible && wanted.admission == *accepted {
            let shrunk = || self.lower(&entry.record, accepted, pods).map(SizeVerdict::Shrunk);
            return (standing.or_else(shrunk), false);
        }
        let [from, to] =
            [accepted, &wanted.admission].map(|it| self.stored_usage(&entry.record, it));
        if !wanted.is_impossible && self.has_room(entry, held, &to.beyond(&from), excesses) {
            return (Some(SizeVerdict::Grown(wanted.admission)), false);
        }
        if may_requeue && !self.have_only_rules_changed(entry, accepted) {
            return (Some(self.too_large(entry, held, accepted, pods)), false);
        }
        let running = self
            .raise(&entry.record, held.queue, accepted, pods, &|it| it.running.clone())
            .admission;
        let verdict = match entry.verdict() {
            _ if running != *accepted => Some(SizeVerdict::Grown(running)),
            Some(SizeVerdict::Shrunk(_)) if pods.if_too_large == IfTooLarge::Wait => None,
            // A reservation that is given back to end a deadlock stays so.
            verdict => verdict.cloned(),
        };
        (verdict, pods.pod_sets.iter().any(|it| it.gated.pods > 0))
    }

    /// A pod set that seems to have more pods than are reserved is left as it is: a watch is running behind.
    pub(super) fn raise(
        &self,
        record: &WorkloadRecord,
        queue: QueueId,
        admission: &Admission,
        pods: &RealPods,
        need: &dyn Fn(&RealPodSet) -> Requests,
    ) -> Raised {
        let mut raised = Raised { admission: admission.clone(), is_impossible: false };
        for assignment in &mut raised.admission.pod_set_assignments {
            let reserved = reserved(record, assignment);
            let need = pods.pod_set(&assignment.name).map(need).unwrap_or_default();
            for (resource, short) in
                shortfalls(&need, &reserved).filter(|_| need.pods <= reserved.pods)
            {
                match self.pair_in(record, queue, assignment, resource) {
                    Some(pair) => {
                        let flavor = self.names.flavors.name(pair.flavor).to_string();
                        assignment.flavors.insert(resource.to_owned(), flavor);
                        set_usage(record, assignment, resource, reserved.get(resource) + short);
                    }
                    None => raised.is_impossible |= !self.is_free(queue, resource),
                }
            }
        }
        raised
    }

    /// Quota is given back only where every reserved pod runs, and all are of one size. Pods that differ may
    /// be in the middle of a rollout, for which the rest is needed.
    fn lower(
        &self,
        record: &WorkloadRecord,
        stored: &Admission,
        pods: &RealPods,
    ) -> Option<Admission> {
        let mut lowered = stored.clone();
        for assignment in &mut lowered.pod_set_assignments {
            let reserved = reserved(record, assignment);
            let Some(real) = pods.pod_set(&assignment.name).filter(|real| {
                !real.is_mixed && real.running.pods == reserved.pods && real.stopping.pods == 0
            }) else {
                continue;
            };
            for (resource, amount) in reserved.amounts().filter(|_| reserved.pods > 0) {
                let used = real.running.with_pods().find(|(name, _)| *name == &**resource);
                let used = used.map_or(0, |(_, used)| used);
                if used < amount {
                    set_usage(record, assignment, resource, used);
                }
            }
        }
        (lowered != *stored).then_some(lowered)
    }

    /// An excess that never becomes part of a reservation must fit beside those of older work.
    fn has_room_for_excess(&self, entry: &Entry, held: &Reservation, excesses: &[Excess]) -> bool {
        let own =
            excesses.iter().position(|(id, ..)| self.workloads[*id].record.key == entry.record.key);
        own.is_none_or(|own| self.has_room(entry, held, &excesses[own].2, &excesses[own..]))
    }

    /// Work that already ran when this operator started is taken to fit.
    fn fits_beside_the_rest(&self, entry: &Entry, held: &Reservation) -> bool {
        let id = self.workload_ids.get(&entry.record.key);
        entry.real.as_ref().is_some_and(|real| real.is_from_before)
            || id.is_none_or(|&id| {
                self.has_room(entry, held, &held.usage, &[(id, held.queue, held.usage.clone())])
            })
    }

    /// Only what grows must fit, so that a quota which was lowered stops nothing else.
    fn has_room(
        &self,
        entry: &Entry,
        held: &Reservation,
        growth: &Usage,
        excesses: &[Excess],
    ) -> bool {
        let Some(tree_position) = self.queues[held.queue].tree_position else {
            return false;
        };
        // A pod must never be ungated into quota that real pods are using.
        let is_running =
            entry.real.iter().flat_map(|it| &it.pods.pod_sets).all(|it| it.gated.pods == 0);
        let excesses = excesses.iter().filter(|_| is_running);
        let tree = &self.trees.all[tree_position.tree];
        let fits = |against| {
            let mut ledger = tree.capacity.ledger(against).clone();
            for (id, queue, usage) in excesses.clone() {
                let is_listed =
                    against == Against::Actual || self.workloads[*id].promised_to.is_none();
                let tree_position = self.queues[*queue]
                    .tree_position
                    .filter(|it| it.tree == tree_position.tree && is_listed);
                tree_position
                    .into_iter()
                    .for_each(|tree_position| ledger.remove(tree_position.node, usage));
            }
            ledger.fits(tree_position.node, growth)
        };
        let same_queue = excesses.clone().filter(|(_, queue, _)| *queue == held.queue);
        let discounted =
            same_queue.map(|(id, _, usage)| (&*self.workloads[*id].record.identity, usage));
        fits(Against::Actual)
            && fits(Against::Planned)
            && self.limits_allow_growth(held, growth, discounted)
    }
}

/// Stores the usage that gives the pods which are not done exactly `amount`.
pub(super) fn set_usage(
    record: &WorkloadRecord,
    assignment: &mut PodSetAssignment,
    resource: &str,
    amount: Amount,
) {
    let (assigned, live) = counts(record, assignment);
    let [assigned, live] = [assigned, live.max(1)].map(Amount::from);
    let total = (amount * assigned + live - 1) / live;
    assignment.resource_usage.insert(resource.to_owned(), Quantity::from_amount(resource, total));
}
