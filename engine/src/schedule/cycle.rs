//! Scheduling cycles for one tree, run back to back until nothing more can be tried.
//!
//! A cycle judges the head of each queue against the same usage, orders the heads, and then acts on
//! them one by one.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sluice_crds::{PreemptionPolicy, QueueingStrategy};

use super::Assignment;
use super::agenda::Contender;
use super::scan::{Attempt, Positions, Scan};
use crate::Engine;
use crate::ids::{NodeId, QueueId, TreeId};
use crate::line::Rank;
use crate::placement::Place;
use crate::quota::{Ledger, Usage};
use crate::reservation::{Grant, Reservation, Standing};
use crate::wait::{Cause, Wait};
use crate::workload::Demand;

/// A head that has found flavors.
struct Head {
    contender: Contender,
    node: NodeId,
    rank: Rank,
    assignment: Assignment,
    /// Absent for a blocked head, which only upholds its claim.
    trial: Option<Trial>,
}

struct Trial {
    demand: Arc<Demand>,
    round: Round,
}

/// The attempts that a class makes in successive cycles, each resuming where the last one stopped,
/// until every flavor has been tried.
#[derive(Default)]
struct Round {
    positions: Positions,
    tried: Vec<Positions>,
    causes: Vec<Cause>,
    /// An attempt that would have gone through, but for another head.
    was_outrun: bool,
    claim: Option<Assignment>,
    decisions_at_start: u64,
    progress_at_start: u64,
}

/// One tree being scheduled.
struct Run<'a> {
    engine: &'a mut Engine,
    tree: TreeId,
    rounds: HashMap<Contender, Round>,
    visited: BTreeSet<QueueId>,
}

impl Engine {
    pub(crate) fn run_tree(&mut self, tree: TreeId) {
        let mut run = Run {
            engine: self,
            tree,
            rounds: HashMap::new(),
            visited: BTreeSet::new(),
        };
        while run.cycle() || run.reconsider(super::Agenda::take_sensitive) {}
        for queue in run.visited {
            self.touched
                .workloads
                .extend(self.queues[queue].line.settle());
        }
    }
}

impl Run<'_> {
    /// Returns whether there was anything to try.
    fn cycle(&mut self) -> bool {
        for queue in self.agenda().take_woken() {
            self.engine.queues[queue].line.wake();
            self.agenda().ready.insert(queue);
        }
        self.reconsider(super::Agenda::take_outrun);
        let queues = std::mem::take(&mut self.agenda().ready);
        if queues.is_empty() {
            return false;
        }
        self.visited.extend(&queues);
        let mut heads: Vec<Head> = queues
            .into_iter()
            .filter_map(|queue| self.judge_head(queue))
            .collect();
        if !heads.is_empty() {
            heads.extend(self.claimants());
        }
        heads.sort_by(|a, b| (a.assignment.level, &a.rank).cmp(&(b.assignment.level, &b.rank)));

        let mut claimed = Vec::new();
        for head in heads {
            self.act(head, &mut claimed);
        }
        for (node, usage) in claimed {
            self.ledger().remove(node, &usage);
        }
        true
    }

    fn judge_head(&mut self, id: QueueId) -> Option<Head> {
        let engine = &mut *self.engine;
        let queue = &engine.queues[id];
        let (config, node) = (queue.active()?, queue.seat?.node);
        let (class, rank) = queue.line.head()?;
        let (contender, rank) = ((id, class), rank.clone());
        let tree = &mut engine.trees.all[self.tree];
        tree.agenda.ready.insert(id);
        let demand = match queue.line.class(class).demand.clone() {
            Ok(demand) => demand,
            Err(wait) => {
                tree.agenda.progress += 1;
                self.turn_down(contender, wait);
                return None;
            }
        };
        let mut round = self.rounds.remove(&contender).unwrap_or_else(|| Round {
            decisions_at_start: tree.agenda.decisions,
            progress_at_start: tree.agenda.progress,
            ..Round::default()
        });
        let mut scan = Scan {
            queue: config,
            node,
            flavors: &engine.catalog.flavors,
            pods: engine
                .names
                .resources
                .find("pods")
                .filter(|&pods| config.covers(pods)),
            demand: &demand,
            ledger: &mut tree.ledger,
        };
        let Attempt {
            assignment,
            causes,
            next,
        } = scan.run(&round.positions);
        round.advance(next, causes);
        let trial = Trial { demand, round };
        let Some(assignment) = assignment else {
            self.retry_or_turn_down(contender, trial);
            return None;
        };
        Some(Head {
            contender,
            node,
            rank,
            assignment,
            trial: Some(trial),
        })
    }

    fn claimants(&self) -> Vec<Head> {
        let claims = &self.engine.trees.all[self.tree].agenda.claims;
        let claimant = |(&id, (claiming, assignment)): (&QueueId, &(_, Assignment))| {
            let queue = &self.engine.queues[id];
            let (class, rank) = queue
                .line
                .blocked_head()
                .filter(|(class, _)| class == claiming)?;
            let (node, assignment) = (queue.seat?.node, assignment.clone());
            Some(Head {
                contender: (id, class),
                node,
                rank: rank.clone(),
                assignment,
                trial: None,
            })
        };
        claims.iter().filter_map(claimant).collect()
    }

    fn act(&mut self, head: Head, claimed: &mut Vec<(NodeId, Usage)>) {
        let Head {
            contender,
            node,
            rank,
            assignment,
            trial,
        } = head;
        let config = self.engine.queues[contender.0].config.as_ref();
        // A queue that can take its quota back from anybody has no need to guard it.
        let guards = config.is_some_and(|config| {
            config.spec.preemption.reclaim_within_cohort != PreemptionPolicy::Any
        });
        if !assignment.fits() && guards {
            let usage = claim(self.ledger(), node, &assignment);
            self.ledger().add(node, &usage);
            claimed.push((node, usage));
        }
        let Some(mut trial) = trial else { return };
        if !assignment.fits() {
            trial.round.claim = guards.then_some(assignment);
        } else if self.ledger().fits(node, &assignment.usage) {
            return self.admit(
                contender.0,
                &rank,
                Grant {
                    demand: trial.demand,
                    assignment,
                },
            );
        } else {
            trial.round.was_outrun = true;
        }
        self.retry_or_turn_down(contender, trial);
    }

    fn admit(&mut self, queue: QueueId, rank: &Rank, grant: Grant) {
        let usage = grant.assignment.usage.clone();
        let reservation = Reservation {
            queue,
            usage,
            admitted: false,
            standing: Standing::Assumed(Box::new(grant)),
        };
        self.engine
            .move_to(rank.workload, Place::Reserved(reservation));
        self.engine.touched.decided.push_back(rank.workload);
        self.agenda().record_decision();
    }

    fn retry_or_turn_down(&mut self, contender: Contender, Trial { demand, round }: Trial) {
        if !round.tried.contains(&round.positions) {
            self.rounds.insert(contender, round);
            return;
        }
        let is_strict = self.is_strict(contender.0);
        let agenda = self.agenda();
        if round.was_outrun {
            agenda.outrun.insert(contender, round.progress_at_start);
            return self.turn_down(contender, Wait::QuotaClaimed);
        }
        agenda.progress += 1;
        // Pod sets choose greedily, so less room for one can leave more for the next.
        if demand.groups.len() > 1 {
            agenda
                .sensitive
                .insert((round.decisions_at_start, contender));
        }
        self.turn_down(contender, Wait::Unassignable(round.causes));
        if let Some(assignment) = round.claim.filter(|_| is_strict) {
            self.agenda()
                .claims
                .insert(contender.0, (contender.1, assignment));
        }
    }

    fn turn_down(&mut self, (queue, class): Contender, verdict: Wait) {
        let is_strict = self.is_strict(queue);
        self.agenda().resting.insert(queue);
        self.agenda().claims.remove(&queue);
        let line = &mut self.engine.queues[queue].line;
        let is_news = if is_strict {
            line.block(class, verdict)
        } else {
            line.park(class, verdict)
        };
        if is_news {
            self.engine
                .touched
                .workloads
                .extend(line.class(class).members());
        }
    }

    /// Returns whether `take` found any class.
    fn reconsider(&mut self, take: fn(&mut super::Agenda) -> Vec<Contender>) -> bool {
        let contenders = take(self.agenda());
        for &(queue, class) in &contenders {
            self.engine.queues[queue].line.reconsider(class);
            self.agenda().ready.insert(queue);
        }
        !contenders.is_empty()
    }

    fn is_strict(&self, queue: QueueId) -> bool {
        let config = self.engine.queues[queue].config.as_ref();
        config.is_some_and(|config| config.spec.queueing_strategy == QueueingStrategy::StrictFIFO)
    }

    fn agenda(&mut self) -> &mut super::Agenda {
        &mut self.engine.trees.all[self.tree].agenda
    }

    fn ledger(&mut self) -> &mut Ledger {
        &mut self.engine.trees.all[self.tree].ledger
    }
}

impl Round {
    fn advance(&mut self, next: Positions, causes: Vec<Cause>) {
        self.tried
            .push(std::mem::replace(&mut self.positions, next));
        for cause in causes {
            if !self.causes.iter().any(|known| known.same_cause(&cause)) {
                self.causes.push(cause);
            }
        }
    }
}

/// The quota that a head which is entitled to it, but cannot have it yet, keeps from later heads.
fn claim(ledger: &Ledger, node: NodeId, assignment: &Assignment) -> Usage {
    let claimed = assignment.usage.iter().map(|(pair, request)| {
        let quota = ledger.tree().declared(node, pair);
        let beyond_nominal = if assignment.level > 0 {
            quota.borrowing_limit
        } else {
            Some(0)
        };
        let room = beyond_nominal.map_or(request, |extra| {
            quota.nominal + extra - ledger.used(node, pair)
        });
        (pair, room.clamp(0, request))
    });
    claimed.collect()
}
