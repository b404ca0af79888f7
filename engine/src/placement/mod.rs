//! Choosing the leaves of a topology for the pods of a Workload.
//!
//! A [`Placer`] reads the room on the nodes once, and changes only its own copy. A search for victims can then
//! ask it again after each victim, at a cost that follows that victim's size and not the cluster's.

mod constraints;
mod descent;
mod figures;
mod pod_fit;
mod report;
mod steps;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::figures::Figures;
use crate::capacity::{DomainTree, Nodes, Room};
use crate::catalog::Catalog;
use crate::model::{
    Amounts, FlavorId, Leaf, Misfit, Name, NodeUsage, Placement, PodSetShape, PodShape,
};

/// The nodes as one placement sees them.
#[derive(Clone, Copy)]
pub(crate) struct NodeView<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) nodes: &'a Nodes,
    pub(crate) room: Room,
}

/// A pod set that is to have places for `count` pods.
#[derive(Clone)]
pub(crate) struct PodSetToPlace<'a> {
    /// Its position in the Workload.
    pub(crate) index: usize,
    pub(crate) shape: &'a PodSetShape,
    pub(crate) pod: &'a PodShape,
    pub(crate) flavor: FlavorId,
    pub(crate) size: &'a Amounts,
    pub(crate) count: i32,
    /// The places that it has already, and keeps.
    pub(crate) kept: Vec<(Leaf, i32)>,
}

/// The pod set, by its position in the Workload, that found no place.
#[derive(Debug)]
pub(crate) struct Unplaced {
    pub(crate) index: usize,
    pub(crate) flavor: FlavorId,
    pub(crate) misfit: Misfit,
}

pub(crate) struct Placer<'a> {
    view: NodeView<'a>,
    pod_sets: &'a [PodSetToPlace<'a>],
    /// In the order in which they are placed. Each sees what the earlier ones took.
    steps: Vec<Figures<'a>>,
    /// [`Placer::fits`] has said no at least once.
    pub(crate) has_failed: bool,
}

/// A leaf's values at every level, if its node is still there.
type Path = Option<Arc<[Name]>>;

/// So many pods of the pod set at some position in [`Placer::pod_sets`], in a leaf.
type Places<'a> = Vec<(usize, &'a Leaf, i32)>;

impl<'a> Placer<'a> {
    /// `paid` is what the ledgers already have for the places that are kept.
    pub(crate) fn new(
        view: NodeView<'a>,
        pod_sets: &'a [PodSetToPlace<'a>],
        paid: &NodeUsage,
    ) -> Result<Self, Unplaced> {
        let steps = steps::plan(view, pod_sets)?.into_iter().map(|step| Figures::new(view, step));
        let mut placer = Self { view, pod_sets, steps: steps.collect(), has_failed: false };
        let kept = pod_sets
            .iter()
            .flat_map(|it| it.kept.iter().map(|(leaf, count)| (leaf, it.size, *count)));
        placer.charge(&NodeUsage::of(kept).beyond(paid), 1);
        Ok(placer)
    }

    /// Takes room (`sign` 1), or frees it (`sign` -1).
    pub(crate) fn charge(&mut self, usage: &NodeUsage, sign: i32) {
        for (leaf, amounts) in usage.iter() {
            self.steps.iter_mut().for_each(|step| step.charge(leaf, amounts, sign));
        }
    }

    /// Takes room, unless the pods would no longer fit then. Returns whether it did.
    pub(crate) fn charge_if_it_fits(&mut self, usage: &NodeUsage) -> bool {
        self.charge(usage, 1);
        let fits = self.fits();
        if !fits {
            self.charge(usage, -1);
        }
        fits
    }

    /// Whether the usage is on any of the nodes that the pods could go to.
    pub(crate) fn is_affected_by(&self, usage: &NodeUsage) -> bool {
        usage.iter().any(|(leaf, _)| {
            self.steps.iter().any(|step| !step.layout.affected_by(leaf).is_empty())
        })
    }

    /// Whether [`Placer::place`] would succeed.
    pub(crate) fn fits(&mut self) -> bool {
        let is_lone_pod_set = matches!(&self.steps[..], [only] if only.leader.is_none());
        let fits = self.steps.iter().all(Figures::has_enough)
            && (is_lone_pod_set || self.assign(|_| ()).is_ok());
        self.has_failed |= !fits;
        fits
    }

    /// One placement for each of the pod sets, in their order.
    pub(crate) fn place(&mut self) -> Result<Vec<Placement>, Unplaced> {
        let (NodeView { nodes, .. }, pod_sets) = (self.view, self.pod_sets);
        let places = self.assign(|it| pod_sets[it.step.workers.0].unplaced(report::misfit(it)))?;
        let placement = |(position, pod_set): (usize, &PodSetToPlace<'_>)| {
            let tree = nodes.tree(pod_set.flavor)?;
            let added = places
                .iter()
                .filter(|(it, ..)| *it == position)
                .map(|&(_, leaf, count)| (leaf, count));
            let mut by_path = BTreeMap::<_, i32>::new();
            for (leaf, count) in
                pod_set.kept.iter().map(|(leaf, count)| (leaf, *count)).chain(added)
            {
                *by_path.entry((nodes.path_of(leaf, &tree.spec.levels), leaf)).or_default() +=
                    count;
            }
            let partial = partial_slice(pod_set, tree, &by_path);
            let is_last =
                |path: &Path| path.iter().zip(&partial).any(|(path, it)| path.starts_with(it));
            let mut leaves = Vec::from_iter(by_path);
            leaves.sort_by_key(|((path, _), _)| is_last(path));
            let leaves =
                leaves.into_iter().map(|((_, leaf), count)| (leaf.clone(), count)).collect();
            Some(Placement {
                flavor: pod_set.flavor,
                levels: tree.assignment_levels(),
                size: pod_set.size.clone(),
                leaves,
            })
        };
        Ok(pod_sets.iter().enumerate().filter_map(placement).collect())
    }

    /// Leaves the figures as they were. `explain` is shown those of the step that failed.
    fn assign<E>(&mut self, explain: impl FnOnce(&Figures<'a>) -> E) -> Result<Places<'a>, E> {
        let (mut places, mut ends) = (Places::new(), Vec::new());
        let mut failure = None;
        for index in 0..self.steps.len() {
            self.charge_step(index, &places, 1);
            ends.push(places.len());
            let within =
                self.steps[index].step.domain_beside(self.view, places.last().map(|it| it.1));
            let Some(more) = descent::assign(&self.steps[index], &within) else {
                failure = Some(explain(&self.steps[index]));
                break;
            };
            places.extend(more);
        }
        ends.into_iter()
            .enumerate()
            .for_each(|(index, end)| self.charge_step(index, &places[..end], -1));
        failure.map_or(Ok(places), Err)
    }

    fn charge_step(&mut self, index: usize, places: &[(usize, &Leaf, i32)], sign: i32) {
        for &(position, leaf, count) in places {
            self.steps[index].charge(leaf, self.pod_sets[position].size, sign * count);
        }
    }
}

/// The path of the domain that has the last slice, if that is not full. Its places must have the last ranks.
fn partial_slice(
    pod_set: &PodSetToPlace<'_>,
    tree: &DomainTree,
    places: &BTreeMap<(Path, &Leaf), i32>,
) -> Option<Vec<Name>> {
    let (level, size) = pod_set.shape.topology.as_ref()?.layers.first()?;
    let depth = tree.spec.levels.iter().position(|it| it == level)? + 1;
    let mut counts = BTreeMap::<_, i32>::new();
    for ((path, _), count) in places {
        *counts.entry(path.as_ref()?.get(..depth)?).or_default() += count;
    }
    Some(counts.into_iter().rfind(|(_, count)| count % size != 0)?.0.to_vec())
}

impl PodSetToPlace<'_> {
    fn unplaced(&self, misfit: Misfit) -> Unplaced {
        Unplaced { index: self.index, flavor: self.flavor, misfit }
    }
}

impl NodeView<'_> {
    /// How many pods of a size a leaf holds, for a Workload that has `paid` for some of its room, and whose
    /// `other` pod sets need some of it.
    pub(crate) fn holds(
        self,
        leaf: &Leaf,
        size: &Amounts,
        paid: &NodeUsage,
        other: &NodeUsage,
    ) -> i32 {
        let holds = size.iter().map(|(resource, request)| {
            let free = self.nodes.free(leaf, self.nodes.nodes_in(leaf), resource, self.room);
            let [paid, other] =
                [paid, other].map(|it| it.get(leaf).map_or(0, |it| it.get(resource)));
            (free + paid - other).max(0) / request
        });
        holds.min().and_then(|it| it.try_into().ok()).unwrap_or(i32::MAX)
    }
}
