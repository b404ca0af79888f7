//! Preemption by entitlement and priority.

use sluice_crds::BorrowWithinCohortPolicy;

use super::candidates::Candidate;
use super::victims::Fit;
use super::{Search, Victims};
use crate::model::QuotaNodeId;
use crate::queueing::Reason;

/// On what ground a candidate may be evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ground {
    /// The request fits the quota of a part of the tree that the candidate is outside of.
    Entitlement,
    /// `borrowWithinCohort` allows it, even if the preemptor then borrows.
    Priority,
    /// Allowed only if the preemptor ends up not borrowing.
    Reclaim,
    OwnQueue,
}

struct Target<'a> {
    candidate: Candidate<'a>,
    ground: Ground,
    /// The lowest node that holds both the candidate and the preemptor.
    ancestor: QuotaNodeId,
}

/// Leaves the victims removed from the trial, and returns whether there is a solution.
pub(super) fn search<'a>(
    victims: &mut Victims<'a, '_>,
    candidates: &[Candidate<'a>],
    search: &Search<'_>,
) -> bool {
    let targets = targets(victims, candidates, search);
    let may_borrow = search.config.spec.preemption.borrow_within_cohort.policy
        != BorrowWithinCohortPolicy::Never;
    let has = |ground| targets.iter().any(|target| target.ground == ground);
    let is_alone = targets.iter().all(|target| target.ground == Ground::OwnQueue);
    let is_full =
        victims.contested.iter().any(|&pair| victims.trial.headroom(victims.node, pair) <= 0);
    let attempts: &[Fit] = if is_alone || (!may_borrow && is_full) {
        &[Fit::Borrowing]
    } else if !may_borrow && !has(Ground::Entitlement) {
        &[Fit::Strict, Fit::Borrowing]
    } else {
        &[Fit::Borrowing, Fit::Strict]
    };
    attempts.iter().any(|&test| attempt(victims, &targets, test))
}

fn attempt<'a>(victims: &mut Victims<'a, '_>, targets: &[Target<'a>], test: Fit) -> bool {
    for target in targets {
        let reason = match (target.ground, test) {
            (Ground::Reclaim, Fit::Borrowing) => continue,
            (Ground::Entitlement | Ground::Reclaim, _) => Reason::InCohortReclamation,
            (Ground::Priority, _) => Reason::InCohortReclaimWhileBorrowing,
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

/// The candidates that may be evicted, in the order of eviction.
fn targets<'a>(
    victims: &Victims<'a, '_>,
    candidates: &[Candidate<'a>],
    search: &Search<'_>,
) -> Vec<Target<'a>> {
    let tree = victims.trial.tree();
    let entitled_height = entitled_height(victims);
    let policy = &search.config.spec.preemption.borrow_within_cohort;
    let outranks = |priority: i32| {
        policy.policy != BorrowWithinCohortPolicy::Never
            && priority < search.rank.priority.0
            && policy.max_priority_threshold.is_none_or(|threshold| priority <= threshold)
    };
    let target = |&candidate: &Candidate<'a>| {
        let ancestor = tree.common_ancestor(victims.node, candidate.node);
        let ground = if candidate.node == victims.node {
            Ground::OwnQueue
        } else if entitled_height.is_some_and(|height| height < tree.height(ancestor)) {
            Ground::Entitlement
        } else if outranks(candidate.priority) {
            Ground::Priority
        } else {
            Ground::Reclaim
        };
        let target = Target { candidate, ground, ancestor };
        is_over_quota(victims, candidate.node, ancestor).then_some(target)
    };
    let mut targets: Vec<_> = candidates.iter().filter_map(target).collect();
    targets.sort_by_key(|Target { candidate, ground, .. }| {
        (!candidate.is_evicted, *ground != Ground::Entitlement, *ground == Ground::OwnQueue)
    });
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
