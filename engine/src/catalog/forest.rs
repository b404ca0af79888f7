//! The parent of each cohort and ClusterQueue, by name. Trees are built from this when their configuration changes.

use std::iter;

use indexmap::IndexSet;
use sluice_crds::{FairSharing, ResourceGroup};

use super::{Catalog, Queue, weight};
use crate::model::{Amount, FlavorResource, Id, Name, Names, QueueId, QuotaNodeId, stored_amount};

/// What a ClusterQueue or Cohort declares for one pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quota {
    pub(crate) nominal: Amount,
    pub(crate) borrowing_limit: Option<Amount>,
    pub(crate) lending_limit: Option<Amount>,
}

#[derive(Debug)]
pub(crate) struct QuotaNode {
    pub(crate) name: Name,
    pub(crate) parent: Option<QuotaNodeId>,
    /// Set on ClusterQueues, which are the leaves.
    pub(crate) queue: Option<QueueId>,
    pub(crate) quotas: Vec<(FlavorResource, Quota)>,
    pub(crate) weight: f64,
}

/// What a ClusterQueue or a Cohort says of its place in a tree.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeConfig {
    pub(crate) parent: Option<Name>,
    pub(crate) quotas: Vec<(FlavorResource, Quota)>,
    pub(crate) weight: f64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Child {
    Queue(QueueId),
    Cohort(Name),
}

impl NodeConfig {
    pub(crate) fn new(
        parent: Option<&str>,
        groups: &[ResourceGroup],
        sharing: Option<&FairSharing>,
        names: &mut Names,
    ) -> Self {
        let mut quotas = Vec::new();
        for flavor in groups.iter().flat_map(|group| &group.flavors) {
            for it in &flavor.resources {
                let amount = |quantity| stored_amount(&it.name, quantity);
                let quota = Quota {
                    nominal: amount(it.nominal_quota),
                    borrowing_limit: it.borrowing_limit.map(amount),
                    lending_limit: it.lending_limit.map(amount),
                };
                quotas.push((names.intern_pair(&flavor.name, &it.name), quota));
            }
        }
        let parent = parent.filter(|name| !name.is_empty()).map(Name::from);
        Self { parent, quotas, weight: weight(sharing) }
    }
}

impl Catalog {
    pub(crate) fn move_child(&mut self, child: Child, from: Option<Name>, to: Option<Name>) {
        if let Some(from) = from
            && self.children.get_mut(&from).is_some_and(|all| all.remove(&child) && all.is_empty())
        {
            self.children.remove(&from);
        }
        if let Some(to) = to {
            self.children.entry(to).or_default().insert(child);
        }
    }

    /// Lays out the whole tree that the ClusterQueue belongs to. The error has the cohorts of the cycle
    /// that it is under, in order, starting with the first by name.
    pub(crate) fn layout(&self, queue: QueueId) -> Result<Vec<QuotaNode>, Vec<Name>> {
        let parent = |name: &&Name| self.cohorts.get(*name)?.parent.as_ref();
        let mut path = IndexSet::new();
        for cohort in iter::successors(self.queues[queue].cohort(), parent) {
            if let (start, false) = path.insert_full(cohort) {
                let mut cycle: Vec<Name> = path.into_iter().skip(start).cloned().collect();
                let first = (0..cycle.len()).min_by_key(|&index| &cycle[index]).unwrap_or(0);
                cycle.rotate_left(first);
                return Err(cycle);
            }
        }
        let root = path.pop().map_or(Child::Queue(queue), |top| Child::Cohort(top.clone()));
        let (mut nodes, mut next) = (vec![self.node(&root, None)], 0);
        while let Some(QuotaNode { name, queue, .. }) = nodes.get(next) {
            let children = self.children.get(name).filter(|_| queue.is_none());
            let parent = Some(QuotaNodeId::from_index(next));
            nodes.extend(children.into_iter().flatten().map(|child| self.node(child, parent)));
            next += 1;
        }
        Ok(nodes)
    }

    fn node(&self, child: &Child, parent: Option<QuotaNodeId>) -> QuotaNode {
        let (name, queue, declared) = match child {
            Child::Queue(id) => {
                let Queue { name, config, .. } = &self.queues[*id];
                (name, Some(*id), config.as_ref().map(|config| &config.node))
            }
            Child::Cohort(name) => (name, None, self.cohorts.get(name)),
        };
        let (quotas, weight) =
            declared.map_or((Vec::new(), 1.0), |it| (it.quotas.clone(), it.weight));
        QuotaNode { name: name.clone(), parent, queue, quotas, weight }
    }
}
