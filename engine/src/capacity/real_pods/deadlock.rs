//! Work that cannot queue again, and whose gated pods wait for quota that only other such work holds.

use std::collections::HashMap;

use sluice_crds::Admission;

use super::charge::reserved;
use super::requests::PODS;
use super::resizing::set_usage;
use super::{IfTooLarge, RealPodSet, SizeVerdict};
use crate::Engine;
use crate::capacity::limits::{Charge, UsageBySubmitter};
use crate::capacity::quota::{Against, Ledger, Usage};
use crate::capacity::reservation::Reservation;
use crate::model::ids::{QueueId, TreeId, WorkloadId};

struct Stalled {
    id: WorkloadId,
    /// What the Workload holds, or will once its verdict is stored.
    holds: Usage,
    /// What the Workload must hold for its gated pods to run.
    needs: Usage,
    /// A smaller admission, without what is reserved for pod sets of which nothing runs.
    least: Option<Admission>,
    may_end: bool,
    /// The Workload would not fit even if all else had ended.
    can_never_fit: bool,
}

/// The quotas and user limits, with nothing charged but stalled work.
#[derive(Default)]
struct StalledUsage {
    ledgers: HashMap<TreeId, Ledger>,
    usage_by_submitter: HashMap<QueueId, UsageBySubmitter>,
}

impl StalledUsage {
    fn apply_charge(&mut self, engine: &Engine, held: &Reservation, usage: &Usage, sign: i32) {
        if let Some(tree_position) = engine.queues[held.queue].tree_position {
            let empty =
                || engine.trees.all[tree_position.tree].capacity.ledger(Against::Actual).cleared();
            self.ledgers.entry(tree_position.tree).or_insert_with(empty).apply(
                tree_position.node,
                usage,
                sign,
            );
        }
        let charge = Charge { usage, is_workload: false, is_held: false };
        self.usage_by_submitter.entry(held.queue).or_default().enter(&held.identity, charge, sign);
    }

    /// For a reservation that has been charged.
    fn fits(&self, engine: &Engine, held: &Reservation, growth: &Usage) -> bool {
        let queue = &engine.queues[held.queue];
        let has_quota = queue.tree_position.is_none_or(|tree_position| {
            self.ledgers
                .get(&tree_position.tree)
                .is_some_and(|ledger| ledger.fits(tree_position.node, growth))
        });
        let limits =
            queue.applied_limits(&held.identity).zip(self.usage_by_submitter.get(&held.queue));
        has_quota
            && limits.is_none_or(|(applied_limits, usage_by_submitter)| {
                applied_limits.admits_growth(usage_by_submitter, growth, &[])
            })
    }
}

impl Engine {
    /// Whether `usage` would fit the holder's queue and limits if nothing else ran.
    pub(super) fn fits_alone(&self, held: &Reservation, usage: &Usage) -> bool {
        let mut trial = StalledUsage::default();
        trial.apply_charge(self, held, &Usage::default(), 1);
        trial.fits(self, held, usage)
    }

    /// `waiting` is oldest first. The youngest give back the quota that they cannot use, and are
    /// ended only once nobody has any left to give.
    pub(super) fn end_deadlocks(&mut self, waiting: Vec<WorkloadId>) {
        let mut stalled: Vec<_> = waiting.into_iter().filter_map(|id| self.stalled(id)).collect();
        loop {
            self.retain_deadlocked(&mut stalled);
            let ending = stalled.iter().rposition(|it| it.may_end && it.can_never_fit);
            let yielding = stalled.iter().rposition(|it| it.least.is_some());
            if let Some(yielding) = yielding.filter(|_| ending.is_none()).map(|it| &mut stalled[it])
                && let Some(least) = yielding.least.take()
            {
                yielding.holds = self.stored_usage(&self.workloads[yielding.id].record, &least);
                self.set_size_verdict(yielding.id, Some(SizeVerdict::Shrunk(least)));
            } else if let Some(index) = ending.or(stalled.iter().rposition(|it| it.may_end)) {
                let id = stalled.remove(index).id;
                let entry = &self.workloads[id];
                let verdict = (entry.running().zip(self.accepted(entry)))
                    .map(|((held, pods), accepted)| self.too_large(entry, held, accepted, pods));
                self.set_size_verdict(id, verdict);
            } else {
                return;
            }
        }
    }

    fn stalled(&self, id: WorkloadId) -> Option<Stalled> {
        let entry = &self.workloads[id];
        let ((held, pods), accepted) = (entry.running()?, self.accepted(entry)?);
        let may_end = match pods.if_too_large {
            IfTooLarge::Wait | IfTooLarge::Requeue => return None,
            IfTooLarge::YieldIfDeadlocked => false,
            IfTooLarge::EndIfDeadlocked => true,
        };
        let current = match entry.verdict() {
            Some(SizeVerdict::Shrunk(smaller)) => smaller,
            _ => accepted,
        };
        let mut least = current.clone();
        for assignment in &mut least.pod_set_assignments {
            if pods.pod_set(&assignment.name).is_some_and(|it| it.running.pods == 0) {
                let reserved = reserved(&entry.record, assignment);
                for (resource, _) in reserved.amounts().filter(|(name, _)| ***name != *PODS) {
                    set_usage(&entry.record, assignment, resource, 0);
                }
            }
        }
        let wanted = self.raise(&entry.record, held.queue, &least, pods, &RealPodSet::alive);
        let needs = self.stored_usage(&entry.record, &wanted.admission);
        Some(Stalled {
            id,
            holds: self.stored_usage(&entry.record, current),
            can_never_fit: wanted.is_impossible || !self.fits_alone(held, &needs),
            needs,
            least: (least != *current).then_some(least),
            may_end,
        })
    }

    /// Drops the work that fits once all that is not stalled has ended. The dropped work will end too,
    /// and make room for more.
    fn retain_deadlocked(&self, stalled: &mut Vec<Stalled>) {
        let held = |it: &Stalled| self.workloads[it.id].queue_state.reservation();
        let mut trial = StalledUsage::default();
        for (it, held) in stalled.iter().filter_map(|it| Some((it, held(it)?))) {
            trial.apply_charge(self, held, &it.holds, 1);
        }
        loop {
            let before = stalled.len();
            stalled.retain(|it| {
                let Some(held) = held(it) else { return false };
                let fits = !it.can_never_fit && trial.fits(self, held, &it.needs.beyond(&it.holds));
                if fits {
                    trial.apply_charge(self, held, &it.holds, -1);
                }
                !fits
            });
            if stalled.len() == before {
                return;
            }
        }
    }
}
