//! Scheduling cycles for one tree, run back to back until nothing more can be tried.
//!
//! A cycle judges the head of each queue against the same usage, orders the heads, and then acts on
//! them one by one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sluice_crds::PreemptionPolicy;

use super::agenda::Contender;
use super::judge::Judgement;
use super::round::Round;
use super::scan::Attempt;
use super::{Agenda, Assignment, order};
use crate::Engine;
use crate::ids::{NodeId, QueueId, TreeId, WorkloadId};
use crate::line::Rank;
use crate::preempt::Victim;
use crate::quota::{Ledger, Usage};
use crate::reservation::Grant;
use crate::trees::Tree;
use crate::wait::Wait;
use crate::workload::Demand;

/// A head that has found flavors.
pub(super) struct Head {
    pub(super) node: NodeId,
    pub(super) rank: Rank,
    pub(super) assignment: Assignment,
    contender: Contender,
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
pub(super) struct Run<'a> {
    pub(super) engine: &'a mut Engine,
    pub(super) tree: TreeId,
    pub(super) rounds: HashMap<Contender, Round>,
    /// The two ledgers differed at the start of the cycle.
    pub(super) has_holds: bool,
    visited: BTreeSet<QueueId>,
}

impl Engine {
    pub(crate) fn run_tree(&mut self, tree: TreeId) {
        let mut run = Run {
            engine: self,
            tree,
            rounds: HashMap::new(),
            has_holds: false,
            visited: BTreeSet::new(),
        };
        while run.cycle() || run.reconsider(Agenda::take_sensitive) {}
        for queue in run.visited {
            self.touched.workloads.extend(self.queues[queue].line.settle());
        }
    }
}

impl Run<'_> {
    /// Returns whether there was anything to try.
    fn cycle(&mut self) -> bool {
        while let Some(queues) = self.agenda().take_woken() {
            self.rounds.clear();
            for &queue in &queues {
                self.engine.queues[queue].line.wake();
            }
            self.agenda().ready.extend(&queues);
            self.serve_preemptors(&queues);
        }
        self.reconsider(Agenda::take_outrun);
        let queues = std::mem::take(&mut self.agenda().ready);
        if queues.is_empty() {
            return false;
        }
        self.has_holds = self.state().holds > 0;
        self.visited.extend(&queues);
        queues.iter().for_each(|&queue| self.engine.screen(queue));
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
            self.state().planned.remove(node, &usage);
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
        order::by_share(heads, &mut self.state().planned).map(|index| heads.swap_remove(index))
    }

    fn judge_head(&mut self, id: QueueId) -> Option<Head> {
        let queue = &self.engine.queues[id];
        let node = queue.active().and(queue.seat)?.node;
        let (class, rank) = queue.line.head()?;
        let (contender, rank) = ((id, class), rank.clone());
        let demand = match &self.engine.workloads[rank.workload].hold {
            Some(hold) => Err(Wait::Preempting(hold.victims.len())),
            None => queue.line.class(class).demand.clone(),
        };
        self.agenda().ready.insert(id);
        let demand = demand.map_err(|verdict| self.turn_down(contender, verdict)).ok()?;

        self.engine.effort.judgements += 1;
        let mut round = self.rounds.remove(&contender).unwrap_or_else(|| Round::new(self.agenda()));
        let Judgement { attempt, victims } =
            self.engine.judge(id, &rank, &demand, &round.positions)?;
        let Attempt { assignment, causes, next } = attempt;
        round.advance(next, causes);
        let Some(assignment) = assignment else {
            self.retry_or_turn_down(contender, &demand, round);
            return None;
        };
        Some(Head { contender, node, rank, assignment, victims, attempt: Some((demand, round)) })
    }

    fn claimants(&self) -> Vec<Head> {
        let claims = &self.engine.trees.all[self.tree].agenda.claims;
        let claimant = |(&id, (claiming, assignment)): (&QueueId, &(_, Assignment))| {
            let queue = &self.engine.queues[id];
            let (class, rank) = queue.line.blocked_head().filter(|(class, _)| class == claiming)?;
            let (node, assignment) = (queue.seat?.node, assignment.clone());
            Some(Head {
                contender: (id, class),
                node,
                rank: rank.clone(),
                assignment,
                victims: Vec::new(),
                attempt: None,
            })
        };
        claims.iter().filter_map(claimant).collect()
    }

    fn act(&mut self, head: Head, claimed: &mut Vec<(NodeId, Usage)>) {
        let is_blocked = head.is_blocked();
        let Head { contender: contender @ (queue, _), node, rank, assignment, victims, attempt } =
            head;
        // A queue that can take its quota back from anybody has no need to guard it.
        let config = self.engine.queues[queue].config.as_ref();
        let guards = config.is_some_and(|config| {
            config.spec.preemption.reclaim_within_cohort != PreemptionPolicy::Any
        });
        if is_blocked && guards {
            let planned = &mut self.state().planned;
            let usage = claim(planned, node, &assignment);
            planned.add(node, &usage);
            claimed.push((node, usage));
        }
        let Some((demand, mut round)) = attempt else {
            return;
        };
        if is_blocked {
            round.claim = guards.then_some(assignment);
        } else if !self.still_fits(node, &assignment.usage, &victims) {
            round.was_outrun = true;
        } else if !victims.is_empty() {
            self.agenda().record_decision();
            return self.engine.preempt(
                rank.workload,
                queue,
                Grant { demand, assignment },
                &victims,
            );
        } else if !self.state().actual.fits(node, &assignment.usage) {
            round.awaits_victims = true;
        } else if self.pause_if_blocked(&rank) {
            return self.turn_down(contender, Wait::PodsNotReady);
        } else {
            return self.admit(queue, rank.workload, Grant { demand, assignment });
        }
        self.retry_or_turn_down(contender, &demand, round);
    }

    /// Whether the heads before this one have left it its room, and its victims.
    fn still_fits(&mut self, node: NodeId, usage: &Usage, victims: &[Victim]) -> bool {
        let Engine { workloads, trees, .. } = &mut *self.engine;
        let unclaimed = victims.iter().map(|victim| {
            let entry = &workloads[victim.workload];
            Some((
                victim.node,
                &entry.place.reservation().filter(|_| entry.promised_to.is_none())?.usage,
            ))
        });
        let Some(leaving) = unclaimed.collect::<Option<Vec<_>>>() else {
            return false;
        };
        let planned = &mut trees.all[self.tree].planned;
        leaving.iter().for_each(|(node, usage)| planned.remove(*node, usage));
        let fits = planned.fits(node, usage);
        leaving.iter().for_each(|(node, usage)| planned.add(*node, usage));
        fits
    }

    pub(super) fn admit(&mut self, queue: QueueId, workload: WorkloadId, grant: Grant) {
        self.engine.assume(workload, queue, grant);
        self.engine.effort.reservations += 1;
        self.engine.readiness.served(self.tree);
        self.agenda().record_decision();
    }

    /// Whether `blockAdmission` forbids a reservation now. If so, the tree is woken when it no longer does.
    pub(super) fn pause_if_blocked(&mut self, head: &Rank) -> bool {
        let blocks = self.engine.settings.pods_ready.is_some_and(|policy| policy.block_admission);
        blocks && self.engine.readiness.pause_if_any_unready(self.tree, head)
    }

    /// Returns whether `take` found any class.
    fn reconsider(&mut self, take: fn(&mut Agenda) -> Vec<Contender>) -> bool {
        let contenders = take(self.agenda());
        for &(queue, class) in &contenders {
            self.engine.queues[queue].line.reconsider(class);
            self.agenda().ready.insert(queue);
        }
        !contenders.is_empty()
    }

    pub(super) fn state(&mut self) -> &mut Tree {
        &mut self.engine.trees.all[self.tree]
    }

    pub(super) fn agenda(&mut self) -> &mut Agenda {
        &mut self.state().agenda
    }
}

/// The quota that a head which is entitled to it, but cannot have it yet, keeps from later heads.
fn claim(ledger: &Ledger, node: NodeId, assignment: &Assignment) -> Usage {
    let claimed = assignment.usage.iter().map(|(pair, request)| {
        let quota = ledger.tree().declared(node, pair);
        let beyond_nominal = if assignment.level > 0 { quota.borrowing_limit } else { Some(0) };
        let room =
            beyond_nominal.map_or(request, |extra| quota.nominal + extra - ledger.used(node, pair));
        (pair, room.clamp(0, request))
    });
    claimed.collect()
}
