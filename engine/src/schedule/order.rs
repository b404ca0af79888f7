//! Which of the heads of a cycle goes first.

use std::collections::BTreeMap;

use sluice_crds::config::Features;

use super::cycle::Head;
use crate::capacity::{Share, Trial};

/// Sorts so that the first to go is last: those who borrow least, then by priority and age.
pub(super) fn by_borrowing(heads: &mut [Head], features: &Features) {
    heads.sort_unstable_by(|a, b| {
        (b.assignment.level, seniority(b, features))
            .cmp(&(a.assignment.level, seniority(a, features)))
    });
}

fn seniority<'a>(head: &'a Head, features: &Features) -> impl Ord + Copy + use<'a> {
    let (priority, since, uid) = head.rank.priority_and_age();
    (features.orders_heads_by_priority.then_some(priority), since, uid)
}

/// The index of the winner of a tournament up the tree. Each cohort sends up one head, judged at
/// the child that it came through, as if it were admitted.
pub(super) fn by_share(
    heads: &[Head],
    trial: &mut Trial<'_>,
    features: &Features,
) -> Option<usize> {
    let tree = trial.tree().clone();
    let mut entrants: BTreeMap<_, _> =
        heads.iter().enumerate().map(|(index, head)| (head.node, (None, index))).collect();
    // Children have higher ids than their parents, so all of a cohort's children are compared before it.
    loop {
        let (node, (_, index)) = entrants.pop_last()?;
        let Some(parent) = tree.node(node).parent else { return Some(index) };
        let head @ Head { node: queue, assignment, .. } = &heads[index];
        let sort_key = trial.supposing(*queue, &assignment.usage, 1, |ledger| {
            let mut amounts = assignment.usage.iter();
            let borrows = amounts.any(|(pair, amount)| amount > 0 && ledger.borrows(node, pair));
            (
                borrows && features.serves_non_borrowers_first,
                Share::of(ledger, node),
                seniority(head, features),
            )
        });
        let entrant = (Some(sort_key), index);
        entrants.entry(parent).and_modify(|best| *best = entrant.min(*best)).or_insert(entrant);
    }
}
