//! What a pod set asks of a topology, and the leaves that it is given.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use sluice_crds::{AssignedDomain, PodSetTopologyRequest, TopologyAssignment, keys};

use super::{Amounts, FlavorId, Leaf, Name, NodeRecord, NodeUsage};

/// An explicit request. The default is the request that a queue with only topology flavors implies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TopologyRequest {
    pub(crate) required: Option<Name>,
    pub(crate) preferred: Option<Name>,
    pub(crate) is_unconstrained: bool,
    /// The level and size of each layer of slices, outermost first.
    pub(crate) layers: Vec<(Name, i32)>,
}

/// Where the pods of one pod set go.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Placement {
    pub(crate) flavor: FlavorId,
    /// The keys of the values of each leaf: the hostname alone, or else every level.
    pub(crate) levels: Arc<[Name]>,
    /// What each pod takes on its node.
    pub(crate) size: Amounts,
    /// In the order of the ranks. Each leaf comes once, with a count above zero.
    pub(crate) leaves: Vec<(Leaf, i32)>,
}

impl TopologyRequest {
    /// `None` if the request is not explicit, as when it only names the labels of ranks.
    pub(super) fn new(request: &PodSetTopologyRequest) -> Option<Box<Self>> {
        let name = |level: &Option<String>| level.as_deref().map(Name::from);
        let listed = request.podset_slice_required_topology_constraints.iter();
        let mut layers = Vec::from_iter(listed.map(|it| (it.topology.as_str().into(), it.size)));
        if let Some(level) =
            name(&request.pod_set_slice_required_topology).filter(|_| layers.is_empty())
        {
            layers.push((level, request.pod_set_slice_size.unwrap_or(0)));
        }
        let (required, preferred) = (name(&request.required), name(&request.preferred));
        let it = Self {
            required,
            preferred,
            is_unconstrained: request.unconstrained == Some(true),
            layers,
        };
        (it != Self::default()).then(|| Box::new(it))
    }

    /// Every level that the request names.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &Name> {
        self.required
            .iter()
            .chain(&self.preferred)
            .chain(self.layers.iter().map(|(level, _)| level))
    }
}

impl Placement {
    pub(crate) fn from_stored(
        stored: &TopologyAssignment,
        flavor: FlavorId,
        size: Amounts,
    ) -> Self {
        let is_per_host = stored.levels.last().is_some_and(|it| it == keys::HOSTNAME);
        let skipped = if is_per_host { stored.levels.len() - 1 } else { 0 };
        let names = |texts: &[String]| -> Arc<[Name]> {
            texts.iter().skip(skipped).map(|it| it.as_str().into()).collect()
        };
        let mut leaves = IndexMap::<_, i32>::new();
        for AssignedDomain { values, count } in stored.domains().filter(|it| it.count > 0) {
            let leaf = match values.last().filter(|_| is_per_host) {
                Some(hostname) => Leaf::Host(hostname.as_str().into()),
                None => Leaf::Pool(flavor, names(&values)),
            };
            let total = leaves.entry(leaf).or_default();
            *total = total.saturating_add(count);
        }
        Self { flavor, levels: names(&stored.levels), size, leaves: leaves.into_iter().collect() }
    }

    pub(crate) fn to_stored(&self) -> TopologyAssignment {
        let texts = |names: &[Name]| Vec::from_iter(names.iter().map(Name::to_string));
        let domain = |(leaf, count): &(Leaf, i32)| AssignedDomain {
            values: texts(leaf.values()),
            count: *count,
        };
        TopologyAssignment::new(
            texts(&self.levels),
            &Vec::from_iter(self.leaves.iter().map(domain)),
        )
    }

    pub(crate) fn is_per_host(&self) -> bool {
        self.levels.last().is_some_and(|it| **it == *keys::HOSTNAME)
    }

    /// The leaf that a node would be in, whether or not that leaf has any of the pods.
    pub(crate) fn leaf_of(&self, node: &NodeRecord) -> Option<Leaf> {
        match self.is_per_host() {
            true => node.label(keys::HOSTNAME).cloned().map(Leaf::Host),
            false => Some(Leaf::Pool(self.flavor, node.path(&self.levels)?.into())),
        }
    }

    pub(crate) fn count(&self) -> i32 {
        self.leaves.iter().fold(0, |sum, (_, count)| sum.saturating_add(*count))
    }

    /// Gives up places until at most `count` are left, from the end of the list. Those that have pods stay.
    pub(crate) fn trim(&mut self, count: i32, pods: &HashMap<Leaf, i32>) {
        let mut surplus = self.count() - count;
        for (leaf, places) in self.leaves.iter_mut().rev() {
            let idle = *places - pods.get(leaf).copied().unwrap_or(0);
            let cut = idle.min(surplus).max(0);
            (*places, surplus) = (*places - cut, surplus - cut);
        }
        self.leaves.retain(|(_, places)| *places > 0);
    }

    /// Moves idle places to the leaves that have more pods than places.
    pub(crate) fn follow(&mut self, pods: &HashMap<Leaf, i32>) {
        let places = HashMap::<_, _>::from_iter(self.leaves.iter().cloned());
        let extra =
            |(leaf, count): (&Leaf, &i32)| (leaf.clone(), count - places.get(leaf).unwrap_or(&0));
        let mut strays = Vec::from_iter(pods.iter().map(extra).filter(|(_, extra)| *extra > 0));
        strays.sort_by(|a, b| a.0.values().cmp(b.0.values()));
        for (leaf, extra) in strays {
            let before = self.count();
            self.trim(before - extra, pods);
            let moved = before - self.count();
            match self.leaves.iter_mut().find(|(it, _)| *it == leaf) {
                Some((_, places)) => *places += moved,
                None => self.leaves.extend((moved > 0).then_some((leaf, moved))),
            }
        }
    }

    pub(crate) fn usage<'a>(all: impl IntoIterator<Item = &'a Self>) -> NodeUsage {
        let pods =
            |it: &'a Self| it.leaves.iter().map(move |(leaf, count)| (leaf, &it.size, *count));
        NodeUsage::of(all.into_iter().flat_map(pods))
    }
}
