//! `blockAdmission`: nothing is reserved while the pods of any reserved Workload are not ready.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::{Queueing, Rank};
use crate::model::TreeId;

#[derive(Debug, Default)]
pub(crate) struct Readiness {
    /// Reserved Workloads without `PodsReady`.
    pub(crate) unready: i32,
    /// The paused trees, with the first Workload that each was kept from admitting.
    paused: BTreeMap<TreeId, Rank>,
    /// The trees that have had their turn in this round.
    served: BTreeSet<TreeId>,
}

impl Readiness {
    pub(crate) fn served(&mut self, tree: TreeId) {
        if !self.served.insert(tree) {
            self.served = BTreeSet::from([tree]);
        }
    }

    /// The trees to wake. Only the first will get to admit, so they take turns at being first, in
    /// the order of their heads.
    pub(crate) fn resume(&mut self) -> Vec<TreeId> {
        if self.unready > 0 {
            return Vec::new();
        }
        let paused = mem::take(&mut self.paused);
        let mut trees: Vec<_> = paused.keys().copied().collect();
        trees.sort_by_key(|tree| (self.served.contains(tree), paused[tree].priority_and_age()));
        trees
    }
}

impl Queueing {
    /// Whether `blockAdmission` forbids a reservation now. If so, the tree is woken when it no longer does.
    pub(crate) fn pause_if_blocked(&mut self, tree: TreeId, head: &Rank) -> bool {
        let blocks = self.catalog.settings.pods_ready.is_some_and(|policy| policy.block_admission);
        let is_blocked = blocks && self.readiness.unready > 0;
        if is_blocked {
            self.readiness.paused.entry(tree).or_insert_with(|| head.clone());
        }
        is_blocked
    }
}
