//! How much of what its cohort can lend a node has borrowed.

use super::TreeUsage;
use crate::model::{Amount, QuotaNodeId, ResourceId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Share {
    /// Borrowing with weight 0 outranks every other share. Two such compare unweighted.
    is_unbounded: bool,
    /// The bits of an `f64` in thousandths. It is never negative or NaN, so its bits are in its order.
    bits: u64,
}

impl Share {
    pub(crate) fn of(ledger: &TreeUsage, node: QuotaNodeId) -> Self {
        let tree = ledger.tree();
        let Some(parent) = tree.node(node).parent else { return Self::default() };
        let ratio = |resource: ResourceId| {
            let pairs = || tree.pairs().filter(|pair| pair.resource == resource);
            let borrowed: Amount = pairs().map(|pair| (-ledger.headroom(node, pair)).max(0)).sum();
            let lendable: Amount = pairs().map(|pair| tree.bounds_of(parent, pair).potential).sum();
            if lendable > 0 { borrowed as f64 * 1000.0 / lendable as f64 } else { 0.0 }
        };
        let borrowed = tree.pairs().filter(|&pair| ledger.borrows(node, pair));
        let dominant = borrowed.map(|pair| ratio(pair.resource)).fold(0.0, f64::max);
        match tree.node(node).weight {
            0.0 => Self { is_unbounded: dominant > 0.0, bits: dominant.to_bits() },
            weight => Self { is_unbounded: false, bits: (dominant / weight).to_bits() },
        }
    }

    /// For `status.fairSharing.weightedShare`.
    pub(crate) fn rounded_up(self) -> i64 {
        if self.is_unbounded { i64::MAX } else { f64::from_bits(self.bits).ceil() as i64 }
    }
}
