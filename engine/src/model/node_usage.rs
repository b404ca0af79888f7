//! Amounts of resources on nodes, where flavors play no part.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Arc;

use super::{Amount, FlavorId, Interner, Name, Requests, ResourceId};

/// An amount for each of a few resources, sorted by resource. None is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Amounts(Vec<(ResourceId, Amount)>);

/// A domain of the last level of a topology, by the name that an assignment gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Leaf {
    /// The node that has this hostname label, in whichever flavor.
    Host(Name),
    /// The nodes of a flavor that have these label values, where the topology has no hostname level.
    Pool(FlavorId, Arc<[Name]>),
}

/// What is taken in each of some leaves, sorted by leaf.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeUsage(Vec<(Leaf, Amounts)>);

impl Amounts {
    /// The pods count as the resource `pods`.
    pub(crate) fn new(requests: &Requests, resources: &mut Interner<ResourceId>) -> Self {
        requests.with_pods().map(|(name, amount)| (resources.intern(name), amount)).collect()
    }

    pub(crate) fn get(&self, resource: ResourceId) -> Amount {
        self.0.iter().find(|(it, _)| *it == resource).map_or(0, |(_, amount)| *amount)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (ResourceId, Amount)> + '_ {
        self.0.iter().copied()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `other` so many times, which may be negative.
    pub(crate) fn add(&mut self, other: &Self, times: i32) {
        other.iter().for_each(|(resource, it)| self.increase(resource, it * Amount::from(times)));
    }

    /// Raises each amount to at least that of `other`.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.add(&other.beyond(self), 1);
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(resource, amount)| amount <= self.get(resource))
    }

    fn beyond(&self, other: &Self) -> Self {
        self.iter().map(|(resource, it)| (resource, (it - other.get(resource)).max(0))).collect()
    }

    fn increase(&mut self, resource: ResourceId, amount: Amount) {
        match self.0.binary_search_by_key(&resource, |(it, _)| *it) {
            _ if amount == 0 => {}
            Ok(index) if self.0[index].1 + amount == 0 => _ = self.0.remove(index),
            Ok(index) => self.0[index].1 += amount,
            Err(index) => {
                self.0.reserve_exact(1);
                self.0.insert(index, (resource, amount));
            }
        }
    }
}

impl FromIterator<(ResourceId, Amount)> for Amounts {
    fn from_iter<T: IntoIterator<Item = (ResourceId, Amount)>>(all: T) -> Self {
        let mut amounts = Self::default();
        all.into_iter().for_each(|(resource, amount)| amounts.increase(resource, amount));
        amounts
    }
}

impl Leaf {
    /// The label values by which an assignment lists the leaf.
    pub(crate) fn values(&self) -> &[Name] {
        match self {
            Self::Host(hostname) => slice::from_ref(hostname),
            Self::Pool(_, path) => path,
        }
    }
}

impl NodeUsage {
    pub(crate) fn none() -> &'static Self {
        static NONE: NodeUsage = NodeUsage(Vec::new());
        &NONE
    }

    /// The sum over so many pods of some size in each leaf.
    pub(crate) fn of<'a>(pods: impl IntoIterator<Item = (&'a Leaf, &'a Amounts, i32)>) -> Self {
        let mut sums = BTreeMap::<_, Amounts>::new();
        pods.into_iter()
            .for_each(|(leaf, size, count)| sums.entry(leaf).or_default().add(size, count));
        Self::from_sorted(sums.into_iter())
    }

    pub(crate) fn get(&self, leaf: &Leaf) -> Option<&Amounts> {
        Some(&self.0[self.0.binary_search_by_key(&leaf, |(it, _)| it).ok()?].1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Leaf, &Amounts)> {
        self.0.iter().map(|(leaf, amounts)| (leaf, amounts))
    }

    /// Raises the amounts in each of its leaves to at least those of `other`.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        for (leaf, amounts) in &mut self.0 {
            other.get(leaf).into_iter().for_each(|theirs| amounts.raise_to(theirs));
        }
    }

    /// What this has above `other`, leaf by leaf.
    pub(crate) fn beyond(&self, other: &Self) -> Self {
        let nothing = Amounts::default();
        Self::from_sorted(
            self.iter().map(|(leaf, it)| (leaf, it.beyond(other.get(leaf).unwrap_or(&nothing)))),
        )
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(leaf, theirs)| self.get(leaf).is_some_and(|ours| ours.covers(theirs)))
    }

    fn from_sorted<'a>(all: impl Iterator<Item = (&'a Leaf, Amounts)>) -> Self {
        let mut all = Vec::from_iter(
            all.filter(|(_, it)| !it.is_empty()).map(|(leaf, it)| (leaf.clone(), it)),
        );
        all.shrink_to_fit();
        Self(all)
    }
}
