//! `blockAdmission`: nothing is reserved while the pods of any reserved Workload are not ready.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::{Queueing, Rank};
use crate::model::TreeId;

#[derive(Clone, Debug, Default)]
pub(crate) struct Readiness {
    /// Reserved Workloads without `PodsReady`.
    pub(crate) unready: i32,
    /// The paused trees, with the first Workload that each was kept from admitting.
    paused: BTreeMap<TreeId, Rank>,
    /// The trees that have had their turn in this round.
    pub(super) served: BTreeSet<TreeId>,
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

    /// Wakes the paused trees ahead of all others. Only the first will get to admit, so they take turns
    /// at being first, in the order of their heads.
    pub(super) fn resume_paused_trees(&mut self) {
        let Readiness { unready: ..=0, paused, served } = &mut self.readiness else { return };
        let paused = mem::take(paused);
        let mut trees = Vec::from_iter(paused.keys().filter(|&&it| self.capacity.has_tree(it)));
        trees.sort_by_key(|&tree| (served.contains(tree), paused[tree].priority_and_age()));
        trees.into_iter().rev().for_each(|&tree| self.trees.wake_first(tree));
    }
}
