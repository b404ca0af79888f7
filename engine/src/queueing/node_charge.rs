//! What a reservation is charged on the nodes: its places, or its real pods where those take more.

use std::sync::Arc;

use sluice_crds::{Admission, PodSetAssignment, TopologyAssignment};

use super::{Entry, Queueing, View};
use crate::capacity::{Ledgers, NodeCharge, Reservation, ReservationPhase};
use crate::model::{Amounts, BaseOnNodes, FlavorId, NodeUsage, Placement, PodSetShape, WorkloadId};

impl Entry {
    pub(crate) fn node_charge(&self) -> Option<&NodeCharge> {
        self.reservation()?.on_nodes.as_deref()
    }
}

impl Queueing {
    /// The places of each of the Workload's pod sets, or none at all if no pod set has any.
    pub(super) fn placements(
        &mut self,
        id: WorkloadId,
        held: &Reservation,
    ) -> Vec<Option<Placement>> {
        if let ReservationPhase::Assumed(grant) = &held.phase {
            return grant
                .assignment
                .on_nodes
                .as_ref()
                .map(|it| it.placements.clone())
                .unwrap_or_default();
        }
        let record = &self.workloads[id].record;
        let is_placed = |it: &&Admission| {
            it.pod_set_assignments
                .iter()
                .any(|it| it.topology_assignment.is_some() || it.awaits_places())
        };
        let Some(admission) = record.reservation().filter(is_placed) else { return Vec::new() };
        let (catalog, first_slice) = (&mut self.catalog, record.first_slice());
        let placement = |pod_set: &PodSetShape| {
            let assignment =
                admission.pod_set_assignments.iter().find(|it| it.name == *pod_set.name)?;
            let nowhere = assignment.awaits_places().then(TopologyAssignment::default);
            let stored = assignment.topology_assignment.as_ref().or(nowhere.as_ref());
            let stored = stored.filter(|_| pod_set.live_count() > 0)?;
            let requests = catalog.pod_defaults.node_requests(&record.key.namespace, pod_set);
            let mut size = Amounts::new(&requests, &mut catalog.names.resources);
            self.capacity
                .nodes
                .pods_of(&first_slice, &pod_set.name)
                .for_each(|pod| size.raise_to(&pod.size));
            // A member of a group that requests nothing has no flavor of its own.
            let assignments = [assignment].into_iter().chain(&admission.pod_set_assignments);
            let flavors = || {
                assignments
                    .clone()
                    .flat_map(|it: &PodSetAssignment| it.flavors.values())
                    .filter_map(|it| catalog.names.flavors.find(it))
            };
            let flavor: Option<FlavorId> =
                flavors().find(|&it| catalog.topology_of(it).is_some()).or(flavors().next());
            Some(Placement::from_stored(stored, flavor.unwrap_or_default(), size))
        };
        record.pod_sets().iter().map(placement).collect()
    }
}

impl View<'_> {
    /// `base` is the reservation that a slice builds on. The pods that run are that one's until it has finished.
    pub(super) fn node_charge(
        self,
        entry: &Entry,
        placements: Vec<Option<Placement>>,
        base: Option<&Reservation>,
    ) -> Option<Arc<NodeCharge>> {
        if placements.is_empty() {
            return None;
        }
        let mut usage = Placement::usage(placements.iter().flatten());
        // The places that are being written count too, since that write may land at any time.
        if let Some(revised) = entry.revision.as_ref().and_then(|it| it.placements.as_ref()) {
            let added = Placement::usage(revised.iter().flatten()).beyond(&usage);
            usage = NodeUsage::of(
                usage.iter().chain(added.iter()).map(|(leaf, amounts)| (leaf, amounts, 1)),
            );
        }
        if let Some(paid) = base.and_then(|base| base.on_nodes.as_ref()) {
            return Some(Arc::new(NodeCharge {
                placements,
                usage: usage.beyond(&paid.usage),
                covered: Ledgers::default(),
            }));
        }
        let (first_slice, mut bound) = (entry.record.first_slice(), Vec::new());
        for (pod_set, placement) in entry.record.pod_sets().iter().zip(&placements) {
            let pods = self.nodes.pods_of(&first_slice, &pod_set.name);
            let located =
                pods.filter_map(|pod| Some((self.nodes.leaf_of(pod, placement.as_ref()?)?, pod)));
            bound.extend(located.filter(|(leaf, _)| usage.get(leaf).is_some()));
        }
        let sum = |counts_leaving: bool| {
            let pods = bound.iter().filter(|(_, pod)| counts_leaving || !pod.is_leaving);
            NodeUsage::of(pods.map(|(leaf, pod)| (leaf, &*pod.size, 1)))
        };
        let covered = Ledgers { actual: sum(true), planned: sum(false) };
        usage.raise_to(&covered.actual);
        Some(Arc::new(NodeCharge { placements, usage, covered }))
    }

    /// The places that a waiting slice takes over from the Workload that runs.
    pub(super) fn base_on_nodes(self, slice: &Entry, running: &Entry) -> Option<Box<BaseOnNodes>> {
        let charge = running.node_charge()?;
        let kept = |pod_set: &PodSetShape| {
            let index = running.record.pod_sets().iter().position(|it| it.name == pod_set.name)?;
            let mut placement = charge.placements.get(index)?.clone()?;
            let pods = self.nodes.pods_of(&running.record.first_slice(), &pod_set.name);
            placement.trim(pod_set.live_count(), &self.nodes.count_by_leaf(&placement, pods));
            Some(placement)
        };
        let placements = slice.record.pod_sets().iter().map(kept).collect();
        Some(Box::new(BaseOnNodes { placements, usage: charge.usage.clone() }))
    }
}
