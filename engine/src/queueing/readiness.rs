//! `blockAdmission`: nothing is reserved while the pods of any reserved Workload are not ready.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::Rank;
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
    pub(crate) fn pause_if_any_unready(&mut self, tree: TreeId, head: &Rank) -> bool {
        if self.unready > 0 {
            self.paused.entry(tree).or_insert_with(|| head.clone());
        }
        self.unready > 0
    }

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
