//! Preemption by entitlement and priority.

use std::collections::BTreeMap;

use sluice_crds::BorrowWithinCohortPolicy;

use super::candidates::{Candidate, Pool};
use super::victims::Fit;
use super::{Search, Victims};
use crate::model::QuotaNodeId;
use crate::queueing::{Reason, Seniority};

/// On what ground a candidate may be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ground {
    /// The request fits the quota of a part of the tree that the candidate is outside of.
    Entitlement,
    /// Allowed only if the preemptor ends up not borrowing, or `borrowWithinCohort` says so.
    Reclaim,
    OwnQueue,
}

#[derive(Clone, Copy)]
struct Target<'a> {
    candidate: Candidate<'a>,
    ground: Ground,
    /// The lowest node that holds both the candidate and the preemptor.
    ancestor: QuotaNodeId,
}

/// Those that are evicted go first, and the own queue's last.
type Turn<'a> = (bool, bool, bool, &'a Seniority);

/// The candidates that may be evicted, merged into the order of eviction as far as an attempt reads.
struct Targets<'a> {
    merged: Vec<Target<'a>>,
    /// The next of each queue, with those behind it.
    next: BTreeMap<Turn<'a>, (Target<'a>, Pool<'a>)>,
}

impl<'a> Targets<'a> {
    fn add(&mut self, mut pool: Pool<'a>, ground: Ground, ancestor: QuotaNodeId) {
        if let Some(candidate) = pool.next() {
            let (is_entitled, is_own) = (ground == Ground::Entitlement, ground == Ground::OwnQueue);
            let turn = (!candidate.is_evicted, !is_entitled, is_own, candidate.place);
            self.next.insert(turn, (Target { candidate, ground, ancestor }, pool));
        }
    }

    fn get(&mut self, index: usize) -> Option<Target<'a>> {
        if index == self.merged.len() {
            let (_, (target, pool)) = self.next.pop_first()?;
            self.merged.push(target);
            self.add(pool, target.ground, target.ancestor);
        }
        self.merged.get(index).copied()
    }
}

/// Leaves the victims removed from the trial, and returns whether there is a solution.
pub(super) fn search<'a>(
    victims: &mut Victims<'a, '_>,
    pools: Vec<(QuotaNodeId, Pool<'a>)>,
    search: &Search<'_>,
) -> bool {
    let mut targets = targets(victims, pools);
    let may_borrow = search.config.spec.preemption.borrow_within_cohort.policy
        != BorrowWithinCohortPolicy::Never;
    let has = |ground| targets.next.values().any(|(target, _)| target.ground == ground);
    let is_alone = !has(Ground::Entitlement) && !has(Ground::Reclaim);
    let is_full =
        victims.contested.iter().any(|&pair| victims.trial.headroom(victims.node, pair) <= 0);
    let attempts: &[Fit] = if is_alone || (!may_borrow && is_full) {
        &[Fit::Borrowing]
    } else if !may_borrow && !has(Ground::Entitlement) {
        &[Fit::Strict, Fit::Borrowing]
    } else {
        &[Fit::Borrowing, Fit::Strict]
    };
    attempts.iter().any(|&test| attempt(victims, &mut targets, test, search))
}

fn attempt<'a>(
    victims: &mut Victims<'a, '_>,
    targets: &mut Targets<'a>,
    test: Fit,
    search: &Search<'_>,
) -> bool {
    let policy = &search.config.spec.preemption.borrow_within_cohort;
    let outranks = |priority: i32| {
        policy.policy != BorrowWithinCohortPolicy::Never
            && priority < search.rank.priority.0
            && policy.max_priority_threshold.is_none_or(|threshold| priority <= threshold)
    };
    for target in (0..).map_while(|index| targets.get(index)) {
        let reason = match (target.ground, test) {
            (Ground::Reclaim, _) if outranks(target.candidate.seniority.priority) => {
                Reason::InCohortReclaimWhileBorrowing
            }
            (Ground::Reclaim, Fit::Borrowing) => continue,
            (Ground::Entitlement | Ground::Reclaim, _) => Reason::InCohortReclamation,
            (Ground::OwnQueue, _) => Reason::InClusterQueue,
        };
        if is_over_quota(victims, target.candidate.node, target.ancestor)
            && victims.add(target.candidate, reason, test)
        {
            victims.minimise(test);
            return true;
        }
    }
    victims.restore_all();
    false
}

fn targets<'a>(victims: &Victims<'a, '_>, pools: Vec<(QuotaNodeId, Pool<'a>)>) -> Targets<'a> {
    let (tree, entitled_height) = (victims.trial.tree(), entitled_height(victims));
    let mut targets = Targets { merged: Vec::new(), next: BTreeMap::new() };
    for (node, pool) in pools {
        let ancestor = tree.common_ancestor(victims.node, node);
        let ground = if node == victims.node {
            Ground::OwnQueue
        } else if entitled_height.is_some_and(|height| height < tree.height(ancestor)) {
            Ground::Entitlement
        } else {
            Ground::Reclaim
        };
        if is_over_quota(victims, node, ancestor) {
            targets.add(pool, ground, ancestor);
        }
    }
    targets
}

/// The height of the lowest node, from the preemptor's queue upwards, within whose quota the whole request fits.
fn entitled_height(victims: &Victims<'_, '_>) -> Option<u32> {
    let ledger = &victims.trial;
    let mut remaining: Vec<_> = victims.request.iter().collect();
    let entitled = ledger.tree().path(victims.node).find(|&node| {
        let fits = remaining.iter().all(|&(pair, amount)| amount <= ledger.headroom(node, pair));
        for (pair, amount) in &mut remaining {
            *amount = (*amount - ledger.unlent_and_free(node, *pair)).max(0);
        }
        fits
    });
    entitled.map(|node| ledger.tree().height(node))
}

/// Whether every node from `node` up to, but not including, `ancestor` borrows something contested.
fn is_over_quota(victims: &Victims<'_, '_>, node: QuotaNodeId, ancestor: QuotaNodeId) -> bool {
    let mut below = victims.trial.tree().path(node).take_while(|&node| node != ancestor);
    below.all(|node| victims.trial.borrows_any(node, victims.contested))
}
