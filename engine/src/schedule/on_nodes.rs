//! One attempt for a Workload that must be placed on nodes.
//!
//! Flavors are chosen on quota, and the nodes are looked at afterwards. If those have no room, other
//! choices of flavors are tried before anybody is preempted.

use std::collections::VecDeque;
use std::sync::Arc;

use sluice_crds::FlavorFungibilityPolicy;

use super::scan::{Attempt, Positions, Scan};
use crate::capacity::Room;
use crate::catalog::TopologyUse;
use crate::model::{
    Assignment, Cause, Demand, FlavorId, Leaf, Mismatch, NodeUsage, Obstacle, OnNodes, Placement,
    PodSetShape, ResourceId,
};
use crate::placement::{NodeView, Placer, PodSetToPlace, Unplaced};
use crate::queueing::Victim;

/// The most choices that are tried beyond those in which all pod sets move on to their next flavors together.
const MAX_MIXED_CHOICES: usize = 16;

/// The flavors that some groups of pod sets, by index, must not take.
pub(super) type Excluded = Vec<(usize, FlavorId)>;

impl<'a> Scan<'a> {
    /// Whether the pod set is placed, on whichever flavor it is given.
    pub(super) fn is_placed(&self, pod_set: &PodSetShape) -> bool {
        self.topology == TopologyUse::All
            || (pod_set.topology.is_some() && self.catalog.settings.features.has_topologies)
    }

    /// `resources` are those that the flavor would serve.
    pub(super) fn topology_mismatch(
        &self,
        flavor: FlavorId,
        resources: &[ResourceId],
        member: usize,
    ) -> Option<Mismatch> {
        let pod_set = &self.demand.shape.pod_sets[member];
        match (self.is_placed(pod_set), self.topology) {
            (false, TopologyUse::None) => None,
            (false, _) => self.catalog.topology_of(flavor).map(|_| Mismatch::OnlyTopology),
            (true, _) if let Some(levels) = self.catalog.levels_of(flavor) => {
                let mut asked = pod_set.topology.iter().flat_map(|it| it.levels());
                asked.find(|level| !levels.contains(level)).cloned().map(Mismatch::NoLevel)
            }
            // Quota that only a transformation makes has nothing to do with nodes.
            (true, _) => {
                let size = self.demand.node_sizes.get(member);
                size.is_none_or(|size| resources.iter().any(|&it| size.get(it) > 0))
                    .then_some(Mismatch::NoTopology)
            }
        }
    }

    pub(super) fn attempt_on_nodes(&mut self, reduced: Option<(usize, i32)>) -> Attempt {
        let preempts_at_once = self.queue.spec.flavor_fungibility.when_can_preempt
            == FlavorFungibilityPolicy::MayStopSearch;
        let (mut result, mut tried, mut postponed) =
            (Attempt::default(), Vec::<Assignment>::new(), Vec::new());
        let (mut choices, mut seen) =
            (VecDeque::from([(Positions::new(), Excluded::new())]), vec![Positions::new()]);
        let mut mixed = 0;
        while let Some((from, excluded)) = choices.pop_front() {
            self.excluded = excluded;
            let Attempt { assignment, causes, next, .. } = self.run(&from, reduced);
            causes.into_iter().for_each(|cause| result.add_cause(cause));
            if self.excluded.is_empty() && !seen.contains(&next) {
                seen.push(next.clone());
                choices.push_front((next, Excluded::new()));
            }
            let Some(assignment) =
                assignment.filter(|it| !tried.iter().any(|other| other.has_flavors_of(it)))
            else {
                continue;
            };
            tried.push(assignment.clone());
            let pod_sets = match self.pod_sets_to_place(&assignment) {
                Ok(pod_sets) => pod_sets,
                Err(cause) => {
                    result.add_cause(cause);
                    continue;
                }
            };
            for (group, members) in self.demand.groups.iter().enumerate().rev() {
                if let Some(member) = pod_sets
                    .iter()
                    .find(|it| members.contains(&it.index))
                    .filter(|_| mixed < MAX_MIXED_CHOICES)
                {
                    choices.push_back((
                        Positions::new(),
                        [&self.excluded[..], &[(group, member.flavor)]].concat(),
                    ));
                    mixed += 1;
                }
            }
            if assignment.fits()
                && let Some(on_nodes) = self.place_now(&pod_sets, &mut result)
            {
                return Attempt {
                    assignment: Some(Assignment { on_nodes, ..assignment }),
                    ..result
                };
            } else if !preempts_at_once {
                postponed.push((assignment, pod_sets));
            } else if self.preempt_for(assignment, &pod_sets, &mut result) {
                return result;
            }
        }
        postponed
            .into_iter()
            .any(|(assignment, pod_sets)| self.preempt_for(assignment, &pod_sets, &mut result));
        result
    }

    /// The same flavors, with places that are chosen afresh.
    pub(super) fn placed_again(&self, assignment: &Assignment) -> Option<Assignment> {
        let on_nodes =
            self.place_now(&self.pod_sets_to_place(assignment).ok()?, &mut Attempt::default())?;
        Some(Assignment { on_nodes, ..assignment.clone() })
    }

    /// The outer `None` says that there is no room, and the inner one that there is no pod to place.
    fn place_now(
        &self,
        pod_sets: &[PodSetToPlace<'_>],
        result: &mut Attempt,
    ) -> Option<Option<Arc<OnNodes>>> {
        if pod_sets.is_empty() {
            return Some(None);
        }
        let unplaced = match self.place(pod_sets, self.room) {
            Ok(on_nodes) => return Some(Some(on_nodes.into())),
            Err(unplaced) => unplaced,
        };
        result.waits_for_nodes = true;
        let may_be_clearing = self.room == Room::Available && self.nodes.ledgers_differ();
        if let Some(Ok(on_nodes)) = may_be_clearing.then(|| self.place(pod_sets, Room::Planned)) {
            return Some(Some(OnNodes { must_wait: true, ..on_nodes }.into()));
        }
        result.add_cause(self.cause(unplaced));
        None
    }

    /// Returns whether there are victims. If not, the result keeps the first choice that could ever fit.
    fn preempt_for(
        &mut self,
        mut assignment: Assignment,
        pod_sets: &[PodSetToPlace<'_>],
        result: &mut Attempt,
    ) -> bool {
        if let Err(unplaced) = self.place(pod_sets, Room::Unassigned) {
            result.waits_for_nodes = true;
            // A lack of quota is the whole cause while the nodes are unknown.
            if assignment.fits() || !self.nodes.is_listing {
                result.add_cause(self.cause(unplaced));
            }
            return false;
        }
        let pairs = pod_sets.iter().flat_map(|it| assignment.pod_sets[it.index].usage.iter());
        assignment.contested.extend(Vec::from_iter(pairs.map(|(pair, _)| pair)));
        assignment.contested.sort_unstable();
        assignment.contested.dedup();
        if let Some((victims, on_nodes)) = self.victims_on_nodes(&assignment, pod_sets, result) {
            let on_nodes = (!pod_sets.is_empty()).then(|| on_nodes.into());
            (result.assignment, result.victims) =
                (Some(Assignment { on_nodes, ..assignment }), victims);
            return true;
        }
        result.assignment.get_or_insert(assignment);
        false
    }

    fn victims_on_nodes(
        &mut self,
        assignment: &Assignment,
        pod_sets: &[PodSetToPlace<'_>],
        result: &mut Attempt,
    ) -> Option<(Vec<Victim>, OnNodes)> {
        let search = self.search.as_ref().filter(|search| search.config.may_preempt())?;
        let mut placer = Placer::new(self.view(Room::Planned), pod_sets, self.paid()).ok()?;
        let solution = search.run(
            &mut self.trial,
            &assignment.usage,
            &assignment.contested,
            Some(&mut placer),
        );
        result.waits_for_nodes |= placer.has_failed;
        Some((solution?.victims, self.on_nodes(pod_sets, placer.place().ok()?)))
    }

    fn place(&self, pod_sets: &[PodSetToPlace<'_>], room: Room) -> Result<OnNodes, Unplaced> {
        // With nothing assigned, the places that a slice keeps are not paid for either.
        let paid = if room == Room::Unassigned { NodeUsage::none() } else { self.paid() };
        let mut placer = Placer::new(self.view(room), pod_sets, paid)?;
        if room != Room::Unassigned {
            placer.charge(self.freed, -1);
            placer.charge(self.kept_for_others, 1);
        }
        Ok(self.on_nodes(pod_sets, placer.place()?))
    }

    fn on_nodes(&self, pod_sets: &[PodSetToPlace<'_>], placed: Vec<Placement>) -> OnNodes {
        let usage = Placement::usage(&placed).beyond(self.paid());
        let mut placements = vec![None; self.demand.pod_sets.len()];
        pod_sets
            .iter()
            .zip(placed)
            .for_each(|(pod_set, placement)| placements[pod_set.index] = Some(placement));
        OnNodes { placements, usage, must_wait: false, version: self.nodes.version() }
    }

    fn pod_sets_to_place(&self, assignment: &Assignment) -> Result<Vec<PodSetToPlace<'a>>, Cause> {
        let Demand { shape, groups, node_sizes, .. } = self.demand;
        let mut pod_sets = Vec::new();
        for (index, (shape, size)) in shape.pod_sets.iter().zip(node_sizes).enumerate() {
            let (Ok(pod), count @ 1..) = (&shape.pod, assignment.pod_sets[index].count) else {
                continue;
            };
            let members = groups.iter().filter(|group| group.contains(&index)).flatten();
            let pairs = members.flat_map(|&member| assignment.pod_sets[member].usage.iter());
            let mut flavors = Vec::from_iter(
                pairs
                    .map(|(pair, _)| pair.flavor)
                    .filter(|&it| self.catalog.topology_of(it).is_some()),
            );
            flavors.sort_unstable();
            flavors.dedup();
            match flavors[..] {
                _ if !self.is_placed(shape) => {}
                // Its nodes may not exist yet. A slice stays beside the pods that run.
                [flavor]
                    if (self.demand.base.is_none() || self.catalog.dispatches(self.queue))
                        && self.catalog.asks_for_nodes(self.queue, Some(flavor)) => {}
                [flavor] => pod_sets.push(PodSetToPlace {
                    index,
                    shape,
                    pod,
                    flavor,
                    size,
                    count,
                    kept: self.kept(index, flavor),
                }),
                _ => {
                    return Err(Cause {
                        pod_set: shape.name.clone(),
                        obstacle: Obstacle::TopologyFlavors(flavors),
                    });
                }
            }
        }
        Ok(pod_sets)
    }

    /// The places that a slice keeps. Pods that have grown keep only those in which they still fit.
    fn kept(&self, index: usize, flavor: FlavorId) -> Vec<(Leaf, i32)> {
        let on_nodes = self.demand.base.as_ref().and_then(|base| base.on_nodes.as_ref());
        let placements = on_nodes.map_or(&[][..], |it| &it.placements);
        let base = placements.get(index).and_then(Option::as_ref);
        let Some(Placement { size: before, leaves, .. }) = base.filter(|it| it.flavor == flavor)
        else {
            return Vec::new();
        };
        let size = &self.demand.node_sizes[index];
        let sized = placements.iter().zip(&self.demand.node_sizes).enumerate();
        let others =
            sized.filter(|(other, _)| *other != index).flat_map(|(_, (placement, size))| {
                placement
                    .iter()
                    .flat_map(|it| &it.leaves)
                    .map(move |(leaf, count)| (leaf, size, *count))
            });
        let others = NodeUsage::of(others);
        let holds = |leaf| {
            if before.covers(size) {
                i32::MAX
            } else {
                self.view(Room::Available).holds(leaf, size, self.paid(), &others)
            }
        };
        leaves
            .iter()
            .map(|(leaf, count)| (leaf.clone(), holds(leaf).min(*count)))
            .filter(|(_, count)| *count > 0)
            .collect()
    }

    /// What the predecessor of a slice takes on the nodes.
    fn paid(&self) -> &'a NodeUsage {
        self.demand
            .base
            .as_ref()
            .and_then(|base| base.on_nodes.as_ref())
            .map_or(NodeUsage::none(), |it| &it.usage)
    }

    fn view(&self, room: Room) -> NodeView<'a> {
        NodeView { catalog: self.catalog, nodes: self.nodes, room }
    }

    fn cause(&self, Unplaced { index, flavor, misfit }: Unplaced) -> Cause {
        Cause {
            pod_set: self.demand.shape.pod_sets[index].name.clone(),
            obstacle: Obstacle::Nodes(flavor, misfit),
        }
    }
}
