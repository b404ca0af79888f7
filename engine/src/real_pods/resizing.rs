//! Bringing a reservation to the size of its real pods, in place.
//!
//! Growth takes only quota that is free, ahead of whatever waits, and preempts nobody. The oldest
//! reservation is served first, and is not made to answer for the growth of the others.

use std::mem;

use jiff::Timestamp;
use sluice_crds::{Admission, PodSetAssignment, Quantity};

use super::charge::{counts, reserved, shortfalls};
use super::{AddedRequests, IfTooLarge, RealPodSet, RealPods, Requests};
use crate::conditions::whole_seconds;
use crate::entry::Entry;
use crate::ids::{QueueId, WorkloadId};
use crate::quota::{Amount, Ledger, Usage};
use crate::reservation::{Reservation, Standing};
use crate::{Engine, WorkloadRecord};

/// The reason of the eviction of work whose real pods do not fit.
pub(crate) const PODS_TOO_LARGE: &str = "PodsTooLarge";

/// What is decided, and not yet stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// It is charged at once, and until a newer version of the Workload is seen.
    Grown(Admission),
    Shrunk(Admission),
    TooLarge(TooLarge),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TooLarge {
    pub(crate) decided: Timestamp,
    pub(crate) message: String,
    /// What the Workload must ask for, on top of its templates, when it queues again.
    pub(crate) added: AddedRequests,
}

/// An admission that has been raised to cover some pods.
struct Raised {
    admission: Admission,
    /// They request something that the queue has no quota of.
    is_impossible: bool,
}

/// What a reservation is charged beyond its accepted admission, in a queue.
type Excess = (WorkloadId, QueueId, Usage);

impl Verdict {
    pub(super) fn grown(&self) -> Option<&Admission> {
        match self {
            Self::Grown(admission) => Some(admission),
            _ => None,
        }
    }
}

impl Entry {
    pub(crate) fn verdict(&self) -> Option<&Verdict> {
        self.real.as_ref()?.verdict.as_ref()
    }

    pub(crate) fn too_large(&self) -> Option<&TooLarge> {
        match self.verdict()? {
            Verdict::TooLarge(too_large) => Some(too_large),
            _ => None,
        }
    }

    fn running(&self) -> Option<(&Reservation, &RealPods)> {
        let held = self.place.reservation().filter(|held| {
            held.admitted
                && held.evicted_at.is_none()
                && matches!(held.standing, Standing::Confirmed)
        })?;
        Some((held, &self.real.as_ref()?.pods))
    }
}

impl Engine {
    /// Judges the reservations whose pods have changed, and those that still wait to grow.
    pub(crate) fn resize_reservations(&mut self) {
        let mut due = Vec::from_iter(mem::take(&mut self.to_resize));
        due.retain(|&id| self.workloads.get(id).is_some_and(|it| it.real.is_some()));
        due.sort_by_key(|&id| self.workloads[id].place.reservation().map(|held| held.since));
        let mut excesses: Vec<Excess> = due.iter().filter_map(|&id| self.excess(id)).collect();
        let mut waiting = Vec::new();
        for id in due {
            let (verdict, must_wait) = self.judge_size(&self.workloads[id], &excesses);
            if self.give_verdict(id, verdict) {
                excesses.retain(|(other, ..)| *other != id);
                excesses.extend(self.excess(id));
            }
            waiting.extend(must_wait.then_some(id));
        }
        self.end_deadlocks(&waiting);
        self.to_resize = waiting.into_iter().chain(excesses.iter().map(|(id, ..)| *id)).collect();
    }

    /// Returns whether that changed anything.
    fn give_verdict(&mut self, id: WorkloadId, verdict: Option<Verdict>) -> bool {
        let real = self.workloads[id].real.as_mut().filter(|real| real.verdict != verdict);
        let Some(real) = real else { return false };
        real.verdict = verdict;
        self.relocate(id);
        self.relink_slices(&self.workloads[id].record.key.clone());
        true
    }

    fn excess(&self, id: WorkloadId) -> Option<Excess> {
        let entry = &self.workloads[id];
        let held = entry.place.reservation()?;
        let accepted = self.stored_usage(&entry.record, self.accepted(entry)?);
        let beyond = held.usage.iter().map(|(pair, amount)| (pair, amount - accepted.get(pair)));
        let beyond: Usage = beyond.filter(|(_, amount)| *amount > 0).collect();
        (beyond != Usage::default()).then_some((id, held.queue, beyond))
    }

    /// The verdict that the Workload is to have, and whether gated pods are left waiting.
    fn judge_size(&self, entry: &Entry, excesses: &[Excess]) -> (Option<Verdict>, bool) {
        let standing = entry.verdict().filter(|it| !matches!(it, Verdict::Shrunk(_))).cloned();
        let (Some((held, pods)), Some(accepted)) = (entry.running(), self.accepted(entry)) else {
            return (standing, false);
        };
        let raise = |need| self.raise(&entry.record, held.queue, accepted, pods, need);
        let wanted = raise(|it| it.running.plus(&it.gated));
        if !wanted.is_impossible && wanted.admission == *accepted {
            let shrunk = || self.lower(&entry.record, accepted, pods).map(Verdict::Shrunk);
            return (standing.or_else(shrunk), false);
        }
        if !wanted.is_impossible && self.has_room(entry, held, &wanted.admission, excesses) {
            return (Some(Verdict::Grown(wanted.admission)), false);
        }
        if pods.if_too_large == IfTooLarge::Requeue && self.exceeds_templates(entry, accepted, pods)
        {
            return (Some(self.too_large(&entry.record, accepted, pods)), false);
        }
        let running = raise(|it| it.running.clone()).admission;
        let verdict = if running == *accepted { standing } else { Some(Verdict::Grown(running)) };
        (verdict, pods.pod_sets.iter().any(|it| it.gated.pods > 0))
    }

    /// A pod set that seems to have more pods than places is left as it is: a watch is running behind.
    fn raise(
        &self,
        record: &WorkloadRecord,
        queue: QueueId,
        admission: &Admission,
        pods: &RealPods,
        need: fn(&RealPodSet) -> Requests,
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

    /// Quota is given back only where every place is taken by a pod of one size. Pods that differ may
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

    /// Only what grows must fit, so that a quota which was lowered stops nothing else.
    fn has_room(
        &self,
        entry: &Entry,
        held: &Reservation,
        wanted: &Admission,
        excesses: &[Excess],
    ) -> bool {
        let (Some(seat), Some(accepted)) = (self.queues[held.queue].seat, self.accepted(entry))
        else {
            return false;
        };
        let [accepted, wanted] = [accepted, wanted].map(|it| self.stored_usage(&entry.record, it));
        let growth = wanted.iter().map(|(pair, amount)| (pair, amount - accepted.get(pair)));
        let growth: Usage = growth.filter(|(_, amount)| *amount > 0).collect();
        // A gate must never be lifted into quota that real pods are using.
        let is_running =
            entry.real.iter().flat_map(|it| &it.pods.pod_sets).all(|it| it.gated.pods == 0);
        let excesses = excesses.iter().filter(|_| is_running);
        let tree = &self.trees.all[seat.tree];
        let fits = |ledger: &Ledger, is_planned: bool| {
            let mut ledger = ledger.clone();
            for (id, queue, usage) in excesses.clone() {
                let is_listed = !is_planned || self.workloads[*id].promised_to.is_none();
                let seat = self.queues[*queue].seat.filter(|it| it.tree == seat.tree && is_listed);
                seat.into_iter().for_each(|seat| ledger.remove(seat.node, usage));
            }
            ledger.fits(seat.node, &growth)
        };
        let same_queue = excesses.clone().filter(|(_, queue, _)| *queue == held.queue);
        let discounted =
            same_queue.map(|(id, _, usage)| (&*self.workloads[*id].record.identity, usage));
        fits(&tree.actual, false)
            && fits(&tree.planned, true)
            && self.limits_allow_growth(held, &growth, discounted)
    }

    /// False where the pods are as their templates say, and only the administrator's rules have changed.
    fn exceeds_templates(&self, entry: &Entry, accepted: &Admission, pods: &RealPods) -> bool {
        accepted.pod_set_assignments.iter().any(|assignment| {
            let template =
                entry.record.pod_set(&assignment.name).and_then(|it| it.pod.as_ref().ok());
            template.zip(pods.pod_set(&assignment.name)).is_some_and(|(template, real)| {
                let reserved = reserved(&entry.record, assignment);
                let declared =
                    Requests::of_pod(template, &self.settings.resources).scaled_to(reserved.pods);
                real.gated.pods > 0
                    || !real
                        .running
                        .beyond(&reserved)
                        .amounts()
                        .all(|(name, _)| real.running.get(name) <= declared.get(name))
            })
        })
    }

    fn too_large(&self, record: &WorkloadRecord, accepted: &Admission, pods: &RealPods) -> Verdict {
        let (mut added, mut facts) = (AddedRequests::new(), Vec::new());
        for assignment in &accepted.pod_set_assignments {
            let (Some(pod_set), Some(real)) =
                (record.pod_set(&assignment.name), pods.pod_set(&assignment.name))
            else {
                continue;
            };
            let (real, reserved) = (real.running.plus(&real.gated), reserved(record, assignment));
            facts.extend(real.beyond(&reserved).amounts().map(|(name, _)| {
                let [real, reserved] =
                    [&real, &reserved].map(|it| Quantity::from_amount(name, it.get(name)));
                format!(
                    "{real} of {name} in pod set {}, where {reserved} is reserved",
                    pod_set.name
                )
            }));
            let estimate =
                pod_set.pod.as_ref().ok().and_then(|it| self.estimate(&record.key.namespace, it));
            let estimate = estimate.unwrap_or_default().scaled_to(pod_set.count);
            let more = real.scaled_to(pod_set.count).beyond(&estimate);
            added.extend((!more.is_zero()).then(|| (pod_set.name.to_string(), more.to_list())));
        }
        let message =
            format!("Its pods request {}, and the difference does not fit", facts.join(", and "));
        Verdict::TooLarge(TooLarge { decided: whole_seconds(self.now), message, added })
    }

    /// Evicts, youngest first, the work that would not fit even if all but its like had ended.
    fn end_deadlocks(&mut self, waiting: &[WorkloadId]) {
        let is_stalled = |engine: &Self, id: WorkloadId| {
            let running = engine.workloads[id].running();
            running.is_some_and(|(_, pods)| pods.if_too_large == IfTooLarge::EndIfDeadlocked)
        };
        let mut stalled: Vec<_> =
            waiting.iter().copied().filter(|&id| is_stalled(self, id)).collect();
        for id in stalled.clone().into_iter().rev() {
            if let Some(verdict) = self.deadlock_verdict(id, &stalled) {
                self.give_verdict(id, Some(verdict));
                stalled.retain(|other| *other != id);
            }
        }
    }

    fn deadlock_verdict(&self, id: WorkloadId, stalled: &[WorkloadId]) -> Option<Verdict> {
        let entry = &self.workloads[id];
        let ((held, pods), accepted) = (entry.running()?, self.accepted(entry)?);
        let seat = self.queues[held.queue].seat?;
        let mut ledger = self.trees.all[seat.tree].actual.cleared();
        for other in stalled.iter().filter(|other| **other != id) {
            let other = self.workloads[*other].place.reservation()?;
            let beside = self.queues[other.queue].seat.filter(|it| it.tree == seat.tree);
            beside.into_iter().for_each(|it| ledger.add(it.node, &other.usage));
        }
        let wanted =
            self.raise(&entry.record, held.queue, accepted, pods, |it| it.running.plus(&it.gated));
        let fits = ledger.fits(seat.node, &self.stored_usage(&entry.record, &wanted.admission));
        (wanted.is_impossible || !fits).then(|| self.too_large(&entry.record, accepted, pods))
    }
}

/// Stores the usage that gives the pods which are not done exactly `amount`.
fn set_usage(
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
