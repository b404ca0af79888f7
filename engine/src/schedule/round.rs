//! The attempts that a class makes in successive cycles, and the verdict when they are used up.

use std::mem;

use sluice_crds::PreemptionPolicy;

use super::cycle::TreeRun;
use super::scan::{Positions, Scan};
use crate::capacity::Against;
use crate::model::{Assignment, Cause, Demand, QueueId, Wait};
use crate::queueing::{PendingQueue, QueueClass, Worklist};

/// Each attempt resumes where the last one stopped. Every flavor has been tried once a position repeats.
#[derive(Default)]
pub(super) struct Round {
    pub(super) positions: Positions,
    /// An attempt would have gone through, but for another head.
    pub(super) lost_to_other_head: bool,
    /// Set if an attempt fitted into quota or places that have yet to be released.
    pub(super) awaited: Option<Wait>,
    pub(super) claim: Option<Assignment>,
    tried: Vec<Positions>,
    causes: Vec<Cause>,
    decisions_at_start: u64,
    progress_at_start: u64,
}

impl Round {
    pub(super) fn new(worklist: &Worklist) -> Self {
        Self {
            decisions_at_start: worklist.decisions,
            progress_at_start: worklist.progress,
            ..Self::default()
        }
    }

    pub(super) fn advance(&mut self, next: Positions, causes: Vec<Cause>) {
        self.tried.push(mem::replace(&mut self.positions, next));
        for cause in causes {
            if !self.causes.iter().any(|known| known.same_cause(&cause)) {
                self.causes.push(cause);
            }
        }
    }
}

impl TreeRun<'_> {
    pub(super) fn retry_or_turn_down(
        &mut self,
        queue_class: QueueClass,
        demand: &Demand,
        round: Round,
    ) {
        let (queue, class) = queue_class;
        if !round.tried.contains(&round.positions) {
            self.rounds.insert(queue_class, round);
            return;
        }
        if round.lost_to_other_head {
            self.set_aside(queue_class, Wait::QuotaClaimed, self.is_strict(queue));
            self.worklist().lost_to_head.insert(queue_class, round.progress_at_start);
            return;
        }
        let has_holds =
            self.has_holds || (!demand.node_sizes.is_empty() && self.view().nodes.ledgers_differ());
        let mut fit_now =
            || Scan::new(self.queueing, queue, None, demand, Against::Actual)?.fit_partly();
        let verdict = if let Some(wait) = round.awaited {
            wait
        } else if has_holds && fit_now().is_some() {
            Wait::HeldForPreemptor
        } else if let Some(end) = self.end_of_min_runtime(queue_class, demand) {
            Wait::MinRuntime(end)
        } else {
            Wait::Unassignable(round.causes)
        };
        let is_current = round.decisions_at_start == self.worklist().decisions;
        let is_only_short = is_current && matches!(verdict, Wait::Unassignable(_));
        self.turn_down(queue_class, verdict);
        if is_only_short {
            self.record_needs(queue_class, demand);
        }
        if self.can_profit_from_admissions(queue, demand) {
            self.worklist().retry_on_admission.insert((round.decisions_at_start, queue_class));
        }
        if let Some(assignment) = round.claim.filter(|_| self.is_strict(queue)) {
            self.worklist().claims.insert(queue, (class, assignment));
        }
    }

    /// For a verdict that does not depend on the other heads.
    pub(super) fn turn_down(&mut self, queue_class: QueueClass, verdict: Wait) {
        // One submitter's budget holds up nobody else.
        let is_strict = self.is_strict(queue_class.0) && !matches!(verdict, Wait::OverBudget(_));
        let blocks = verdict == Wait::PodsNotReady || is_strict;
        self.worklist().progress += 1;
        self.set_aside(queue_class, verdict, blocks);
    }

    fn set_aside(&mut self, (queue, class): QueueClass, verdict: Wait, blocks: bool) {
        self.worklist().inadmissible.insert(queue);
        self.worklist().claims.remove(&queue);
        let set_aside = if blocks { PendingQueue::block } else { PendingQueue::park };
        set_aside(self.queueing.pending_queue(queue), class, verdict);
    }

    /// Pod sets choose greedily, so less room for one can leave more for the next. And a queue that
    /// starts to borrow, or borrows more, makes its Workloads candidates for reclamation.
    fn can_profit_from_admissions(&self, queue: QueueId, demand: &Demand) -> bool {
        demand.groups.len() > 1 || self.reclaims(queue)
    }

    pub(super) fn reclaims(&self, queue: QueueId) -> bool {
        let queue = &self.view().catalog.queues[queue];
        let policy = queue.spec().map(|spec| spec.preemption.reclaim_within_cohort);
        queue.cohort().is_some() && policy != Some(PreemptionPolicy::Never)
    }

    fn is_strict(&self, queue: QueueId) -> bool {
        self.view().catalog.queues[queue].is_strict()
    }
}
