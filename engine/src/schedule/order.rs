//! Which of the heads of a cycle goes first.

use std::collections::BTreeMap;

use super::cycle::Head;
use crate::capacity::{Share, Trial};

/// Sorts so that the first to go is last: those who borrow least, then by priority and age.
pub(super) fn by_borrowing(heads: &mut [Head]) {
    heads.sort_unstable_by(|a, b| {
        (b.assignment.level, b.rank.priority_and_age())
            .cmp(&(a.assignment.level, a.rank.priority_and_age()))
    });
}

/// The index of the winner of a tournament up the tree. Each cohort sends up one head, judged at
/// the child that it came through, as if it were admitted.
pub(super) fn by_share(heads: &[Head], trial: &mut Trial<'_>) -> Option<usize> {
    let tree = trial.tree().clone();
    let mut entrants: BTreeMap<_, _> =
        heads.iter().enumerate().map(|(index, head)| (head.node, (None, index))).collect();
    // Children have higher ids than their parents, so all of a cohort's children are compared before it.
    loop {
        let (node, (_, index)) = entrants.pop_last()?;
        let Some(parent) = tree.node(node).parent else { return Some(index) };
        let Head { node: queue, assignment, rank, .. } = &heads[index];
        let sort_key = trial.supposing(*queue, &assignment.usage, 1, |ledger| {
            let mut amounts = assignment.usage.iter();
            let borrows = amounts.any(|(pair, amount)| amount > 0 && ledger.borrows(node, pair));
            (borrows, Share::of(ledger, node), rank.priority_and_age())
        });
        let entrant = (Some(sort_key), index);
        entrants.entry(parent).and_modify(|best| *best = entrant.min(*best)).or_insert(entrant);
    }
}
