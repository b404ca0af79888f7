//! How much of what its cohort can lend a node has borrowed.

use std::cmp::Ordering;

use super::TreeUsage;
use crate::model::{Amount, QuotaNodeId, ResourceId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Share {
    /// Borrowing with weight 0 outranks every other share. Two such compare unweighted.
    is_unbounded: bool,
    /// In thousandths. Never NaN.
    value: f64,
}

impl Share {
    pub(crate) fn of(ledger: &TreeUsage, node: QuotaNodeId) -> Self {
        let tree = ledger.tree();
        let Some(parent) = tree.node(node).parent else {
            return Self::default();
        };
        let ratio = |resource: ResourceId| {
            let pairs = || tree.pairs().filter(|pair| pair.resource == resource);
            let borrowed: Amount = pairs().map(|pair| (-ledger.headroom(node, pair)).max(0)).sum();
            let lendable: Amount = pairs().map(|pair| tree.potential(parent, pair)).sum();
            if lendable > 0 { borrowed as f64 * 1000.0 / lendable as f64 } else { 0.0 }
        };
        let borrowed = tree.pairs().filter(|&pair| ledger.borrows(node, pair));
        let dominant = borrowed.map(|pair| ratio(pair.resource)).fold(0.0, f64::max);
        match tree.node(node).weight {
            0.0 => Self { is_unbounded: dominant > 0.0, value: dominant },
            weight => Self { is_unbounded: false, value: dominant / weight },
        }
    }

    /// For `status.fairSharing.weightedShare`.
    pub(crate) fn rounded_up(self) -> i64 {
        if self.is_unbounded { i64::MAX } else { self.value.ceil() as i64 }
    }
}

impl Eq for Share {}

impl Ord for Share {
    fn cmp(&self, other: &Self) -> Ordering {
        self.is_unbounded.cmp(&other.is_unbounded).then(self.value.total_cmp(&other.value))
    }
}

impl PartialOrd for Share {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
