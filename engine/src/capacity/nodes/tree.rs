//! The nodes of one topology flavor, by domain.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use sluice_crds::keys;

use crate::model::{FlavorId, Leaf, Name, NodeId, NodeRecord};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TreeSpec {
    pub(crate) topology: Name,
    /// Widest first. There is at least one.
    pub(crate) levels: Arc<[Name]>,
    pub(crate) node_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct DomainTree {
    pub(crate) flavor: FlavorId,
    pub(crate) spec: TreeSpec,
    /// The nodes of each leaf, by its path, each with its hostname.
    members: BTreeMap<Arc<[Name]>, Members>,
    /// Worked out on first use after a node has joined or left. The room on the nodes is not part of it.
    layout: OnceLock<Layout>,
}

#[derive(Clone, Debug, Default)]
struct Members {
    nodes: Vec<NodeId>,
    hostnames: Vec<Option<Name>>,
}

/// The domains of a tree, numbered level by level and then in the order of their paths. Domain 0 is the
/// whole tree, at depth 0, and the leaves come last.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub(crate) domains: Vec<Domain>,
    /// The domains at each depth.
    pub(crate) depths: Vec<Range<usize>>,
    pub(crate) leaves: Vec<TreeLeaf>,
    /// The positions in `leaves` whose room depends on what is assigned in a leaf of any flavor.
    affected: HashMap<Leaf, Vec<usize>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Domain {
    pub(crate) parent: usize,
    pub(crate) children: Range<usize>,
    /// Positions in [`Layout::leaves`].
    pub(crate) leaves: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct TreeLeaf {
    pub(crate) leaf: Leaf,
    pub(crate) path: Arc<[Name]>,
    pub(crate) nodes: Vec<NodeId>,
}

impl DomainTree {
    pub(super) fn new(flavor: FlavorId, spec: TreeSpec) -> Self {
        Self { flavor, spec, members: BTreeMap::new(), layout: OnceLock::new() }
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| self.lay_out())
    }

    /// The keys by which an assignment lists a leaf.
    pub(crate) fn assignment_levels(&self) -> Arc<[Name]> {
        if self.is_per_host() { [keys::HOSTNAME.into()].into() } else { self.spec.levels.clone() }
    }

    /// Whether the node has the flavor's labels, whatever else keeps it out of the tree.
    pub(crate) fn selects(&self, node: &NodeRecord) -> bool {
        self.spec
            .node_labels
            .iter()
            .all(|(key, it)| node.label(key).is_some_and(|label| **label == **it))
    }

    pub(super) fn nodes_at(&self, path: &[Name]) -> &[NodeId] {
        self.members.get(path).map_or(&[], |it| &it.nodes)
    }

    pub(super) fn move_node(
        &mut self,
        id: NodeId,
        old: Option<&NodeRecord>,
        new: Option<&NodeRecord>,
    ) {
        let [from, to] = [old, new].map(|node| {
            let node = node.filter(|it| it.is_schedulable() && self.selects(it))?;
            Some((node.path(&self.spec.levels)?, node.label(keys::HOSTNAME).cloned()))
        });
        if from == to {
            return;
        }
        self.layout.take();
        if let Some((path, _)) = from
            && let Some(members) = self.members.get_mut(&*path)
            && let Some(index) = members.nodes.iter().position(|node| *node == id)
        {
            members.nodes.swap_remove(index);
            members.hostnames.swap_remove(index);
            if members.nodes.is_empty() {
                self.members.remove(&*path);
            }
        }
        if let Some((path, hostname)) = to {
            let members = self.members.entry(path.into()).or_default();
            members.nodes.push(id);
            members.hostnames.push(hostname);
        }
    }

    pub(crate) fn is_per_host(&self) -> bool {
        self.spec.levels.last().is_some_and(|it| **it == *keys::HOSTNAME)
    }

    fn lay_out(&self) -> Layout {
        let mut layout = Layout::default();
        for (index, (path, members)) in self.members.iter().enumerate() {
            let hosts = members.hostnames.iter().flatten().cloned().map(Leaf::Host);
            let leaf = match path.last().filter(|_| self.is_per_host()) {
                Some(hostname) => Leaf::Host(hostname.clone()),
                None => Leaf::Pool(self.flavor, path.clone()),
            };
            for other in hosts.filter(|host| *host != leaf).chain([leaf.clone()]) {
                layout.affected.entry(other).or_default().push(index);
            }
            // No pod spans two nodes that have the same hostname label.
            let count = if self.is_per_host() { 1 } else { members.nodes.len() };
            layout.leaves.push(TreeLeaf {
                leaf,
                path: path.clone(),
                nodes: members.nodes[..count].to_vec(),
            });
        }
        let Layout { domains, depths, leaves, .. } = &mut layout;
        domains.push(Domain { leaves: 0..leaves.len(), ..Domain::default() });
        depths.push(0..1);
        for level in 0..self.spec.levels.len() {
            let first = domains.len();
            for parent in depths[level].clone() {
                let (first_child, mut start) = (domains.len(), domains[parent].leaves.start);
                for run in leaves[domains[parent].leaves.clone()]
                    .chunk_by(|a, b| a.path[level] == b.path[level])
                {
                    domains.push(Domain {
                        parent,
                        children: 0..0,
                        leaves: start..start + run.len(),
                    });
                    start += run.len();
                }
                domains[parent].children = first_child..domains.len();
            }
            depths.push(first..domains.len());
        }
        layout
    }
}

impl Layout {
    pub(crate) fn leaf_depth(&self) -> usize {
        self.depths.len() - 1
    }

    /// The domain of the leaf at a position in [`Layout::leaves`].
    pub(crate) fn domain_of(&self, leaf: usize) -> usize {
        self.depths[self.leaf_depth()].start + leaf
    }

    pub(crate) fn affected_by(&self, leaf: &Leaf) -> &[usize] {
        self.affected.get(leaf).map_or(&[], Vec::as_slice)
    }

    /// The positions of the leaves under the domain that has this path.
    pub(crate) fn under(&self, path: &[Name]) -> Range<usize> {
        let start = self.leaves.partition_point(|it| *it.path < *path);
        start..start + self.leaves[start..].partition_point(|it| it.path.starts_with(path))
    }

    pub(crate) fn path(&self, domain: usize, depth: usize) -> &[Name] {
        self.leaves.get(self.domains[domain].leaves.start).map_or(&[], |leaf| &leaf.path[..depth])
    }
}
