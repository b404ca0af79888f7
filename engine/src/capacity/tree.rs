//! The fixed part of a cohort tree: its nodes, and what each may use.

use std::iter;

use crate::catalog::{Quota, QuotaNode};
use crate::model::{Amount, FlavorResource, Id, QueueId, QuotaNodeId};

/// What follows from the declared quotas, for one node and pair.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bounds {
    pub(crate) declared: Quota,
    /// The node's own quota and all that its children lend.
    pub(crate) subtree: Amount,
    /// The part of `subtree` that is never lent.
    pub(super) kept: Amount,
    /// The most the node could use if nobody else used anything.
    pub(crate) potential: Amount,
}

#[derive(Debug)]
pub(crate) struct QuotaTree {
    nodes: Vec<QuotaNode>,
    heights: Vec<u32>,
    pairs: Vec<FlavorResource>,
    pub(super) bounds: Vec<Bounds>,
}

impl QuotaTree {
    /// `nodes` starts with the root, and lists every parent before its children.
    pub(crate) fn new(nodes: Vec<QuotaNode>) -> Self {
        let mut pairs: Vec<FlavorResource> =
            nodes.iter().flat_map(|node| node.quotas.iter().map(|(pair, _)| *pair)).collect();
        pairs.sort_unstable();
        pairs.dedup();
        let bounds = vec![Bounds::default(); nodes.len() * pairs.len()];
        let mut tree = Self { heights: vec![0; nodes.len()], nodes, pairs, bounds };
        let ids = (0..tree.nodes.len()).map(QuotaNodeId::from_index);
        ids.clone().rev().for_each(|id| tree.lend_upwards(id));
        ids.for_each(|id| tree.set_potential(id));
        tree
    }

    pub(crate) fn node(&self, id: QuotaNodeId) -> &QuotaNode {
        &self.nodes[id.index()]
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = (QuotaNodeId, &QuotaNode)> {
        self.nodes.iter().enumerate().map(|(index, node)| (QuotaNodeId::from_index(index), node))
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = (QuotaNodeId, QueueId)> + '_ {
        self.nodes().filter_map(|(id, node)| Some((id, node.queue?)))
    }

    /// `node`, then each of its ancestors.
    pub(crate) fn path(&self, node: QuotaNodeId) -> impl Iterator<Item = QuotaNodeId> + '_ {
        iter::successors(Some(node), |&id| self.node(id).parent)
    }

    pub(crate) fn root(&self) -> QuotaNodeId {
        QuotaNodeId::from_index(0)
    }

    /// Whether `node` is `above`, or is under it.
    pub(crate) fn is_within(&self, node: QuotaNodeId, above: QuotaNodeId) -> bool {
        self.path(node).any(|it| it == above)
    }

    /// The lowest node that is, or is above, both.
    pub(crate) fn common_ancestor(&self, a: QuotaNodeId, b: QuotaNodeId) -> QuotaNodeId {
        self.path(a).find(|&above| self.is_within(b, above)).unwrap_or(self.root())
    }

    /// Every pair that anybody in the tree declares.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = FlavorResource> + '_ {
        self.pairs.iter().copied()
    }

    pub(crate) fn height(&self, node: QuotaNodeId) -> u32 {
        self.heights[node.index()]
    }

    /// The pair's index among those that anybody in the tree declares.
    pub(super) fn column(&self, pair: FlavorResource) -> Option<usize> {
        self.pairs.binary_search(&pair).ok()
    }

    pub(super) fn cell(&self, node: QuotaNodeId, column: usize) -> usize {
        node.index() * self.pairs.len() + column
    }

    pub(super) fn cell_of(&self, node: QuotaNodeId, pair: FlavorResource) -> Option<usize> {
        Some(self.cell(node, self.column(pair)?))
    }

    pub(crate) fn bounds_of(&self, node: QuotaNodeId, pair: FlavorResource) -> Bounds {
        self.cell_of(node, pair).map(|cell| self.bounds[cell]).unwrap_or_default()
    }

    /// Must run for the node's children first.
    fn lend_upwards(&mut self, id: QuotaNodeId) {
        let node = &self.nodes[id.index()];
        for &(pair, quota) in &node.quotas {
            if let Some(cell) = self.cell_of(id, pair) {
                self.bounds[cell].declared = quota;
            }
        }
        for column in 0..self.pairs.len() {
            let cell = self.cell(id, column);
            let bounds = &mut self.bounds[cell];
            bounds.subtree += bounds.declared.nominal;
            let Some(parent) = node.parent else { continue };
            let lent = bounds.subtree.min(bounds.declared.lending_limit.unwrap_or(Amount::MAX));
            bounds.kept = bounds.subtree - lent;
            let above = self.cell(parent, column);
            self.bounds[above].subtree += lent;
        }
        if let Some(parent) = node.parent {
            self.heights[parent.index()] = self.height(parent).max(self.height(id) + 1);
        }
    }

    /// Must run for the node's parent first.
    fn set_potential(&mut self, id: QuotaNodeId) {
        for column in 0..self.pairs.len() {
            let cell = self.cell(id, column);
            let own = self.bounds[cell];
            self.bounds[cell].potential = match self.node(id).parent {
                None => own.subtree,
                Some(parent) => {
                    let reach = own.kept + self.bounds[self.cell(parent, column)].potential;
                    own.declared.borrowing_limit.map_or(reach, |it| reach.min(own.subtree + it))
                }
            };
        }
    }
}
