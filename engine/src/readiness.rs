//! `blockAdmission`: nothing is reserved while the pods of any reserved Workload are not ready.

use std::collections::BTreeSet;
use std::mem;

use crate::ids::TreeId;

#[derive(Debug, Default)]
pub(crate) struct Readiness {
    /// Reserved Workloads without `PodsReady`.
    pub(crate) unready: i32,
    paused: BTreeSet<TreeId>,
    last_served: Option<TreeId>,
}

impl Readiness {
    pub(crate) fn pause_if_any_unready(&mut self, tree: TreeId) -> bool {
        if self.unready > 0 {
            self.paused.insert(tree);
        }
        self.unready > 0
    }

    pub(crate) fn served(&mut self, tree: TreeId) {
        self.last_served = Some(tree);
    }

    /// The trees to wake. Only the first will get to admit, so they take turns at being first.
    pub(crate) fn resume(&mut self) -> Vec<TreeId> {
        if self.unready > 0 {
            return Vec::new();
        }
        let mut trees = Vec::from_iter(mem::take(&mut self.paused));
        let served = trees.partition_point(|&tree| Some(tree) <= self.last_served);
        trees.rotate_left(served);
        trees
    }
}
