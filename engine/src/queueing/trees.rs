//! The cohort trees in use. Each is scheduled on its own, and only when something in it changed.
//!
//! A change of configuration invalidates the trees that it concerns. They are built again, from
//! the queues' running totals, before the next decision.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::mem;

use sluice_crds::StopPolicy;

use crate::capacity::quota::{Capacity, Forest, Layout, QuotaNode, QuotaTree};
use crate::catalog::Check;
use crate::catalog::queue::{Inactive, QueueConfig, TreePosition};
use crate::model::ids::{QueueId, Table, TreeId};
use crate::schedule::Worklist;
use crate::{Engine, Name};

/// The most that the schema allows in a Workload's status, though a ClusterQueue may list more.
const MAX_CHECKS: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Trees {
    pub(crate) forest: Forest,
    pub(crate) all: Table<TreeId, Tree>,
    by_cohort: HashMap<Name, TreeId>,
    needs_tree: BTreeSet<QueueId>,
    under_cycle: BTreeSet<QueueId>,
    runnable: VecDeque<TreeId>,
}

#[derive(Debug)]
pub(crate) struct Tree {
    pub(crate) capacity: Capacity,
    pub(crate) worklist: Worklist,
    is_runnable: bool,
}

impl Trees {
    /// The ClusterQueue's pending queue changed, so it may have a new head.
    pub(crate) fn notify(&mut self, tree_position: TreePosition, queue: QueueId) {
        self.all[tree_position.tree].worklist.notify(queue);
        self.make_runnable(tree_position.tree);
    }

    /// Quota was freed, so whatever was turned down in the tree is to be tried again.
    pub(crate) fn wake(&mut self, tree: TreeId) {
        if let Some(state) = self.all.get_mut(tree) {
            state.worklist.wake();
            self.make_runnable(tree);
        }
    }

    /// Wakes the trees, and has them run in this order ahead of all others.
    pub(crate) fn wake_first(&mut self, trees: &[TreeId]) {
        for &tree in trees.iter().rev() {
            self.wake(tree);
            self.runnable.push_front(tree);
        }
    }

    pub(crate) fn next_runnable(&mut self) -> Option<TreeId> {
        loop {
            let id = self.runnable.pop_front()?;
            if self.all.get_mut(id).is_some_and(|tree| mem::take(&mut tree.is_runnable)) {
                return Some(id);
            }
        }
    }

    pub(crate) fn retry_cycles(&mut self) {
        self.needs_tree.append(&mut self.under_cycle);
    }

    fn make_runnable(&mut self, id: TreeId) {
        if !mem::replace(&mut self.all[id].is_runnable, true) {
            self.runnable.push_back(id);
        }
    }
}

impl Engine {
    pub(crate) fn invalidate_queue_tree(&mut self, id: QueueId) {
        if let Some(tree_position) = self.queues[id].tree_position {
            self.invalidate_tree(tree_position.tree);
        }
        self.trees.under_cycle.remove(&id);
        if self.queues[id].config.is_some() {
            self.trees.needs_tree.insert(id);
        } else {
            self.trees.needs_tree.remove(&id);
            self.queues[id].inactive = None;
        }
    }

    pub(crate) fn invalidate_cohort_tree(&mut self, name: Option<&Name>) {
        if let Some(&tree) = name.and_then(|name| self.trees.by_cohort.get(name)) {
            self.invalidate_tree(tree);
        }
    }

    pub(crate) fn build_trees(&mut self) {
        while let Some(id) = self.trees.needs_tree.pop_first() {
            let leaf = |id: QueueId| self.queues[id].as_leaf(id);
            let layout = match self.queues[id].cohort() {
                Some(cohort) => self.trees.forest.layout(cohort, leaf),
                None => Layout::Tree(vec![leaf(id)]),
            };
            match layout {
                Layout::Tree(nodes) => self.build_tree(nodes),
                Layout::Cycle(cohorts) => {
                    self.trees.under_cycle.insert(id);
                    self.update_inactive(id, &cohorts);
                }
            }
        }
    }

    fn invalidate_tree(&mut self, id: TreeId) {
        let layout = self.trees.all[id].capacity.tree().clone();
        let preemptors = layout.queues().flat_map(|(_, queue)| &self.queues[queue].preemptors);
        for preemptor in preemptors.copied().collect::<Vec<_>>() {
            self.lift_hold(preemptor);
        }
        self.trees.all.remove(id);
        for (_, node) in layout.nodes() {
            if let Some(queue) = node.queue {
                self.queues[queue].tree_position = None;
                self.trees.needs_tree.insert(queue);
            } else {
                self.trees.by_cohort.remove(&node.name);
                self.touched.cohorts.insert(node.name.clone());
            }
        }
    }

    fn build_tree(&mut self, nodes: Vec<QuotaNode>) {
        let reserved = |queue| &self.queues[queue].counters.reserved.usage;
        let capacity = Capacity::new(QuotaTree::new(nodes), reserved);
        let layout = capacity.tree().clone();
        let tree = self.trees.all.insert(Tree {
            capacity,
            worklist: Worklist::new(layout.queues().map(|(_, queue)| queue)),
            is_runnable: false,
        });
        let cohorts = layout.nodes().filter(|(_, node)| node.queue.is_none());
        self.trees.by_cohort.extend(cohorts.map(|(_, node)| (node.name.clone(), tree)));
        for (node, queue) in layout.queues() {
            let tree_position = TreePosition { tree, node };
            self.queues[queue].tree_position = Some(tree_position);

            self.trees.needs_tree.remove(&queue);
            self.trees.notify(tree_position, queue);
            self.touched.queues.insert(queue);
            self.update_inactive(queue, &[]);
        }
    }

    fn update_inactive(&mut self, id: QueueId, cycle: &[Name]) {
        let inactive =
            self.queues[id].config.as_ref().and_then(|config| self.why_inactive(config, cycle));
        if self.queues[id].inactive != inactive {
            self.queues[id].inactive = inactive;
            self.review_queue(id);
        }
    }

    /// The cohort's node, unless no ClusterQueue is under it.
    pub(crate) fn cohort_position(&self, name: &str) -> Option<TreePosition> {
        let tree = *self.trees.by_cohort.get(name)?;
        let (node, _) = self.trees.all[tree]
            .capacity
            .tree()
            .nodes()
            .find(|(_, node)| node.queue.is_none() && *node.name == *name)?;
        Some(TreePosition { tree, node })
    }

    /// The first thing that keeps a ClusterQueue from admitting.
    fn why_inactive(&self, config: &QueueConfig, cycle: &[Name]) -> Option<Inactive> {
        let flavors_where = |test: &dyn Fn(Option<&sluice_crds::ResourceFlavorSpec>) -> bool| {
            let found = config.flavors().filter(|id| test(self.catalog.flavors.get(id)));
            listed(found.map(|id| &**self.names.flavors.name(id)))
        };
        let checks_where = |test: &dyn Fn(Option<&Check>) -> bool| {
            listed(
                config
                    .checks()
                    .map(|rule| rule.name.as_str())
                    .filter(|&name| test(self.catalog.checks.get(name))),
            )
        };
        let (reason, why) = if config.deleting {
            ("Terminating", "it is being deleted".into())
        } else if config.spec.stop_policy != StopPolicy::None {
            ("Stopped", "it is stopped".into())
        } else if let Some(error) = &config.invalid {
            ("Invalid", format!("it is invalid: {error}"))
        } else if let Some(missing) = flavors_where(&|flavor| flavor.is_none()) {
            ("FlavorNotFound", format!("it references missing ResourceFlavor(s): {missing}"))
        } else if let Some(missing) = checks_where(&|check| check.is_none()) {
            (
                "AdmissionCheckNotFound",
                format!("it references missing AdmissionCheck(s): {missing}"),
            )
        } else if let Some(checks) =
            checks_where(&|check| check.is_some_and(|check| check.is_unsupported))
        {
            (
                "Unsupported",
                format!(
                    "Sluice does not support MultiKueue or ProvisioningRequest, which AdmissionCheck(s) {checks} ask for"
                ),
            )
        } else if let Some(idle) =
            checks_where(&|check| check.is_some_and(|check| !check.is_active))
        {
            ("AdmissionCheckInactive", format!("it references inactive AdmissionCheck(s): {idle}"))
        } else if let Some(first) = cycle.first() {
            ("CohortCycle", format!("its cohorts form a cycle: {} -> {first}", cycle.join(" -> ")))
        } else if let Some(flavors) =
            flavors_where(&|flavor| flavor.is_some_and(|spec| spec.topology_name.is_some()))
        {
            (
                "Unsupported",
                format!(
                    "Sluice does not support topology-aware scheduling, which ResourceFlavor(s) {flavors} ask for"
                ),
            )
        } else if config.checks().filter(|rule| rule.on_flavors.is_empty()).count() > MAX_CHECKS {
            (
                "Invalid",
                format!("it is invalid: a Workload can have at most {MAX_CHECKS} AdmissionChecks"),
            )
        } else if config.spec.concurrent_admission_policy.is_some() {
            ("Unsupported", "Sluice does not support concurrentAdmissionPolicy".into())
        } else {
            return None;
        };
        Some(Inactive { reason, why })
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(names.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}
