//! Scheduling cycles for one tree, run back to back until nothing more can be tried.
//!
//! A cycle judges the head of each queue against the same usage, orders the heads, and then acts on
//! them one by one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sluice_crds::PreemptionPolicy;

use super::judge::Judgement;
use super::round::Round;
use super::scan::Attempt;
use super::worklist::QueueClass;
use super::{Assignment, Worklist, order};
use crate::Engine;
use crate::capacity::quota::{Against, Ledger, Usage};
use crate::capacity::reservation::Grant;
use crate::catalog::trees::Tree;
use crate::model::ids::{QueueId, QuotaNodeId, TreeId, WorkloadId};
use crate::model::wait::Wait;
use crate::model::workload::Demand;
use crate::queueing::pending_queue::Rank;
use crate::schedule::preempt::Victim;

/// A head that has found flavors.
pub(super) struct Head {
    pub(super) node: QuotaNodeId,
    pub(super) rank: Rank,
    pub(super) assignment: Assignment,
    queue_class: QueueClass,
    victims: Vec<Victim>,
    /// Absent for a blocked head, which only keeps its claim on quota.
    attempt: Option<(Arc<Demand>, Round)>,
}

impl Head {
    fn is_blocked(&self) -> bool {
        !self.assignment.fits() && self.victims.is_empty()
    }
}

/// One tree being scheduled.
pub(super) struct TreeRun<'a> {
    pub(super) engine: &'a mut Engine,
    pub(super) tree: TreeId,
    pub(super) rounds: HashMap<QueueClass, Round>,
    /// The two ledgers differed at the start of the cycle.
    pub(super) has_holds: bool,
    visited: BTreeSet<QueueId>,
}

impl Engine {
    pub(crate) fn run_tree(&mut self, tree: TreeId) {
        let mut run = TreeRun {
            engine: self,
            tree,
            rounds: HashMap::new(),
            has_holds: false,
            visited: BTreeSet::new(),
        };
        while run.cycle() || run.reconsider(Worklist::take_retry_on_admission) {}
        for queue in run.visited {
            self.touched.workloads.extend(self.queues[queue].pending_queue.settle());
        }
    }
}

impl TreeRun<'_> {
    /// Returns whether there was anything to try.
    fn cycle(&mut self) -> bool {
        while let Some(queues) = self.worklist().take_woken() {
            self.rounds.clear();
            for &queue in &queues {
                self.engine.queues[queue].pending_queue.wake();
            }
            self.worklist().ready.extend(&queues);
            self.serve_preemptors(&queues);
        }
        self.reconsider(Worklist::take_lost_to_head);
        let queues = std::mem::take(&mut self.worklist().ready);
        if queues.is_empty() {
            return false;
        }
        self.has_holds = self.state().capacity.has_holds();
        self.visited.extend(&queues);
        queues.iter().for_each(|&queue| self.engine.check_limits(queue));
        let mut heads: Vec<Head> =
            queues.into_iter().filter_map(|queue| self.judge_head(queue)).collect();
        if !heads.is_empty() {
            heads.extend(self.claimants());
        }

        order::by_borrowing(&mut heads);
        let mut claimed = Vec::new();
        while let Some(head) = self.take_by_share(&mut heads) {
            self.act(head, &mut claimed);
        }
        while let Some(head) = heads.pop() {
            self.act(head, &mut claimed);
        }
        for (node, usage) in claimed {
            self.state().capacity.claim(node, &usage, -1);
        }
        true
    }

    /// Takes the next head under fair sharing, for as long as the order can matter. Each call costs a
    /// look at every head.
    fn take_by_share(&mut self, heads: &mut Vec<Head>) -> Option<Head> {
        if self.engine.settings.fair_sharing.is_none() || heads.len() < 2 {
            return None;
        }
        let mut hopefuls = heads.iter().filter(|head| !head.is_blocked());
        if !hopefuls.any(|head| self.still_fits(head.node, &head.assignment.usage, &head.victims)) {
            return None;
        }
        order::by_share(heads, self.state().capacity.trial(Against::Planned))
            .map(|index| heads.swap_remove(index))
    }

    fn judge_head(&mut self, id: QueueId) -> Option<Head> {
        let queue = &self.engine.queues[id];
        let node = queue.active().and(queue.tree_position)?.node;
        let (class, rank) = queue.pending_queue.head()?;
        let (queue_class, rank) = ((id, class), rank.clone());
        let demand = match &self.engine.workloads[rank.workload].hold {
            Some(hold) => Err(Wait::Preempting(hold.victims.len())),
            None => queue.pending_queue.class(class).demand.clone(),
        };
        self.worklist().ready.insert(id);
        let demand = demand.map_err(|verdict| self.turn_down(queue_class, verdict)).ok()?;

        self.engine.stats.judgements += 1;
        let mut round =
            self.rounds.remove(&queue_class).unwrap_or_else(|| Round::new(self.worklist()));
        let Judgement { attempt, victims } =
            self.engine.judge(id, &rank, &demand, &round.positions)?;
        let Attempt { assignment, causes, next } = attempt;
        round.advance(next, causes);
        let Some(assignment) = assignment else {
            self.retry_or_turn_down(queue_class, &demand, round);
            return None;
        };
        Some(Head { queue_class, node, rank, assignment, victims, attempt: Some((demand, round)) })
    }

    fn claimants(&self) -> Vec<Head> {
        let claims = &self.engine.trees.all[self.tree].worklist.claims;
        let claimant = |(&id, (claiming, assignment)): (&QueueId, &(_, Assignment))| {
            let queue = &self.engine.queues[id];
            let (class, rank) =
                queue.pending_queue.blocked_head().filter(|(class, _)| class == claiming)?;
            let (node, assignment) = (queue.tree_position?.node, assignment.clone());
            Some(Head {
                queue_class: (id, class),
                node,
                rank: rank.clone(),
                assignment,
                victims: Vec::new(),
                attempt: None,
            })
        };
        claims.iter().filter_map(claimant).collect()
    }

    fn act(&mut self, head: Head, claimed: &mut Vec<(QuotaNodeId, Usage)>) {
        let is_blocked = head.is_blocked();
        let Head {
            queue_class: queue_class @ (queue, _),
            node,
            rank,
            assignment,
            victims,
            attempt,
        } = head;
        // A queue that can take its quota back from anybody has no need to guard it.
        let config = self.engine.queues[queue].config.as_ref();
        let guards = config.is_some_and(|config| {
            config.spec.preemption.reclaim_within_cohort != PreemptionPolicy::Any
        });
        if is_blocked && guards {
            let capacity = &mut self.state().capacity;
            let usage = claim(capacity.ledger(Against::Planned), node, &assignment);
            capacity.claim(node, &usage, 1);
            claimed.push((node, usage));
        }
        let Some((demand, mut round)) = attempt else {
            return;
        };
        if is_blocked {
            round.claim = guards.then_some(assignment);
        } else if !self.still_fits(node, &assignment.usage, &victims) {
            round.lost_to_other_head = true;
        } else if !victims.is_empty() {
            self.worklist().record_decision();
            return self.engine.preempt(
                rank.workload,
                queue,
                Grant { demand, assignment },
                &victims,
            );
        } else if !self.state().capacity.fits(Against::Actual, node, &assignment.usage) {
            round.awaits_victims = true;
        } else if self.pause_if_blocked(&rank) {
            return self.turn_down(queue_class, Wait::PodsNotReady);
        } else {
            return self.admit(queue, rank.workload, Grant { demand, assignment });
        }
        self.retry_or_turn_down(queue_class, &demand, round);
    }

    /// Whether the heads before this one have left it its room, and its victims.
    fn still_fits(&mut self, node: QuotaNodeId, usage: &Usage, victims: &[Victim]) -> bool {
        let Engine { workloads, trees, .. } = &mut *self.engine;
        let unclaimed = victims.iter().map(|victim| {
            let entry = &workloads[victim.workload];
            Some((
                victim.node,
                &entry.queue_state.reservation().filter(|_| entry.promised_to.is_none())?.usage,
            ))
        });
        let Some(leaving) = unclaimed.collect::<Option<Vec<_>>>() else {
            return false;
        };
        trees.all[self.tree].capacity.fits_without(node, usage, &leaving)
    }

    pub(super) fn admit(&mut self, queue: QueueId, workload: WorkloadId, grant: Grant) {
        self.engine.assume(workload, queue, grant);
        self.engine.stats.reservations += 1;
        self.engine.readiness.served(self.tree);
        self.worklist().record_decision();
    }

    /// Whether `blockAdmission` forbids a reservation now. If so, the tree is woken when it no longer does.
    pub(super) fn pause_if_blocked(&mut self, head: &Rank) -> bool {
        let blocks = self.engine.settings.pods_ready.is_some_and(|policy| policy.block_admission);
        blocks && self.engine.readiness.pause_if_any_unready(self.tree, head)
    }

    /// Returns whether `take` found any class.
    fn reconsider(&mut self, take: fn(&mut Worklist) -> Vec<QueueClass>) -> bool {
        let queue_classes = take(self.worklist());
        for &(queue, class) in &queue_classes {
            self.engine.queues[queue].pending_queue.reconsider(class);
            self.worklist().ready.insert(queue);
        }
        !queue_classes.is_empty()
    }

    pub(super) fn state(&mut self) -> &mut Tree {
        &mut self.engine.trees.all[self.tree]
    }

    pub(super) fn worklist(&mut self) -> &mut Worklist {
        &mut self.state().worklist
    }
}

/// The quota that a head which is entitled to it, but cannot have it yet, keeps from later heads.
fn claim(ledger: &Ledger, node: QuotaNodeId, assignment: &Assignment) -> Usage {
    let claimed = assignment.usage.iter().map(|(pair, request)| {
        let quota = ledger.tree().declared(node, pair);
        let beyond_nominal = if assignment.level > 0 { quota.borrowing_limit } else { Some(0) };
        let room =
            beyond_nominal.map_or(request, |extra| quota.nominal + extra - ledger.used(node, pair));
        (pair, room.clamp(0, request))
    });
    claimed.collect()
}
