//! The parent of each cohort and ClusterQueue, by name. Trees are built from this when their configuration changes.

use std::collections::{BTreeSet, HashMap};

use super::queue::quotas;
use super::weight;
use crate::model::{Amount, FlavorResource, Id, Name, Names, QueueId, QuotaNodeId};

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
    pub(crate) children: Vec<QuotaNodeId>,
    /// Set on ClusterQueues, which are the leaves.
    pub(crate) queue: Option<QueueId>,
    pub(crate) quotas: Vec<(FlavorResource, Quota)>,
    pub(crate) weight: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CohortConfig {
    pub(crate) parent: Option<Name>,
    pub(crate) quotas: Vec<(FlavorResource, Quota)>,
    pub(crate) weight: f64,
}

#[derive(Debug, Default)]
pub(crate) struct Forest {
    /// A cohort that is only named has no entry here, and so no quota and no parent.
    cohorts: HashMap<Name, CohortConfig>,
    children: HashMap<Name, BTreeSet<Child>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Child {
    Queue(QueueId),
    Cohort(Name),
}

#[derive(Debug)]
pub(crate) enum Layout {
    Tree(Vec<QuotaNode>),
    /// The cohorts on the cycle, in order, starting with the first by name.
    Cycle(Vec<Name>),
}

impl CohortConfig {
    pub(crate) fn new(spec: &sluice_crds::CohortSpec, names: &mut Names) -> Self {
        Self {
            parent: spec.parent_name.as_deref().filter(|name| !name.is_empty()).map(Name::from),
            quotas: quotas(&spec.resource_groups, names),
            weight: weight(spec.fair_sharing.as_ref()),
        }
    }
}

impl Forest {
    pub(crate) fn cohort(&self, name: &str) -> Option<&CohortConfig> {
        self.cohorts.get(name)
    }

    pub(crate) fn set_cohort(&mut self, name: &Name, config: Option<CohortConfig>) {
        let to = config.as_ref().and_then(|config| config.parent.clone());
        let old = match config {
            Some(config) => self.cohorts.insert(name.clone(), config),
            None => self.cohorts.remove(name),
        };
        self.move_child(Child::Cohort(name.clone()), old.and_then(|old| old.parent), to);
    }

    pub(crate) fn move_queue(&mut self, queue: QueueId, from: Option<Name>, to: Option<Name>) {
        self.move_child(Child::Queue(queue), from, to);
    }

    /// Lays out the whole tree that `cohort` belongs to. `leaf` describes a ClusterQueue.
    pub(super) fn layout(&self, cohort: &Name, leaf: impl Fn(QueueId) -> QuotaNode) -> Layout {
        let mut path = indexmap::IndexSet::from([cohort]);
        let mut top = cohort;
        while let Some(parent) = self.cohort(top).and_then(|config| config.parent.as_ref()) {
            if let (start, false) = path.insert_full(parent) {
                let mut cycle: Vec<Name> = path.into_iter().skip(start).cloned().collect();
                let first = (0..cycle.len()).min_by_key(|&index| &cycle[index]).unwrap_or(0);
                cycle.rotate_left(first);
                return Layout::Cycle(cycle);
            }
            top = parent;
        }
        let mut nodes = vec![self.cohort_node(top)];
        let mut next = 0;
        while next < nodes.len() {
            let children =
                self.children.get(&nodes[next].name).filter(|_| nodes[next].queue.is_none());
            for child in children.into_iter().flatten() {
                let node = match child {
                    Child::Queue(queue) => leaf(*queue),
                    Child::Cohort(name) => self.cohort_node(name),
                };
                let id = QuotaNodeId::from_index(nodes.len());
                nodes[next].children.push(id);
                nodes.push(QuotaNode { parent: Some(QuotaNodeId::from_index(next)), ..node });
            }
            next += 1;
        }
        Layout::Tree(nodes)
    }

    fn cohort_node(&self, name: &Name) -> QuotaNode {
        let config = self.cohort(name);
        QuotaNode {
            name: name.clone(),
            parent: None,
            children: Vec::new(),
            queue: None,
            quotas: config.map(|config| config.quotas.clone()).unwrap_or_default(),
            weight: config.map_or(1.0, |config| config.weight),
        }
    }

    fn move_child(&mut self, child: Child, from: Option<Name>, to: Option<Name>) {
        if let Some(from) = from
            && let Some(siblings) = self.children.get_mut(&from)
        {
            siblings.remove(&child);
            if siblings.is_empty() {
                self.children.remove(&from);
            }
        }
        if let Some(to) = to {
            self.children.entry(to).or_default().insert(child);
        }
    }
}
