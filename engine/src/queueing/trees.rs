//! The cohort trees in use. Each is scheduled on its own, and only when something in it changed.
//!
//! A change of configuration invalidates the trees that it concerns. They are built again, from
//! the queues' running totals, before the next decision.

use std::collections::{BTreeSet, VecDeque};
use std::{iter, mem};

use super::{Queueing, Worklist};
use crate::capacity::TreePosition;
use crate::catalog::{QuotaNode, TopologyUse};
use crate::model::{Name, QueueId, SideTable, TreeId};

#[derive(Clone, Debug, Default)]
pub(super) struct Trees {
    pub(super) worklists: SideTable<TreeId, Worklist>,
    pub(super) needs_tree: BTreeSet<QueueId>,
    pub(super) under_cycle: BTreeSet<QueueId>,
    runnable: VecDeque<TreeId>,
    /// The trees that were built since the last decision.
    new: Vec<TreeId>,
}

impl Trees {
    pub(super) fn wake_first(&mut self, id: TreeId) {
        self.make_runnable(id).is_woken = true;
        self.runnable.push_front(id);
    }

    fn make_runnable(&mut self, id: TreeId) -> &mut Worklist {
        if !mem::replace(&mut self.worklists[id].is_runnable, true) {
            self.runnable.push_back(id);
        }
        &mut self.worklists[id]
    }
}

impl Queueing {
    pub(crate) fn next_runnable_tree(&mut self) -> Option<TreeId> {
        let Trees { runnable, worklists, .. } = &mut self.trees;
        iter::from_fn(|| runnable.pop_front()).find(|&id| mem::take(&mut worklists[id].is_runnable))
    }

    /// Puts a tree in which more is to be tried behind all others.
    pub(crate) fn put_off(&mut self, tree: TreeId) {
        self.trees.make_runnable(tree);
    }

    /// The new trees that have preemptors for whom no places are held yet. Other trees could take those places.
    pub(crate) fn take_trees_to_hold_for(&mut self) -> Vec<TreeId> {
        let mut trees = mem::take(&mut self.trees.new);
        let needs_places = |(_, queue): (_, QueueId)| {
            !self.queues[queue].preemptors.is_empty()
                && self.catalog.queues[queue].topology != TopologyUse::None
        };
        trees.retain(|&tree| self.capacity.tree(tree).queues().any(needs_places));
        trees
    }

    /// The ClusterQueue's pending queue changed, so it may have a new head.
    pub(super) fn notify(&mut self, queue: QueueId) {
        if let Some(position) = self.capacity.position(queue) {
            self.trees.make_runnable(position.tree).notify(queue);
        }
    }

    /// Quota was freed, so whatever was turned down in the queue's tree is to be tried again.
    pub(super) fn wake(&mut self, queue: QueueId) {
        if let Some(position) = self.capacity.position(queue) {
            self.trees.make_runnable(position.tree).is_woken = true;
        }
    }

    pub(super) fn invalidate_queue_trees(&mut self, queues: impl IntoIterator<Item = QueueId>) {
        for id in queues {
            self.invalidate_tree(self.capacity.position(id));
            self.trees.under_cycle.remove(&id);
            if self.catalog.queues[id].config.is_some() {
                self.trees.needs_tree.insert(id);
            } else {
                self.trees.needs_tree.remove(&id);
                self.catalog.queues[id].inactive = None;
            }
        }
    }

    pub(super) fn invalidate_cohort_tree(&mut self, name: Option<&Name>) {
        self.invalidate_tree(name.and_then(|name| self.capacity.cohort_position(name)));
    }

    pub(super) fn build_trees(&mut self) {
        while let Some(id) = self.trees.needs_tree.pop_first() {
            match self.catalog.layout(id) {
                Ok(nodes) => self.build_tree(nodes),
                Err(cohorts) => {
                    self.trees.under_cycle.insert(id);
                    self.update_derived_state(id, &cohorts);
                }
            }
        }
    }

    fn invalidate_tree(&mut self, position: Option<TreePosition>) {
        let Some(TreePosition { tree, .. }) = position else { return };
        let layout = self.capacity.tree(tree).clone();
        let preemptors = layout.queues().flat_map(|(_, queue)| &self.queues[queue].preemptors);
        for preemptor in preemptors.copied().collect::<Vec<_>>() {
            self.lift_hold(preemptor);
        }
        self.capacity.remove_tree(&layout);
        self.trees.worklists[tree] = Worklist::default();
        self.trees.needs_tree.extend(layout.queues().map(|(_, queue)| queue));
        let cohorts = layout.nodes().filter(|(_, node)| node.queue.is_none());
        self.touched.cohorts.extend(cohorts.map(|(_, node)| node.name.clone()));
    }

    fn build_tree(&mut self, nodes: Vec<QuotaNode>) {
        let (tree, layout) = self.capacity.add_tree(nodes);
        self.trees.worklists[tree] = Worklist::new(layout.queues().map(|(_, queue)| queue));
        self.trees.new.push(tree);
        for (_, queue) in layout.queues() {
            self.trees.needs_tree.remove(&queue);
            self.queues[queue].pending_queue.forget_needs();
            self.notify(queue);
            self.touched.queues.insert(queue);
            self.update_derived_state(queue, &[]);
        }
    }

    fn update_derived_state(&mut self, id: QueueId, cycle: &[Name]) {
        let topology = self.catalog.topology_use(id);
        if mem::replace(&mut self.catalog.queues[id].topology, topology) != topology {
            self.recompute_demands(
                self.members(self.catalog.queues[id].local_queues.iter().copied()),
            );
        }
        let inactive = self.catalog.why_inactive(id, cycle);
        if self.catalog.queues[id].inactive != inactive {
            self.catalog.queues[id].inactive = inactive;
            self.review_queue(id);
        }
    }
}
