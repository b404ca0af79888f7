//! The room on each node, which all flavors and cohorts share.
//!
//! What is free on a node is its allocatable, less every pod that is bound to it, less the places that are
//! assigned there. A pod that runs in its Workload's place would count twice, so such pods are added back as
//! *covered*, and the Workload is charged the larger of its places and its pods.
//!
//! As for quota there are two ledgers. The planned one is without victims and terminating pods, and with the places
//! that are held for preemptors.

mod pods;
mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_crds::keys;

pub(crate) use self::pods::PodChange;
use self::pods::Pods;
pub(crate) use self::tree::{DomainTree, Layout, TreeSpec};
use crate::model::{
    Amount, Amounts, FlavorId, Leaf, LeafId, Name, NodeId, NodeRecord, NodeUsage, Placement,
    ResourceId, Table, WorkloadId,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    /// A node that only pods name has an entry too.
    nodes: Table<Name, NodeId, NodeEntry>,
    /// The leaves that have a node, or in which something is assigned.
    leaves: Table<Leaf, LeafId, LeafEntry>,
    trees: BTreeMap<FlavorId, DomainTree>,
    pods: Pods,
    /// How many holds, claims, victims and terminating pods make the two ledgers differ.
    differences: i32,
    /// Counts the changes to the nodes themselves.
    version: u64,
    /// Counts the changes to what is assigned.
    assignments: u64,
    pub(crate) is_listing: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeEntry {
    pub(crate) name: Name,
    pub(crate) record: Option<NodeRecord>,
    host: Option<LeafId>,
    bound: Ledgers<Amounts>,
}

#[derive(Clone, Debug, Default)]
struct LeafEntry {
    /// Empty for a pool, whose nodes are in its flavor's tree.
    nodes: Vec<NodeId>,
    assigned: Ledgers<Amounts>,
    covered: Ledgers<Amounts>,
    holders: Vec<WorkloadId>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledgers<T> {
    pub(crate) actual: T,
    pub(crate) planned: T,
}

/// What one reservation takes on the nodes.
#[derive(Debug, Default)]
pub(crate) struct NodeCharge {
    /// In the order of the Workload's pod sets.
    pub(crate) placements: Vec<Option<Placement>>,
    /// For a slice, only what it needs beyond its predecessor.
    pub(crate) usage: NodeUsage,
    /// The pods that are bound in its places.
    pub(crate) covered: Ledgers<NodeUsage>,
}

/// What counts as free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Actual,
    Planned,
    /// Free in both ledgers, so that pods may go there now.
    Available,
    /// What would be free if nothing were assigned.
    Unassigned,
}

impl Nodes {
    /// Returns whether anything changed.
    pub(crate) fn set_node(&mut self, name: &str, record: Option<NodeRecord>) -> bool {
        if self.nodes.id(name).and_then(|id| self.nodes[id].record.as_ref()) == record.as_ref() {
            return false;
        }
        let id = self.node_id(name);
        let host = record.as_ref().and_then(|it| it.label(keys::HOSTNAME)).cloned().map(Leaf::Host);
        let old = std::mem::replace(&mut self.nodes[id].record, record);
        for tree in self.trees.values_mut() {
            tree.move_node(id, old.as_ref(), self.nodes[id].record.as_ref());
        }
        if let Some(hostname) = old.as_ref().and_then(|it| it.label(keys::HOSTNAME)) {
            self.update_leaf(&Leaf::Host(hostname.clone()), |it| {
                it.nodes.retain(|node| *node != id)
            });
        }
        host.iter().for_each(|host| self.update_leaf(host, |it| it.nodes.push(id)));
        self.nodes[id].host = host.and_then(|host| self.leaves.id(&host));
        self.forget_if_unused(id);
        self.version += 1;
        true
    }

    /// Gives the flavor a tree of the nodes that it selects, or takes its tree away.
    pub(crate) fn set_tree(&mut self, flavor: FlavorId, spec: Option<TreeSpec>) {
        self.version += 1;
        let Some(spec) = spec else {
            self.trees.remove(&flavor);
            return;
        };
        let mut tree = DomainTree::new(flavor, spec);
        self.nodes.iter().for_each(|(id, node)| tree.move_node(id, None, node.record.as_ref()));
        self.trees.insert(flavor, tree);
    }

    /// Charges a reservation (`sign` 1), or releases it (`sign` -1).
    pub(super) fn charge(
        &mut self,
        id: WorkloadId,
        charge: &NodeCharge,
        is_promised: bool,
        sign: i32,
    ) {
        for (leaf, amounts) in charge.usage.iter() {
            self.update_leaf(leaf, |it| {
                it.assigned.actual.add(amounts, sign);
                it.assigned.planned.add(amounts, sign);
                charge
                    .covered
                    .actual
                    .get(leaf)
                    .into_iter()
                    .for_each(|pods| it.covered.actual.add(pods, sign));
                charge
                    .covered
                    .planned
                    .get(leaf)
                    .into_iter()
                    .for_each(|pods| it.covered.planned.add(pods, sign));
                if sign > 0 {
                    it.holders.push(id)
                } else {
                    it.holders.retain(|holder| *holder != id)
                }
            });
        }
        if is_promised {
            self.set_promised(&charge.usage, sign > 0);
        }
        self.assignments += 1;
    }

    /// Takes a victim's places out of the planned ledger, or puts them back.
    pub(super) fn set_promised(&mut self, usage: &NodeUsage, is_promised: bool) {
        let sign = if is_promised { 1 } else { -1 };
        self.plan(usage, -sign);
        self.differences += sign;
    }

    /// Holds places in the planned ledger (`sign` 1), or releases them (`sign` -1).
    pub(super) fn hold(&mut self, usage: &NodeUsage, sign: i32) {
        self.plan(usage, sign);
        self.differences += sign;
    }

    pub(crate) fn tree(&self, flavor: FlavorId) -> Option<&DomainTree> {
        self.trees.get(&flavor)
    }

    pub(crate) fn trees(&self) -> impl Iterator<Item = &DomainTree> {
        self.trees.values()
    }

    pub(crate) fn node(&self, id: NodeId) -> &NodeEntry {
        &self.nodes[id]
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &NodeEntry> {
        self.nodes.iter().map(|(_, node)| node)
    }

    pub(crate) fn host_of(&self, node: &str) -> Option<Leaf> {
        let record = self.nodes[self.nodes.id(node)?].record.as_ref()?;
        record.label(keys::HOSTNAME).cloned().map(Leaf::Host)
    }

    /// The nodes of a host, whether or not they are in a tree, or those of a pool.
    pub(crate) fn nodes_in(&self, leaf: &Leaf) -> &[NodeId] {
        match leaf {
            Leaf::Host(_) => self.leaves.find(leaf).map_or(&[], |it| &it.nodes),
            Leaf::Pool(flavor, path) => self.tree(*flavor).map_or(&[], |tree| tree.nodes_at(path)),
        }
    }

    /// The leaf's value for each of these levels. A host that is gone has none.
    pub(crate) fn path_of(&self, leaf: &Leaf, levels: &[Name]) -> Option<Arc<[Name]>> {
        match leaf {
            Leaf::Host(_) => Some(
                self.nodes[*self.nodes_in(leaf).first()?].record.as_ref()?.path(levels)?.into(),
            ),
            Leaf::Pool(_, path) => Some(path.clone()),
        }
    }

    /// The Workloads that are charged in the leaf.
    pub(crate) fn holders(&self, leaf: &Leaf) -> &[WorkloadId] {
        self.leaves.find(leaf).map_or(&[], |it| &it.holders)
    }

    /// What is free of a resource on some of the nodes of a leaf. It is negative where they are overbooked.
    pub(crate) fn free(
        &self,
        leaf: &Leaf,
        nodes: &[NodeId],
        resource: ResourceId,
        room: Room,
    ) -> Amount {
        let pool = matches!(leaf, Leaf::Pool(..)).then(|| self.leaves.find(leaf)).flatten();
        let free = |room| {
            let on_nodes = nodes.iter().map(|&id| {
                let NodeEntry { record, host, bound, .. } = &self.nodes[id];
                record.as_ref().map_or(0, |it| it.allocatable.get(resource))
                    - bound.of(room).get(resource)
                    - host.map_or(0, |host| self.leaves[host].beyond_pods(resource, room))
            });
            on_nodes.sum::<Amount>() - pool.map_or(0, |pool| pool.beyond_pods(resource, room))
        };
        match room {
            Room::Available if self.ledgers_differ() => free(Room::Actual).min(free(Room::Planned)),
            room => free(room),
        }
    }

    /// Leaves that have no node are not looked at: those are the business of node replacement.
    pub(crate) fn has_room(&self, usage: &NodeUsage, room: Room) -> bool {
        usage.iter().all(|(leaf, amounts)| {
            let nodes = self.nodes_in(leaf);
            nodes.is_empty()
                || amounts.iter().all(|(resource, it)| it <= self.free(leaf, nodes, resource, room))
        })
    }

    pub(crate) fn ledgers_differ(&self) -> bool {
        self.differences > 0
    }

    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn assignments(&self) -> u64 {
        self.assignments
    }

    fn plan(&mut self, usage: &NodeUsage, sign: i32) {
        usage.iter().for_each(|(leaf, amounts)| {
            self.update_leaf(leaf, |it| it.assigned.planned.add(amounts, sign))
        });
        self.assignments += 1;
    }

    fn update_leaf(&mut self, leaf: &Leaf, update: impl FnOnce(&mut LeafEntry)) {
        let id = self
            .leaves
            .id(leaf)
            .unwrap_or_else(|| self.leaves.insert(leaf.clone(), LeafEntry::default()));
        let entry = &mut self.leaves[id];
        update(entry);
        if entry.nodes.is_empty() && entry.holders.is_empty() && entry.assigned.planned.is_empty() {
            self.leaves.remove(leaf);
        }
    }

    fn node_id(&mut self, name: &str) -> NodeId {
        self.nodes.id(name).unwrap_or_else(|| {
            let entry = NodeEntry { name: name.into(), ..NodeEntry::default() };
            self.nodes.insert(entry.name.clone(), entry)
        })
    }

    fn forget_if_unused(&mut self, id: NodeId) {
        let NodeEntry { name, record, bound, .. } = &self.nodes[id];
        if record.is_none() && bound.actual.is_empty() {
            self.nodes.remove(&name.clone());
        }
    }
}

impl LeafEntry {
    /// What is taken in the leaf beyond the pods that are bound to its nodes.
    fn beyond_pods(&self, resource: ResourceId, room: Room) -> Amount {
        let assigned =
            if room == Room::Unassigned { 0 } else { self.assigned.of(room).get(resource) };
        assigned - self.covered.of(room).get(resource)
    }
}

impl<T> Ledgers<T> {
    fn of(&self, room: Room) -> &T {
        match room {
            Room::Actual | Room::Available => &self.actual,
            Room::Planned | Room::Unassigned => &self.planned,
        }
    }
}
