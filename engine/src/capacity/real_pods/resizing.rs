//! Bringing a reservation to the size of its real pods, in place.
//!
//! Growth takes only quota that is free, ahead of whatever waits, and preempts nobody. The oldest
//! reservation is served first, and the growth of the others does not count against it.

use std::sync::Arc;

use sluice_crds::Admission;

use super::charge::{reserved, set_usage, shortfalls};
use super::too_large::{EXTRA_PODS, LET_GO, SLOW_TO_STOP};
use super::{IfTooLarge, RealPodSet, RealPodsState, Running, TooLarge, pair_for, stored_usage};
use crate::capacity::{AccountUsage, Against, TreePosition};
use crate::model::{Identity, QueueId, Requests, Usage, WorkloadId};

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

/// What a reservation is charged beyond its accepted admission.
pub(crate) struct Excess {
    pub(crate) id: WorkloadId,
    pub(crate) queue: QueueId,
    pub(crate) identity: Arc<Identity>,
    pub(crate) is_promised: bool,
    pub(crate) usage: Usage,
}

impl RealPodsState {
    /// The verdict that lasts when there is nothing to judge. A smaller size is always decided afresh.
    pub(crate) fn standing(&self) -> Option<SizeVerdict> {
        self.verdict.as_ref().filter(|it| !matches!(it, SizeVerdict::Shrunk(_))).cloned()
    }
}

impl Running<'_> {
    /// The verdict that the Workload is to have, and whether gated pods are left waiting.
    pub(crate) fn judge(&self, excesses: &[Excess]) -> (Option<SizeVerdict>, bool) {
        let (pods, accepted) = (&self.real.pods, self.accepted);
        let may_requeue = self.may_requeue();
        if may_requeue && pods.is_slow_to_stop && !self.has_room_for_excess(excesses) {
            return (Some(self.evict(SLOW_TO_STOP.into())), false);
        }
        if may_requeue && pods.has_replaced_leftovers && !self.fits_beside_the_rest() {
            return (Some(self.evict(LET_GO.into())), false);
        }
        if may_requeue && pods.has_extra_pods && !self.has_room_for_excess(excesses) {
            return (Some(self.evict(EXTRA_PODS.into())), false);
        }
        let wanted = self.raise(accepted, &RealPodSet::alive);
        if !wanted.is_impossible && wanted.admission == *accepted {
            return (self.real.standing().or_else(|| self.lower().map(SizeVerdict::Shrunk)), false);
        }
        let growth = self.usage(&wanted.admission).beyond(&self.usage(accepted));
        if !wanted.is_impossible && self.has_room(&growth, excesses) {
            return (Some(SizeVerdict::Grown(wanted.admission)), false);
        }
        if may_requeue && !self.have_only_rules_changed() {
            return (Some(self.too_large()), false);
        }
        let running = self.raise(accepted, &|it| it.running.clone()).admission;
        let verdict = match &self.real.verdict {
            _ if running != *accepted => Some(SizeVerdict::Grown(running)),
            Some(SizeVerdict::Shrunk(_)) if pods.if_too_large == IfTooLarge::Wait => None,
            // A reservation that is given back to end a deadlock stays so.
            verdict => verdict.clone(),
        };
        (verdict, pods.has_gated())
    }

    pub(super) fn usage(&self, admission: &Admission) -> Usage {
        stored_usage(&self.catalog.names, self.record, admission)
    }

    /// A pod set that seems to have more pods than are reserved is left as it is: a watch is running behind.
    pub(super) fn raise(&self, from: &Admission, need: &dyn Fn(&RealPodSet) -> Requests) -> Raised {
        let (catalog, record, queue) = (self.catalog, self.record, self.held.queue);
        let mut raised = Raised { admission: from.clone(), is_impossible: false };
        for assignment in &mut raised.admission.pod_set_assignments {
            let reserved = reserved(record, assignment);
            let need = self.real.pods.pod_set(&assignment.name).map(need).unwrap_or_default();
            let selector = record.template(&assignment.name).map(|it| &it.node_selector);
            let lacking = shortfalls(&need, &reserved).filter(|_| need.pods <= reserved.pods);
            for (resource, short) in lacking {
                match pair_for(catalog, queue, &assignment.flavors, selector, resource) {
                    Some(pair) => {
                        let flavor = catalog.names.flavors.name(pair.flavor).to_string();
                        assignment.flavors.insert(resource.to_owned(), flavor);
                        set_usage(record, assignment, resource, reserved.get(resource) + short);
                    }
                    None => raised.is_impossible |= !catalog.is_free(queue, resource),
                }
            }
        }
        raised
    }

    /// Quota is given back only where every reserved pod runs, and all are of one size. Pods that differ may
    /// be in the middle of a rollout, for which the rest is needed.
    fn lower(&self) -> Option<Admission> {
        let (record, stored, pods) = (self.record, self.accepted, &self.real.pods);
        let mut lowered = stored.clone();
        for assignment in &mut lowered.pod_set_assignments {
            let reserved = reserved(record, assignment);
            let real =
                pods.pod_set(&assignment.name).filter(|it| !it.is_mixed && it.stopping.pods == 0);
            let Some(real) = real.filter(|it| it.running.pods == reserved.pods) else { continue };
            for (resource, amount) in reserved.amounts().filter(|_| reserved.pods > 0) {
                let used = real.running.with_pods().find(|(name, _)| *name == &**resource);
                let used = used.map_or(0, |(_, used)| used);
                // What devices cost may be unknown for a moment, as while a template is being replaced.
                if used < amount && !self.catalog.pod_defaults.is_logical(resource) {
                    set_usage(record, assignment, resource, used);
                }
            }
        }
        (lowered != *stored).then_some(lowered)
    }

    /// An excess that never becomes part of a reservation must fit beside those of older work.
    fn has_room_for_excess(&self, excesses: &[Excess]) -> bool {
        let own = excesses.iter().position(|excess| excess.id == self.id);
        own.is_none_or(|own| self.has_room(&excesses[own].usage, &excesses[own..]))
    }

    /// Work that already ran when this operator started is taken to fit.
    fn fits_beside_the_rest(&self) -> bool {
        let (id, queue, identity) = (self.id, self.held.queue, self.record.identity.clone());
        let (is_promised, usage) = (self.is_promised, self.held.usage.clone());
        let all = Excess { id, queue, identity, is_promised, usage };
        self.real.is_from_before || self.has_room(&self.held.usage, &[all])
    }

    /// Only what grows must fit, so that a quota which was lowered stops nothing else.
    fn has_room(&self, growth: &Usage, excesses: &[Excess]) -> bool {
        let (capacity, queue) = (self.capacity, self.held.queue);
        let Some(TreePosition { tree, node }) = capacity.position(queue) else { return false };
        // A pod must never be ungated into quota that real pods are using.
        let excesses = if self.real.pods.has_gated() { &[] } else { excesses };
        let fits = |against| {
            let mut ledger = capacity.ledger(tree, against).clone();
            for excess in excesses.iter().filter(|it| against == Against::Actual || !it.is_promised)
            {
                if let Some(at) = capacity.position(excess.queue).filter(|at| at.tree == tree) {
                    ledger.apply(at.node, &excess.usage, -1);
                }
            }
            ledger.usage().fits(node, growth)
        };
        let discounted = Vec::from_iter(excesses.iter().filter(|excess| excess.queue == queue));
        let limits = self.catalog.queues[queue].applied_limits(&self.held.identity);
        let used = &capacity.queues[queue].by_submitter;
        fits(Against::Actual)
            && fits(Against::Planned)
            && used.admits(limits, &AccountUsage::of(growth, false), &discounted)
    }
}
