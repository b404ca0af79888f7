//! Changing the places of a Workload that holds quota.
//!
//! Places that no pod will need again are given up. Those on a failed node, and those that a pod has turned out
//! too large for, are replaced. No place that has a live pod is ever moved, and nobody is preempted for this.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use sluice_crds::CheckState;

use super::{Entry, Queueing, View};
use crate::capacity::{NodeCharge, Room};
use crate::catalog::untolerated;
use crate::model::{
    Amounts, Leaf, Name, ObjectKey, Placement, PodSetShape, PodShape, WorkloadId, whole_seconds,
};
use crate::placement::{NodeView, Placer, PodSetToPlace};

const TOO_LARGE: &str =
    "Its pods request more than their template says, and do not fit on the nodes at that size";

/// What is decided about a Workload's places, over its stored version.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Revision {
    /// The places to store. They stand until a newer version is seen, since the write may land at any time.
    pub(crate) placements: Option<Vec<Option<Placement>>>,
    /// The nodes that have failed. They have a replacement only if there are `placements`.
    pub(crate) failed: Vec<Name>,
    pub(crate) evicted_at: Option<Timestamp>,
    /// Placement was delayed until the checks were Ready, and now there is no room.
    pub(crate) lacks_first_places: bool,
}

/// Where the pods of one pod set may go.
#[derive(Debug)]
pub struct Places {
    /// The label keys of the values of each place.
    pub levels: Vec<Name>,
    /// In the order of the ranks.
    pub places: Vec<Place>,
    /// For each layer of slices, outermost first: how many values of a path name its domains, and its size.
    pub slices: Vec<(usize, i32)>,
    /// Other places are about to be stored, so no pod is to be moved or let go until then.
    pub is_changing: bool,
}

#[derive(Debug)]
pub struct Place {
    pub values: Vec<Name>,
    /// The values at every level of the topology. Empty if the node is gone.
    pub path: Vec<Name>,
    pub count: i32,
    /// False if the node has failed, so that no further pod is to go there.
    pub is_usable: bool,
}

/// What is left of a Workload's places.
#[derive(Default)]
struct Survey {
    /// For each pod set, the places that stay, and how many pods it is to have places for.
    kept: Vec<Option<(Placement, i32)>>,
    failed: BTreeSet<Name>,
    has_outgrown: bool,
    /// A pod set whose placement was delayed is due to be placed.
    has_unplaced: bool,
}

impl Survey {
    fn needs_places(&self) -> bool {
        self.has_outgrown || self.has_unplaced || !self.failed.is_empty()
    }
}

impl Queueing {
    pub(super) fn revise_places(&mut self, id: WorkloadId) {
        let Some(entry) = self.workloads.get(id) else { return };
        let view = self.view();
        // Between two slices the places are in two Workloads at once.
        let is_settled = entry.reservation().is_some_and(|it| it.is_sound() && it.credit.is_none())
            && !view.has_reserved_slice(entry)
            && entry.revision.as_ref().is_none_or(|it| it.placements.is_none());
        let Some(charge) = entry.node_charge().filter(|_| is_settled && !view.nodes.is_listing)
        else {
            return;
        };
        let survey = view.survey(entry, charge);
        let mut revision =
            Revision { failed: survey.failed.iter().cloned().collect(), ..Revision::default() };
        let mut too_large = None;
        match view.complete(entry, charge, &survey, Room::Available) {
            Some(placements) => {
                revision.placements = Some(placements).filter(|it| *it != charge.placements)
            }
            None if survey.has_unplaced => revision.lacks_first_places = true,
            None if view.complete(entry, charge, &survey, Room::Planned).is_some() => {}
            None if !survey.failed.is_empty() => {
                revision.evicted_at = self
                    .catalog
                    .settings
                    .features
                    .evicts_without_replacement
                    .then(|| whole_seconds(self.now));
            }
            None => {
                too_large = self
                    .running(id)
                    .filter(|it| it.may_requeue())
                    .map(|it| it.evict(TOO_LARGE.into()))
            }
        }
        let is_unrepaired = revision.placements.is_none() && survey.needs_places();
        let revision = Some(Box::new(revision)).filter(|it| **it != Revision::default());
        if too_large.is_some() {
            self.set_size_verdict(id, too_large);
        } else if self.workloads[id].revision != revision {
            self.workloads[id].revision = revision;
            self.update_state(id);
            self.relink_slices(&self.workloads[id].record.key.clone());
        }
        self.node_tracking.unrepaired.extend(is_unrepaired.then_some(id));
    }
}

impl View<'_> {
    /// `None` unless the Workload is admitted, and the pod set has a topology assignment.
    pub(crate) fn places(self, key: &ObjectKey, pod_set: &str) -> Option<Places> {
        let entry = self.workloads.find(key).filter(|entry| entry.admission().is_some())?;
        let index = entry.record.pod_sets().iter().position(|it| *it.name == *pod_set)?;
        let placement = entry.node_charge()?.placements.get(index)?.as_ref()?;
        let pod = entry.pod_on_nodes(&entry.record.pod_sets()[index]);
        let levels = self.catalog.levels_of(placement.flavor).map_or(&[][..], |it| it);
        let layers = entry.record.pod_sets()[index].topology.iter().flat_map(|it| &it.layers);
        let slices = layers.filter(|(_, size)| *size > 0).filter_map(|(level, size)| {
            Some((levels.iter().position(|it| it == level)? + 1, *size))
        });
        let place = |(leaf, count): &(Leaf, i32)| Place {
            values: leaf.values().to_vec(),
            path: self.nodes.path_of(leaf, levels).as_deref().unwrap_or_default().to_vec(),
            count: *count,
            is_usable: self.failure(placement, &pod, leaf).is_none(),
        };
        let is_changing = entry.revision.as_ref().is_some_and(|it| it.placements.is_some());
        Some(Places {
            levels: placement.levels.to_vec(),
            places: placement.leaves.iter().map(place).collect(),
            slices: slices.collect(),
            is_changing,
        })
    }

    fn survey(self, entry: &Entry, charge: &NodeCharge) -> Survey {
        let (record, mut survey) = (&entry.record, Survey::default());
        // A Pod that has been let go to its node cannot be moved, and its Workload ends with it.
        let is_let_go = |it: &PodSetShape| {
            self.nodes.pods_of(&record.first_slice(), &it.name).any(|pod| !pod.is_gated)
        };
        let is_fixed = record.is_of_one_pod
            && record.pod_sets().iter().any(is_let_go)
            && self.catalog.settings.features.skips_reassignment_of_pods;
        for (index, (pod_set, placement)) in
            record.pod_sets().iter().zip(&charge.placements).enumerate()
        {
            let kept = placement.clone().map(|mut placement| {
                if placement.leaves.is_empty() {
                    let count = entry.count_due_for_places(&pod_set.name);
                    survey.has_unplaced |= count > 0;
                    return (placement, count);
                }
                let pods = || self.nodes.pods_of(&record.first_slice(), &pod_set.name);
                let bound = self.nodes.count_by_leaf(&placement, pods());
                let pod = entry.pod_on_nodes(pod_set);
                let mut live =
                    self.nodes.count_by_leaf(&placement, pods().filter(|pod| !pod.is_deleted()));
                live.retain(|leaf, _| {
                    self.failure(&placement, &pod, leaf).is_none_or(|(_, is_gone)| !is_gone)
                });
                // A pod that is not bound yet does not show which of the places it needs.
                if pods().all(|pod| pod.is_gated || pod.is_bound()) {
                    // A place may have been replaced while its pod, let go by an earlier leader, was not yet seen.
                    placement.follow(&live);
                    placement.trim(pod_set.live_count(), &bound);
                }
                let count = placement.count();
                if !is_fixed {
                    survey.failed.extend(self.drop_failed(&pod, &mut placement, &live));
                }
                if pods().any(|pod| !pod.is_bound())
                    && self.has_outgrown_template(entry, pod_set, &placement.size)
                {
                    survey.has_outgrown |=
                        self.drop_overbooked(&mut placement, &bound, charge, index);
                }
                (placement, count)
            });
            survey.kept.push(kept);
        }
        survey
    }

    /// Leaves a failed node only the places of its live pods. Returns the nodes that lost any.
    fn drop_failed(
        self,
        pod: &PodShape,
        placement: &mut Placement,
        live: &HashMap<Leaf, i32>,
    ) -> Vec<Name> {
        let (mut leaves, mut failed) = (std::mem::take(&mut placement.leaves), Vec::new());
        for (leaf, count) in &mut leaves {
            let Some((node, is_gone)) = self.failure(placement, pod, leaf) else { continue };
            let kept = if is_gone { 0 } else { live.get(leaf).copied().unwrap_or(0).min(*count) };
            failed.extend((kept < *count).then_some(node));
            *count = kept;
        }
        placement.leaves = leaves.into_iter().filter(|(_, count)| *count > 0).collect();
        failed
    }

    /// Returns whether any place was dropped.
    fn drop_overbooked(
        self,
        placement: &mut Placement,
        bound: &HashMap<Leaf, i32>,
        charge: &NodeCharge,
        pod_set: usize,
    ) -> bool {
        let others = charge.placements.iter().enumerate().filter(|(index, _)| *index != pod_set);
        let others = Placement::usage(others.filter_map(|(_, it)| it.as_ref()));
        let (nodes, before) = (self.on_nodes(Room::Actual), placement.count());
        for (leaf, count) in &mut placement.leaves {
            *count = nodes
                .holds(leaf, &placement.size, &charge.usage, &others)
                .max(bound.get(leaf).copied().unwrap_or(0))
                .min(*count);
        }
        placement.leaves.retain(|(_, count)| *count > 0);
        placement.count() < before
    }

    fn has_outgrown_template(self, entry: &Entry, pod_set: &PodSetShape, size: &Amounts) -> bool {
        let declared =
            self.catalog.pod_defaults.node_requests(&entry.record.key.namespace, pod_set);
        let declared = declared
            .with_pods()
            .filter_map(|(name, it)| Some((self.catalog.names.resources.find(name)?, it)));
        !Amounts::from_iter(declared).covers(size)
    }

    /// The name of the leaf's node if that has failed, and whether its pods count as gone with it.
    fn failure(self, placement: &Placement, pod: &PodShape, leaf: &Leaf) -> Option<(Name, bool)> {
        let (Leaf::Host(hostname), settings) = (leaf, self.catalog.settings.features) else {
            return None;
        };
        // With no flavor or Topology, no replacement could be found, and the nodes may not even be watched.
        let has_tree = self.nodes.tree(placement.flavor).is_some() && !self.nodes.is_listing;
        let flavor = self
            .catalog
            .flavors
            .get(&placement.flavor)
            .filter(|_| has_tree && settings.replaces_nodes)?;
        let mut failure = (hostname.clone(), true);
        for node in self.nodes.nodes_in(leaf).iter().map(|&id| self.nodes.node(id)) {
            let record = node.record.as_ref()?;
            let is_tainted =
                settings.replaces_tainted_nodes && untolerated(flavor, pod, record).is_some();
            let may_recover = !settings.keeps_places_of_live_pods
                && record.given_up_at().is_some_and(|it| it > self.now);
            if (record.is_ready == Some(true) && !is_tainted) || may_recover {
                return None;
            }
            failure = (
                node.name.clone(),
                record
                    .is_ready
                    .is_none_or(|is_ready| !is_ready && !settings.keeps_places_of_live_pods),
            );
        }
        Some(failure)
    }

    /// The kept places, and new ones for the pods that lack one. `None` if there is no room for those.
    fn complete(
        self,
        entry: &Entry,
        charge: &NodeCharge,
        survey: &Survey,
        room: Room,
    ) -> Option<Vec<Option<Placement>>> {
        let mut placements =
            Vec::from_iter(survey.kept.iter().map(|it| Some(it.as_ref()?.0.clone())));
        if !survey.needs_places() {
            return Some(placements);
        }
        let shapes = entry.record.pod_sets();
        let pods = Vec::from_iter(shapes.iter().map(|it| entry.pod_on_nodes(it)));
        let pod_sets = survey.kept.iter().enumerate().filter_map(|(index, kept)| {
            let (Placement { flavor, size, leaves, .. }, count) = kept.as_ref()?;
            let (shape, pod) = (&shapes[index], &pods[index]);
            Some(PodSetToPlace {
                index,
                shape,
                pod,
                flavor: *flavor,
                size,
                count: *count,
                kept: leaves.clone(),
            })
        });
        let pod_sets = Vec::from_iter(pod_sets.filter(|it| it.count > 0));
        let placed =
            Placer::new(self.on_nodes(room), &pod_sets, &charge.usage).ok()?.place().ok()?;
        pod_sets
            .iter()
            .zip(placed)
            .for_each(|(pod_set, placement)| placements[pod_set.index] = Some(placement));
        Some(placements)
    }
}

impl<'a> View<'a> {
    pub(crate) fn on_nodes(self, room: Room) -> NodeView<'a> {
        NodeView { catalog: self.catalog, nodes: self.nodes, room }
    }
}

impl Entry {
    /// The pods of a pod set whose placement was delayed, once every admission check is Ready.
    fn count_due_for_places(&self, pod_set: &str) -> i32 {
        let is_due =
            self.record.status.admission_checks.iter().all(|it| it.state == CheckState::Ready);
        let mut all = self.record.reservation().into_iter().flat_map(|it| &it.pod_set_assignments);
        all.find(|it| is_due && it.name == pod_set && it.awaits_places())
            .and_then(|it| it.count)
            .unwrap_or(0)
    }

    /// The pod set's template, with what the admission checks that are Ready add to it.
    fn pod_on_nodes(&self, pod_set: &PodSetShape) -> PodShape {
        let ready =
            self.record.status.admission_checks.iter().filter(|it| it.state == CheckState::Ready);
        let updates =
            ready.flat_map(|it| &it.pod_set_updates).filter(|it| it.name == *pod_set.name);
        updates.fold(pod_set.pod.clone().unwrap_or_default(), PodShape::with_update)
    }
}
