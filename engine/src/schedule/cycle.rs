//! Scheduling cycles for one tree, run back to back until nothing more can be tried.
//!
//! A cycle judges the head of each queue against the same usage, orders the heads, and then acts on
//! them one by one.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use sluice_crds::PreemptionPolicy;

use super::backfill::Backfill;
use super::budget::Spending;
use super::preempt::Rivals;
use super::protection::Passing;
use super::round::Round;
use super::scan::{Attempt, Positions, Scan};
use super::{ScheduleStats, order};
use crate::capacity::{Against, TreePosition, TreeUsage};
use crate::model::{
    Assignment, Demand, Grant, QueueId, QuotaNodeId, TreeId, Usage, Wait, WorkloadId,
};
use crate::queueing::{QueueClass, Queueing, Rank, Victim, View, Worklist};

/// A wake-up starts each queue from its head. After so many a run is not put off again, so that it reaches the tails.
const MAX_RESTARTS: u32 = 3;

/// A head that has found flavors.
pub(super) struct Head {
    pub(super) node: QuotaNodeId,
    pub(super) rank: Rank,
    pub(super) assignment: Assignment,
    queue_class: QueueClass,
    victims: Vec<Victim>,
    /// Absent for a blocked head, which only keeps its claim on quota.
    attempt: Option<(Arc<Demand>, Round)>,
    /// The `Nodes::assignments` at which the head was judged.
    assignments: u64,
}

impl Head {
    fn is_blocked(&self) -> bool {
        !self.assignment.fits() && self.victims.is_empty()
    }

    fn passing(&self) -> Passing<'_> {
        let Self { node, rank, assignment, victims, queue_class: (queue, _), .. } = self;
        Passing { workload: rank.workload, queue: *queue, node: *node, assignment, victims }
    }
}

/// One tree being scheduled.
pub(super) struct TreeRun<'a> {
    pub(super) queueing: &'a mut Queueing,
    stats: &'a mut ScheduleStats,
    pub(super) tree: TreeId,
    pub(super) rounds: HashMap<QueueClass, Round>,
    /// The two ledgers differed at the start of the cycle.
    pub(super) has_holds: bool,
    pub(super) backfill: Backfill,
    pub(super) spending: Spending,
    /// When the holders that may not be preempted yet may be, in order. Worked out on first use.
    pub(super) min_runtime_ends: Option<Vec<Timestamp>>,
}

/// Admits, in every tree in which something has changed, until nothing more fits or it `must_stop`.
pub(crate) fn run_cycles(queueing: &mut Queueing, must_stop: &dyn Fn() -> bool) -> ScheduleStats {
    let mut stats = ScheduleStats::default();
    for tree in queueing.take_trees_to_hold_for() {
        let queues = queueing.capacity().tree(tree).queues().map(|(_, queue)| queue).collect();
        TreeRun::new(queueing, &mut stats, tree).serve_preemptors(&queues);
    }
    while let Some(tree) = queueing.next_runnable_tree() {
        if !TreeRun::new(queueing, &mut stats, tree).run(must_stop) {
            queueing.put_off(tree);
            return ScheduleStats { is_unfinished: true, ..stats };
        }
        let visited = std::mem::take(&mut queueing.worklist(tree).visited);
        visited.into_iter().for_each(|queue| queueing.settle(queue));
    }
    stats
}

impl<'a> TreeRun<'a> {
    fn new(queueing: &'a mut Queueing, stats: &'a mut ScheduleStats, tree: TreeId) -> Self {
        Self {
            queueing,
            stats,
            tree,
            rounds: HashMap::new(),
            has_holds: false,
            backfill: Backfill::default(),
            spending: Spending::default(),
            min_runtime_ends: None,
        }
    }

    /// Returns whether the tree is at rest. A stop loses the rounds under way, so it waits for some progress.
    fn run(&mut self, must_stop: &dyn Fn() -> bool) -> bool {
        let worklist = self.worklist();
        worklist.restarts += u32::from(worklist.is_woken && !worklist.visited.is_empty());
        let (before, may_stop) = (worklist.progress, worklist.restarts < MAX_RESTARTS);
        while self.cycle()
            || self.reconsider(Worklist::take_retry_on_admission)
            || self.reconsider_dormant()
        {
            if may_stop && self.worklist().progress > before && must_stop() {
                return false;
            }
        }
        self.worklist().restarts = 0;
        true
    }

    /// Returns whether there was anything to try.
    fn cycle(&mut self) -> bool {
        while let Some(queues) = self.worklist().take_woken() {
            self.rounds.clear();
            for &queue in &queues {
                self.queueing.pending_queue(queue).wake();
            }
            self.worklist().ready.extend(&queues);
            self.serve_preemptors(&queues);
            (self.backfill, self.spending) = Default::default();
        }
        self.reconsider(Worklist::take_lost_to_head);
        let queues = std::mem::take(&mut self.worklist().ready);
        if queues.is_empty() {
            return false;
        }
        self.has_holds = self.queueing.capacity().has_holds(self.tree);
        self.worklist().visited.extend(&queues);
        self.pass_over_dormant(&queues);
        for &queue in &queues {
            self.queueing.check_limits(queue);
            self.choose_front(queue);
            self.queueing.check_limits(queue);
        }
        let rivals = Rivals::default();
        let mut heads =
            Vec::from_iter(queues.into_iter().filter_map(|id| self.judge_head(id, &rivals)));
        if !heads.is_empty() {
            heads.extend(self.claimants());
        }

        order::by_borrowing(&mut heads, &self.view().catalog.settings.features);
        while let Some(head) = self.take_by_share(&mut heads) {
            self.act(head);
        }
        heads.into_iter().rev().for_each(|head| self.act(head));
        self.queueing.end_claims(self.tree);
        true
    }

    /// Takes the next head under fair sharing, for as long as the order can matter. Each call costs a
    /// look at every head.
    fn take_by_share(&mut self, heads: &mut Vec<Head>) -> Option<Head> {
        if self.view().catalog.settings.fair_sharing.is_none() || heads.len() < 2 {
            return None;
        }
        let mut hopefuls = heads.iter().filter(|head| !head.is_blocked());
        if !hopefuls.any(|head| self.still_fits(head.node, &head.assignment.usage, &head.victims)) {
            return None;
        }
        let (view, mut trial) = self.queueing.trial(self.tree, Against::Planned);
        order::by_share(heads, &mut trial, &view.catalog.settings.features)
            .map(|index| heads.swap_remove(index))
    }

    fn judge_head(&mut self, id: QueueId, rivals: &Rivals) -> Option<Head> {
        let queue = &self.view().queues[id];
        let position = self.queueing.capacity().position(id);
        let node = self.view().catalog.queues[id].active().and(position)?.node;
        let (class, rank) = queue.pending_queue.head()?;
        let (queue_class, rank) = ((id, class), rank.clone());
        let demand = match &self.view().workloads[rank.workload].hold {
            Some(hold) => Err(Wait::Preempting(hold.victims.len())),
            None => queue.pending_queue.class(class).demand.clone(),
        };
        self.queueing.pending_queue(id).reconsider(class);
        self.worklist().ready.insert(id);
        let demand = demand.map_err(|verdict| self.turn_down(queue_class, verdict)).ok()?;

        if let Some(overspend) = self.spending.overspend(self.queueing, id, rank.workload, &demand)
        {
            self.queueing.retry_at(id, overspend.renewal);
            self.turn_down(queue_class, Wait::OverBudget(overspend.into()));
            return None;
        }
        self.stats.judgements += 1;
        let mut round =
            self.rounds.remove(&queue_class).unwrap_or_else(|| Round::new(self.worklist()));
        let Attempt { assignment, causes, next, mut victims, .. } =
            self.judge(id, &rank, &demand, &round.positions, Some(rivals))?;
        round.advance(next, causes);
        let Some(mut assignment) = assignment else {
            self.retry_or_turn_down(queue_class, &demand, round);
            return None;
        };
        if assignment.fits() || !victims.is_empty() {
            let passing = Passing {
                workload: rank.workload,
                queue: id,
                node,
                assignment: &assignment,
                victims: &victims,
            };
            if let Some(other) = self
                .pass(passing, &demand)
                .map_err(|verdict| self.turn_down(queue_class, verdict))
                .ok()?
            {
                (assignment, victims) = (other, Vec::new());
            }
        }
        let (attempt, assignments) = (Some((demand, round)), self.view().nodes.assignments());
        Some(Head { queue_class, node, rank, assignment, victims, attempt, assignments })
    }

    fn judge(
        &mut self,
        queue: QueueId,
        rank: &Rank,
        demand: &Demand,
        from: &Positions,
        rivals: Option<&Rivals>,
    ) -> Option<Attempt> {
        let mut scan = Scan::new(self.queueing, queue, Some(rank), demand, Against::Planned)?;
        scan.search.iter_mut().for_each(|it| it.rivals = rivals);
        let attempt = { scan }.judge(from);
        if attempt.waits_for_nodes {
            self.queueing.wait_for_nodes(queue);
        }
        Some(attempt)
    }

    /// Judges a head again whose places another head of the cycle may have taken. Returns whether it still has any.
    fn keep_places(&mut self, head: &mut Head) -> bool {
        let is_stale = head.assignment.on_nodes.is_some()
            && head.assignments != self.view().nodes.assignments();
        let Some((demand, _)) = head.attempt.as_ref().filter(|_| is_stale) else { return true };
        let attempt = self.judge(head.queue_class.0, &head.rank, demand, &Positions::new(), None);
        let Some(Attempt { assignment: Some(assignment), victims, .. }) =
            attempt.filter(Attempt::is_solved)
        else {
            return false;
        };
        (head.assignment, head.victims) = (assignment, victims);
        true
    }

    fn claimants(&self) -> Vec<Head> {
        let claimant = |(&id, (claiming, assignment)): (&QueueId, &(_, Assignment))| {
            let head = self.view().queues[id].pending_queue.blocked_head();
            let (class, rank) = head.filter(|(class, _)| class == claiming)?;
            let node = self.queueing.capacity().position(id)?.node;
            let (queue_class, rank, assignment) = ((id, class), rank.clone(), assignment.clone());
            Some(Head {
                queue_class,
                node,
                rank,
                assignment,
                victims: Vec::new(),
                attempt: None,
                assignments: 0,
            })
        };
        self.queueing.claims(self.tree).iter().filter_map(claimant).collect()
    }

    fn act(&mut self, mut head: Head) {
        let is_blocked = head.is_blocked();
        let has_room = !is_blocked
            && self.still_fits(head.node, &head.assignment.usage, &head.victims)
            && self.keep_places(&mut head)
            && self.delayed_by(head.passing()).is_none();
        let Head { queue_class, node, rank, assignment, victims, attempt, .. } = head;
        let queue = queue_class.0;
        let guards = self.guards(queue);
        if is_blocked && guards {
            let planned = self.queueing.capacity().usage(self.tree, Against::Planned);
            let usage = claim(planned, node, &assignment);
            self.queueing.claim(TreePosition { tree: self.tree, node }, usage);
        }
        let Some((demand, mut round)) = attempt else { return };
        let passing = Passing {
            workload: rank.workload,
            queue,
            node,
            assignment: &assignment,
            victims: &victims,
        };
        if is_blocked {
            round.claim = guards.then_some(assignment);
        } else if !has_room {
            round.lost_to_other_head = true;
        } else if !victims.is_empty() {
            self.worklist().record_decision();
            self.record_start(passing);
            let grant = Grant { demand, assignment };
            return self.queueing.preempt(rank.workload, queue, grant, &victims);
        } else if !self.fits(Against::Actual, queue, &assignment.usage) {
            round.awaited = Some(Wait::VictimsStopping);
        } else if assignment.must_wait_for_nodes() {
            round.awaited = Some(Wait::NodesClearing);
        } else if self.queueing.pause_if_blocked(self.tree, &rank) {
            return self.turn_down(queue_class, Wait::PodsNotReady);
        } else {
            self.record_start(passing);
            return self.admit(queue, rank.workload, Grant { demand, assignment });
        }
        self.retry_or_turn_down(queue_class, &demand, round);
    }

    /// Whether the queue's blocked head claims quota. One that can take its quota back from anybody has no need to.
    pub(super) fn guards(&self, queue: QueueId) -> bool {
        let spec = self.view().catalog.queues[queue].spec();
        spec.is_some_and(|it| it.preemption.reclaim_within_cohort != PreemptionPolicy::Any)
    }

    /// Keeps what the run has worked out in step with a Workload that is about to start, or to preempt.
    fn record_start(&mut self, passing: Passing<'_>) {
        self.take_in(passing);
        let view = self.queueing.view();
        self.spending.commit(
            view,
            passing.queue,
            &view.workloads[passing.workload],
            &passing.assignment.usage,
        );
        self.min_runtime_ends
            .take_if(|_| view.catalog.queues[passing.queue].min_runtime().is_some());
    }

    /// Whether the heads before this one have left it its room, and its victims.
    fn still_fits(&mut self, node: QuotaNodeId, usage: &Usage, victims: &[Victim]) -> bool {
        let (view, mut trial) = self.queueing.trial(self.tree, Against::Planned);
        for victim in victims {
            let entry = &view.workloads[victim.workload];
            match entry.reservation().filter(|_| entry.promised_to.is_none()) {
                Some(held) => trial.remove(victim.node, &held.usage, ()),
                None => return false,
            }
        }
        trial.fits(node, usage)
    }

    pub(super) fn admit(&mut self, queue: QueueId, workload: WorkloadId, grant: Grant) {
        self.queueing.assume(workload, queue, self.tree, grant);
        self.stats.reservations += 1;
        self.worklist().record_decision();
    }

    /// Returns whether `take` found any class.
    fn reconsider(&mut self, take: fn(&mut Worklist) -> Vec<QueueClass>) -> bool {
        let queue_classes = take(self.worklist());
        for &(queue, class) in &queue_classes {
            self.queueing.pending_queue(queue).reconsider(class);
            self.worklist().ready.insert(queue);
        }
        !queue_classes.is_empty()
    }

    pub(super) fn fits(&self, against: Against, queue: QueueId, usage: &Usage) -> bool {
        self.queueing.capacity().fits(against, queue, usage)
    }

    pub(super) fn view(&self) -> View<'_> {
        self.queueing.view()
    }

    pub(super) fn worklist(&mut self) -> &mut Worklist {
        self.queueing.worklist(self.tree)
    }
}

/// The quota that a head which is entitled to it, but cannot have it yet, keeps from later heads.
fn claim(ledger: &TreeUsage, node: QuotaNodeId, assignment: &Assignment) -> Usage {
    let claimed = assignment.usage.iter().map(|(pair, request)| {
        let quota = ledger.tree().bounds_of(node, pair).declared;
        let beyond_nominal = if assignment.level > 0 { quota.borrowing_limit } else { Some(0) };
        let room =
            beyond_nominal.map_or(request, |extra| quota.nominal + extra - ledger.used(node, pair));
        (pair, room.clamp(0, request))
    });
    claimed.collect()
}
