//! Preemption that evens out shares.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sluice_crds::config::PreemptionStrategy;

use super::Victims;
use super::candidates::{Candidate, Pool};
use super::victims::Fit;
use crate::capacity::Share;
use crate::model::QuotaNodeId;
use crate::queueing::Reason;

/// The next candidate of each queue that has any left.
type Offers<'a> = BTreeMap<QuotaNodeId, Candidate<'a>>;

/// Leaves the victims removed from the trial, and returns whether there is a solution. A preemptor that
/// `is_entitled` need not compare shares.
pub(super) fn search<'a>(
    victims: &mut Victims<'a, '_>,
    pools: Vec<(QuotaNodeId, Pool<'a>)>,
    strategies: &[PreemptionStrategy],
    is_entitled: bool,
) -> bool {
    let Some((&first, rest)) = strategies.split_first() else { return false };
    let mut spared = Offers::new();
    let succeeded =
        first_pass(victims, pools.into_iter().collect(), first, is_entitled, &mut spared)
            || rest.first().is_some_and(|&second| second_pass(victims, spared, second));
    if succeeded {
        victims.minimise(Fit::Borrowing);
    }
    succeeded
}

fn first_pass<'a>(
    victims: &mut Victims<'a, '_>,
    mut pools: BTreeMap<QuotaNodeId, Pool<'a>>,
    strategy: PreemptionStrategy,
    is_entitled: bool,
    spared: &mut Offers<'a>,
) -> bool {
    let mut offers =
        Offers::from_iter(pools.iter_mut().filter_map(|(&queue, it)| Some((queue, it.next()?))));
    while let Some(queue) = pick(victims, &offers) {
        while let Some(candidate) = offers.remove(&queue) {
            offers.extend(pools.get_mut(&queue).and_then(Iterator::next).map(|next| (queue, next)));
            let reason = if queue == victims.node {
                Reason::InClusterQueue
            } else if is_entitled {
                Reason::InCohortReclamation
            } else if is_fair(victims, &candidate, strategy) {
                Reason::InCohortFairSharing
            } else {
                spared.entry(queue).or_insert(candidate);
                continue;
            };
            if victims.add(candidate, reason, Fit::Borrowing) {
                return true;
            }
            break;
        }
    }
    false
}

/// Takes at most one more victim from each queue.
fn second_pass<'a>(
    victims: &mut Victims<'a, '_>,
    mut offers: Offers<'a>,
    strategy: PreemptionStrategy,
) -> bool {
    while let Some(queue) = pick(victims, &offers) {
        let next = offers.remove(&queue);
        if let Some(candidate) = next.filter(|candidate| is_fair(victims, candidate, strategy))
            && victims.add(candidate, Reason::InCohortFairSharing, Fit::Borrowing)
        {
            return true;
        }
    }
    false
}

/// Compares the two children of the lowest cohort that holds both the preemptor and the candidate.
fn is_fair(
    victims: &mut Victims<'_, '_>,
    candidate: &Candidate<'_>,
    strategy: PreemptionStrategy,
) -> bool {
    let tree = victims.trial.tree();
    let ancestor = tree.common_ancestor(victims.node, candidate.node);
    let side =
        |queue| tree.path(queue).take_while(|&node| node != ancestor).last().unwrap_or(queue);
    let (ours, theirs) = (side(victims.node), side(candidate.node));
    let ours =
        victims.trial.supposing(victims.node, victims.request, 1, |ledger| Share::of(ledger, ours));
    match strategy {
        PreemptionStrategy::LessThanInitialShare => ours < Share::of(&victims.trial, theirs),
        PreemptionStrategy::LessThanOrEqualToFinalShare => {
            let Candidate { node, usage, .. } = *candidate;
            ours <= victims.trial.supposing(node, usage, -1, |ledger| Share::of(ledger, theirs))
        }
    }
}

/// The queue to take from next: from the root down, always the child with the highest share.
fn pick(victims: &mut Victims<'_, '_>, offers: &Offers<'_>) -> Option<QuotaNodeId> {
    let preemptor = victims.node;
    victims.trial.supposing(preemptor, victims.request, 1, |ledger| {
        let tree = ledger.tree();
        let may_take_from = |node: QuotaNodeId| {
            tree.is_within(preemptor, node) || tree.pairs().any(|pair| ledger.borrows(node, pair))
        };
        let eligible = offers.iter().filter(|&(&queue, _)| tree.path(queue).all(may_take_from));
        let mut offers: Vec<_> = eligible.map(|(&queue, next)| (queue, next)).collect();
        let mut cohort = tree.root();
        while offers.len() > 1 {
            let is_child = |&node: &QuotaNodeId| tree.node(node).parent == Some(cohort);
            let child = |queue| tree.path(queue).find(is_child).unwrap_or(queue);
            let &(best, _) = offers.iter().max_by_key(|&&(queue, next)| {
                let is_cohort = child(queue) != queue;
                let tie_break = (next.is_evicted, queue != preemptor, Reverse(next.seniority));
                (Share::of(ledger, child(queue)), is_cohort, tie_break)
            })?;
            let chosen = child(best);
            offers.retain(|&(queue, _)| child(queue) == chosen);
            cohort = chosen;
        }
        offers.first().map(|&(queue, _)| queue)
    })
}
