//! The changing part of a cohort tree: what each node uses.

use std::sync::Arc;

use super::QuotaTree;
use crate::model::{Amount, FlavorResource, QuotaNodeId, Usage};

/// The only way to change a [`TreeUsage`]. Every change can be undone exactly, so a trial needs no copy.
#[derive(Clone, Debug)]
pub(super) struct Ledger(TreeUsage);

/// What each node of a tree uses, read-only.
#[derive(Clone, Debug)]
pub(crate) struct TreeUsage {
    tree: Arc<QuotaTree>,
    used: Vec<Amount>,
}

/// How far up the tree an amount has to reach for its quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BorrowingLevel {
    /// 0 within the queue's own quota, else the height of the cohort that has enough.
    pub(crate) level: u32,
    pub(crate) below_root: bool,
}

impl Ledger {
    pub(super) fn new(tree: Arc<QuotaTree>) -> Self {
        Self(TreeUsage { used: vec![0; tree.bounds.len()], tree })
    }

    pub(super) fn usage(&self) -> &TreeUsage {
        &self.0
    }

    /// Adds `usage` (`sign` 1), or takes it out (`sign` -1).
    pub(super) fn apply(&mut self, queue: QuotaNodeId, usage: &Usage, sign: i32) {
        let TreeUsage { tree, used } = &mut self.0;
        for (pair, amount) in usage.iter() {
            let Some(column) = tree.column(pair) else { continue };
            let mut delta = amount * Amount::from(sign);
            for cell in tree.path(queue).map(|node| tree.cell(node, column)) {
                // A parent sees only the usage beyond what its child keeps back.
                let lent = |used: Amount| (used - tree.bounds[cell].kept).max(0);
                used[cell] += delta;
                delta = lent(used[cell]) - lent(used[cell] - delta);
            }
        }
    }
}

impl TreeUsage {
    /// The same tree with nothing in use.
    pub(crate) fn cleared(&self) -> Self {
        Self { tree: self.tree.clone(), used: vec![0; self.used.len()] }
    }

    pub(crate) fn tree(&self) -> &Arc<QuotaTree> {
        &self.tree
    }

    pub(crate) fn borrows(&self, node: QuotaNodeId, pair: FlavorResource) -> bool {
        self.headroom(node, pair) < 0
    }

    pub(crate) fn borrows_any(&self, node: QuotaNodeId, pairs: &[FlavorResource]) -> bool {
        pairs.iter().any(|&pair| self.borrows(node, pair))
    }

    pub(crate) fn fits(&self, queue: QuotaNodeId, usage: &Usage) -> bool {
        usage.iter().all(|(pair, amount)| amount <= self.available(queue, pair))
    }

    pub(crate) fn used(&self, node: QuotaNodeId, pair: FlavorResource) -> Amount {
        self.tree.cell_of(node, pair).map_or(0, |cell| self.used[cell])
    }

    pub(crate) fn available(&self, queue: QuotaNodeId, pair: FlavorResource) -> Amount {
        self.bottleneck(queue, pair).1.max(0)
    }

    /// The node whose quota or borrowing limit leaves the queue the least, and what it leaves.
    pub(crate) fn bottleneck(
        &self,
        queue: QuotaNodeId,
        pair: FlavorResource,
    ) -> (QuotaNodeId, Amount) {
        let Some(column) = self.tree.column(pair) else { return (queue, 0) };
        // Each ancestor caps what may come from above it. `below` is the unlent quota passed so far.
        let (mut below, mut tightest) = (0, (queue, Amount::MAX));
        for node in self.tree.path(queue) {
            let cell = self.tree.cell(node, column);
            let (bounds, used) = (&self.tree.bounds[cell], self.used[cell]);
            let is_root = self.tree.node(node).parent.is_none();
            let from_above = if is_root { Some(0) } else { bounds.declared.borrowing_limit };
            let left = from_above.map(|limit| below + bounds.subtree + limit - used);
            if let Some(left) = left.filter(|&left| left < tightest.1) {
                tightest = (node, left);
            }
            below += (bounds.kept - used).max(0);
        }
        tightest
    }

    pub(crate) fn borrowing_level(
        &self,
        queue: QuotaNodeId,
        pair: FlavorResource,
        mut amount: Amount,
    ) -> BorrowingLevel {
        let mut level = 0;
        for node in self.tree.path(queue) {
            level = self.tree.height(node);
            if amount <= self.headroom(node, pair) {
                return BorrowingLevel { level, below_root: self.tree.node(node).parent.is_some() };
            }
            amount -= self.unlent_and_free(node, pair);
        }
        BorrowingLevel { level, below_root: false }
    }

    /// The quota of the node's subtree less its usage: negative while it borrows.
    pub(crate) fn headroom(&self, node: QuotaNodeId, pair: FlavorResource) -> Amount {
        let cell = self.tree.cell_of(node, pair);
        cell.map_or(0, |cell| self.tree.bounds[cell].subtree - self.used[cell])
    }

    pub(crate) fn unlent_and_free(&self, node: QuotaNodeId, pair: FlavorResource) -> Amount {
        let cell = self.tree.cell_of(node, pair);
        cell.map_or(0, |cell| (self.tree.bounds[cell].kept - self.used[cell]).max(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Quota, QuotaNode};
    use crate::model::{FlavorId, Id, ResourceId};

    fn cpu() -> FlavorResource {
        FlavorResource { flavor: FlavorId::from_index(0), resource: ResourceId::from_index(0) }
    }

    /// `root` holds `org` and C; `org` holds A and B.
    fn example() -> (TreeUsage, [QuotaNodeId; 5]) {
        let rows = [
            (None, 0, None, None, 0),
            (Some(0), 2, Some(1), None, 0),
            (Some(1), 10, None, Some(4), 3),
            (Some(1), 6, Some(5), None, 9),
            (Some(0), 8, None, None, 2),
        ];
        let nodes = rows.map(|(parent, nominal, borrowing_limit, lending_limit, _)| QuotaNode {
            name: "".into(),
            parent: parent.map(QuotaNodeId::from_index),

            queue: None,
            quotas: vec![(cpu(), Quota { nominal, borrowing_limit, lending_limit })],
            weight: 1.0,
        });
        let mut ledger = Ledger::new(QuotaTree::new(nodes.into()).into());
        let ids = [0, 1, 2, 3, 4].map(QuotaNodeId::from_index);
        for (id, row) in ids.iter().zip(rows) {
            ledger.apply(*id, &Usage::from_iter([(cpu(), row.4)]), 1);
        }
        (ledger.0, ids)
    }

    #[test]
    fn limits_at_every_level_bound_what_is_available() {
        let (ledger, ids) = example();
        assert_eq!(ids.map(|id| ledger.used(id, cpu())), [11, 9, 3, 9, 2]);
        assert_eq!(ids.map(|id| ledger.available(id, cpu())), [9, 4, 7, 2, 9]);
        assert_eq!(
            ids.map(|id| ledger.tree().bounds_of(id, cpu()).potential),
            [20, 13, 19, 11, 20]
        );
    }

    #[test]
    fn the_borrowing_level_is_the_height_of_the_first_cohort_with_enough() {
        let (ledger, [_, _, a, b, c]) = example();
        assert_eq!(
            ledger.borrowing_level(a, cpu(), 7),
            BorrowingLevel { level: 0, below_root: true }
        );
        assert_eq!(
            ledger.borrowing_level(b, cpu(), 2),
            BorrowingLevel { level: 1, below_root: true }
        );
        assert_eq!(
            ledger.borrowing_level(c, cpu(), 7),
            BorrowingLevel { level: 2, below_root: false }
        );
    }
}
