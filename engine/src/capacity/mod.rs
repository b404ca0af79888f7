//! Who holds how much: quota, user limits, room on nodes, and the charge for real pods.
//!
//! Each cohort tree has two ledgers. `actual` has every reservation. `planned` has the tree as it will
//! be when the preemptions under way are over: without their victims, and with their preemptors. A
//! Workload is judged against `planned`, and is admitted only when it fits both.

mod accounts;
mod forecast;
mod ledger;
mod limits;
mod nodes;
mod real_pods;
mod reservation;
mod share;
mod tree;
mod trial;

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

pub(crate) use self::accounts::AccountUsage;
use self::accounts::{Charge, UsageBySubmitter};
pub(crate) use self::forecast::Forecast;
use self::ledger::Ledger;
pub(crate) use self::ledger::TreeUsage;
pub(crate) use self::limits::{Cap, total};
pub(crate) use self::nodes::{
    DomainTree, Layout, Ledgers, NodeCharge, Nodes, PodChange, Room, TreeSpec,
};
pub(crate) use self::real_pods::{
    Concession, Excess, PODS_TOO_LARGE, RealPodsState, Running, SizeVerdict, TooLarge, pair_for,
    real_usage, stored_usage,
};
pub use self::real_pods::{IfTooLarge, PodSetQuota, RealPodSet, RealPods};
pub(crate) use self::reservation::{Reservation, ReservationPhase};
pub(crate) use self::share::Share;
pub(crate) use self::tree::QuotaTree;
pub(crate) use self::trial::Trial;
use crate::catalog::QuotaNode;
use crate::model::{
    Amount, Grant, Identity, LocalQueueId, Name, QueueId, QuotaNodeId, SideTable, Table, TreeId,
    Usage, WorkloadId,
};

/// Every ledger, total and account. A reservation or a hold is charged to all of them in one call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Capacity {
    /// By the name of the root, and its ClusterQueue if it is one.
    trees: Table<(Name, Option<QueueId>), TreeId, TreeLedgers>,
    cohorts: HashMap<Name, TreePosition>,
    queues: SideTable<QueueId, QueueUsage>,
    local_queues: SideTable<LocalQueueId, Totals>,
    /// What is assigned there changes only through this type.
    pub(crate) nodes: Nodes,
}

#[derive(Clone, Debug)]
struct TreeLedgers {
    actual: Ledger,
    planned: Ledger,
    /// The number of preemptors that `planned` has.
    holds: i32,
    /// What `planned` has for the blocked heads of the current cycle.
    claims: Vec<(QuotaNodeId, Usage)>,
}

#[derive(Clone, Debug, Default)]
struct QueueUsage {
    position: Option<TreePosition>,
    totals: Totals,
    by_submitter: UsageBySubmitter,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    pub(crate) reserved: Tally,
    pub(crate) admitted: Tally,
}

/// The running total over a set of Workloads.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) count: i32,
    pub(crate) usage: Usage,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TreePosition {
    pub(crate) tree: TreeId,
    pub(crate) node: QuotaNodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Against {
    /// The tree as it is.
    Actual,
    /// The tree as it will be when the preemptions under way are over.
    Planned,
}

impl Capacity {
    /// Starts a tree from what its queues have reserved, with no preemption under way.
    pub(crate) fn add_tree(&mut self, nodes: Vec<QuotaNode>) -> (TreeId, Arc<QuotaTree>) {
        let root = (nodes[0].name.clone(), nodes[0].queue);
        let layout = Arc::new(QuotaTree::new(nodes));
        let mut actual = Ledger::new(layout.clone());
        for (node, queue) in layout.queues() {
            actual.apply(node, &self.queues[queue].totals.reserved.usage, 1);
        }
        let ledgers = TreeLedgers { planned: actual.clone(), actual, holds: 0, claims: Vec::new() };
        let tree = self.trees.insert(root, ledgers);
        for (node, QuotaNode { name, queue, .. }) in layout.nodes() {
            match *queue {
                Some(queue) => self.queues[queue].position.replace(TreePosition { tree, node }),
                None => self.cohorts.insert(name.clone(), TreePosition { tree, node }),
            };
        }
        (tree, layout)
    }

    /// The holds in the tree must have been released.
    pub(crate) fn remove_tree(&mut self, layout: &QuotaTree) {
        let root = layout.node(layout.root());
        self.trees.remove(&(root.name.clone(), root.queue));
        for (_, node) in layout.nodes() {
            match node.queue {
                Some(queue) => self.queues[queue].position.take(),
                None => self.cohorts.remove(&node.name),
            };
        }
    }

    /// Promises a reservation to a preemptor, or takes that promise back.
    pub(crate) fn set_promised(&mut self, held: &Reservation, is_promised: bool) {
        if let Some(TreePosition { tree, node }) = self.position(held.queue) {
            self.trees[tree].planned.apply(node, &held.usage, if is_promised { -1 } else { 1 });
        }
        held.on_nodes.iter().for_each(|it| self.nodes.set_promised(&it.usage, is_promised));
    }

    /// Holds quota for a preemptor (`sign` 1), or releases it (`sign` -1).
    pub(crate) fn hold(&mut self, queue: QueueId, who: &Identity, grant: &Grant, sign: i32) {
        let usage = &grant.assignment.usage;
        if let Some(TreePosition { tree, node }) = self.position(queue) {
            self.trees[tree].holds += sign;
            self.trees[tree].planned.apply(node, usage, sign);
        }
        grant.assignment.node_usage().into_iter().for_each(|it| self.nodes.hold(it, sign));
        let charge = Charge { usage, is_workload: grant.demand.base.is_none(), is_held: true };
        who.accounts.iter().for_each(|it| self.queues[queue].by_submitter.apply(it, charge, sign));
    }

    /// Keeps quota from the later heads of one cycle, until [`Capacity::end_claims`]. No nodes are kept: the head
    /// is not entitled to any in particular, and others would preempt for room that is free.
    pub(crate) fn claim(&mut self, TreePosition { tree, node }: TreePosition, usage: Usage) {
        self.trees[tree].planned.apply(node, &usage, 1);
        self.trees[tree].claims.push((node, usage));
    }

    pub(crate) fn end_claims(&mut self, tree: TreeId) {
        let TreeLedgers { planned, claims, .. } = &mut self.trees[tree];
        claims.drain(..).for_each(|(node, usage)| planned.apply(node, &usage, -1));
    }

    pub(crate) fn trial(&mut self, tree: TreeId, against: Against) -> (&Nodes, Trial<'_>) {
        let ledger = match against {
            Against::Actual => &mut self.trees[tree].actual,
            Against::Planned => &mut self.trees[tree].planned,
        };
        (&self.nodes, Trial::new(ledger))
    }

    /// Nothing fits a queue that is in no tree.
    pub(crate) fn fits(&self, against: Against, queue: QueueId, usage: &Usage) -> bool {
        self.position(queue).is_some_and(|at| self.usage(at.tree, against).fits(at.node, usage))
    }

    pub(crate) fn usage(&self, tree: TreeId, against: Against) -> &TreeUsage {
        self.ledger(tree, against).usage()
    }

    pub(crate) fn tree(&self, tree: TreeId) -> &Arc<QuotaTree> {
        self.usage(tree, Against::Actual).tree()
    }

    pub(crate) fn trees(&self) -> impl Iterator<Item = TreeId> {
        self.trees.iter().map(|(id, _)| id)
    }

    pub(crate) fn has_tree(&self, tree: TreeId) -> bool {
        self.trees.get(tree).is_some()
    }

    pub(crate) fn has_holds(&self, tree: TreeId) -> bool {
        self.trees[tree].holds > 0
    }

    /// Absent while the queue is missing, under a cycle, or waits for its tree to be built.
    pub(crate) fn position(&self, queue: QueueId) -> Option<TreePosition> {
        self.queues[queue].position
    }

    /// Absent unless a ClusterQueue is under the cohort.
    pub(crate) fn cohort_position(&self, name: &str) -> Option<TreePosition> {
        self.cohorts.get(name).copied()
    }

    pub(crate) fn totals(&self, queue: QueueId) -> &Totals {
        &self.queues[queue].totals
    }

    pub(crate) fn local_totals(&self, queue: LocalQueueId) -> &Totals {
        &self.local_queues[queue]
    }

    fn ledger(&self, tree: TreeId, against: Against) -> &Ledger {
        match against {
            Against::Actual => &self.trees[tree].actual,
            Against::Planned => &self.trees[tree].planned,
        }
    }

    /// Charges a reservation (`sign` 1), or releases it (`sign` -1). One that is promised to a preemptor is
    /// left out of the planned ledgers.
    pub(crate) fn charge(
        &mut self,
        id: WorkloadId,
        held: &Reservation,
        local: LocalQueueId,
        is_promised: bool,
        sign: i32,
    ) {
        held.on_nodes.iter().for_each(|it| self.nodes.charge(id, it, is_promised, sign));
        let queue = &mut self.queues[held.queue];
        for Totals { reserved, admitted } in [&mut queue.totals, &mut self.local_queues[local]] {
            let tallies = iter::once(reserved).chain(held.admitted.then_some(admitted));
            for Tally { count, usage } in tallies {
                *count += if held.is_leftover { 0 } else { sign };
                held.usage.iter().for_each(|(pair, it)| usage.add(pair, it * Amount::from(sign)));
            }
        }
        if let Some(TreePosition { tree, node }) = queue.position {
            self.trees[tree].actual.apply(node, &held.usage, sign);
            if !is_promised {
                self.trees[tree].planned.apply(node, &held.usage, sign);
            }
        }
        let accounts = held.identity.accounts.iter();
        let charge = Charge { usage: &held.usage, is_workload: held.is_workload(), is_held: false };
        accounts.clone().for_each(|account| queue.by_submitter.apply(account, charge, sign));
        // Adopted pods count against their new submitter at once, though the queue is charged only once.
        if let Some((usage, from)) = held.credit.as_deref().zip(held.adopted_from.as_ref()) {
            let further = accounts.filter(|it| !from.accounts.contains(it));
            let charge = Charge { usage, is_workload: false, is_held: false };
            further.for_each(|account| queue.by_submitter.apply(account, charge, sign));
        }
    }
}
