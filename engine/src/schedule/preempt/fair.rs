//! Preemption that evens out shares.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use sluice_crds::config::PreemptionStrategy;

use super::Reason;
use super::candidates::Candidate;
use super::trial::{Fit, Trial};
use crate::capacity::quota::Share;
use crate::model::ids::QuotaNodeId;

/// The candidates that are left in each queue, next first.
type CandidatesByQueue<'a> = BTreeMap<QuotaNodeId, VecDeque<Candidate<'a>>>;

/// Leaves the victims removed from the trial, and returns whether there is a solution.
pub(super) fn search<'a>(
    trial: &mut Trial<'a>,
    candidates: &[Candidate<'a>],
    strategies: &[PreemptionStrategy],
) -> bool {
    let Some((&first, rest)) = strategies.split_first() else {
        return false;
    };
    let mut pools = CandidatesByQueue::new();
    let (evicted, running): (Vec<&Candidate<'a>>, Vec<_>) =
        candidates.iter().partition(|candidate| candidate.is_evicted);
    for &candidate in evicted.into_iter().chain(running) {
        pools.entry(candidate.node).or_default().push_back(candidate);
    }
    let mut spared = CandidatesByQueue::new();
    let succeeded = first_pass(trial, pools, first, &mut spared)
        || rest.first().is_some_and(|&second| second_pass(trial, spared, second));
    if succeeded {
        trial.minimise(Fit::Borrowing);
    }
    succeeded
}

fn first_pass<'a>(
    trial: &mut Trial<'a>,
    mut pools: CandidatesByQueue<'a>,
    strategy: PreemptionStrategy,
    spared: &mut CandidatesByQueue<'a>,
) -> bool {
    let is_entitled = trial
        .contested
        .iter()
        .all(|&pair| trial.request.get(pair) <= trial.ledger.headroom(trial.node, pair));
    while let Some(queue) = pick(trial, &pools) {
        while let Some(candidate) = pools.get_mut(&queue).and_then(VecDeque::pop_front) {
            let reason = if queue == trial.node {
                Reason::Prioritization
            } else if is_entitled {
                Reason::Reclamation
            } else if is_fair(trial, &candidate, strategy) {
                Reason::FairSharing
            } else {
                spared.entry(queue).or_default().push_back(candidate);
                continue;
            };
            trial.remove(candidate, reason);
            if trial.fits(Fit::Borrowing) {
                return true;
            }
            break;
        }
    }
    false
}

/// Takes at most one more victim from each queue.
fn second_pass<'a>(
    trial: &mut Trial<'a>,
    mut pools: CandidatesByQueue<'a>,
    strategy: PreemptionStrategy,
) -> bool {
    while let Some(queue) = pick(trial, &pools) {
        let next = pools.remove(&queue).and_then(|mut pool| pool.pop_front());
        if let Some(candidate) = next.filter(|candidate| is_fair(trial, candidate, strategy)) {
            trial.remove(candidate, Reason::FairSharing);
            if trial.fits(Fit::Borrowing) {
                return true;
            }
        }
    }
    false
}

/// Compares the two children of the lowest cohort that holds both the preemptor and the candidate.
fn is_fair(trial: &mut Trial<'_>, candidate: &Candidate<'_>, strategy: PreemptionStrategy) -> bool {
    let tree = trial.ledger.tree();
    let ancestor = tree.common_ancestor(trial.node, candidate.node);
    let side =
        |queue| tree.path(queue).take_while(|&node| node != ancestor).last().unwrap_or(queue);
    let (ours, theirs) = (side(trial.node), side(candidate.node));
    let ours = trial.ledger.with(trial.node, trial.request, |ledger| Share::of(ledger, ours));
    match strategy {
        PreemptionStrategy::LessThanInitialShare => ours < Share::of(trial.ledger, theirs),
        PreemptionStrategy::LessThanOrEqualToFinalShare => {
            ours <= trial
                .ledger
                .without(candidate.node, candidate.usage, |ledger| Share::of(ledger, theirs))
        }
    }
}

/// The queue to take from next: from the root down, always the child with the highest share.
fn pick(trial: &mut Trial<'_>, pools: &CandidatesByQueue<'_>) -> Option<QuotaNodeId> {
    let preemptor = trial.node;
    trial.ledger.with(preemptor, trial.request, |ledger| {
        let tree = ledger.tree();
        let may_take_from = |node: QuotaNodeId| {
            tree.path(preemptor).any(|ours| ours == node)
                || tree.pairs().any(|pair| ledger.borrows(node, pair))
        };
        let eligible = pools.iter().filter(|&(&queue, _)| tree.path(queue).all(may_take_from));
        let mut offers: Vec<_> =
            eligible.filter_map(|(&queue, pool)| Some((queue, pool.front()?))).collect();
        let mut cohort = tree.root();
        while offers.len() > 1 {
            let child = |queue| {
                tree.path(queue)
                    .find(|&node| tree.node(node).parent == Some(cohort))
                    .unwrap_or(queue)
            };
            let &(best, _) = offers.iter().max_by_key(|&&(queue, next)| {
                let is_cohort = child(queue) != queue;
                let tie_break =
                    (next.is_evicted, queue != preemptor, Reverse(next.eviction_order()));
                (Share::of(ledger, child(queue)), is_cohort, tie_break)
            })?;
            let chosen = child(best);
            offers.retain(|&(queue, _)| child(queue) == chosen);
            cohort = chosen;
        }
        offers.first().map(|&(queue, _)| queue)
    })
}
