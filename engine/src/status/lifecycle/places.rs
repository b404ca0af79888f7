//! Storing what was decided about a Workload's places.

use std::sync::Arc;

use sluice_crds::{DelayedTopologyRequestState, PodSetAssignment, UnhealthyNode, keys};

use super::eviction::NODE_FAILURES;
use super::{Draft, Event, Urgency};
use crate::model::QueueId;
use crate::queueing::Revision;

/// The most that the schema allows.
const MAX_UNHEALTHY_NODES: usize = 8;
pub(super) const NO_REPLACEMENT: &str =
    "Workload was evicted as there was no replacement for unhealthy node(s)";

/// The reason of `Admitted` while the pods have quota and nodes have been provided, but there are no places.
pub(super) const AWAITS_PLACES: &str = "PendingDelayedTopologyRequests";

impl Draft<'_> {
    /// Marks the pod sets of a new reservation that are placed only once an autoscaler has provided their nodes.
    pub(super) fn mark_delayed(&mut self, queue: QueueId) {
        let (catalog, record) = (self.catalog, self.record);
        let Some(all) =
            self.status.admission.as_mut().map(|it| &mut Arc::make_mut(it).pod_set_assignments)
        else {
            return;
        };
        let is_provisioned = |assignment: &PodSetAssignment| {
            let mut flavors =
                assignment.flavors.values().filter_map(|it| catalog.names.flavors.find(it));
            flavors
                .any(|it| catalog.topology_of(it).is_some() && catalog.provisions(queue, Some(it)))
        };
        let group_of =
            |it: &PodSetAssignment| record.pod_set(&it.name).and_then(|it| it.group.as_ref());
        let groups =
            Vec::from_iter(all.iter().filter(|it| is_provisioned(it)).filter_map(group_of));
        for assignment in
            all.iter_mut().filter(|it| it.topology_assignment.is_none() && it.count > Some(0))
        {
            if is_provisioned(assignment)
                || group_of(assignment).is_some_and(|it| groups.contains(&it))
            {
                assignment.delayed_topology_request = Some(DelayedTopologyRequestState::Pending);
            }
        }
    }

    pub(super) fn follow_revision(&mut self) {
        let unchanged = Revision::default();
        let Revision { placements, failed, evicted_at, lacks_first_places } =
            self.entry.revision.as_deref().unwrap_or(&unchanged);
        let failed = &failed[..failed.len().min(MAX_UNHEALTHY_NODES)];
        if evicted_at.is_some() {
            return self.evict(
                NODE_FAILURES,
                "",
                &format!("{NO_REPLACEMENT}: {}", failed.join(", ")),
            );
        }
        let assignments = self
            .status
            .admission
            .iter_mut()
            .flat_map(|it| &mut Arc::make_mut(it).pod_set_assignments);
        for assignment in assignments {
            let index = self.record.pod_sets().iter().position(|it| *it.name == *assignment.name);
            if let Some(placement) =
                index.and_then(|index| placements.as_ref()?.get(index)?.as_ref())
                && (assignment.topology_assignment.is_some() || !placement.leaves.is_empty())
            {
                assignment.topology_assignment = Some(placement.to_stored());
                assignment
                    .delayed_topology_request
                    .iter_mut()
                    .for_each(|it| *it = DelayedTopologyRequestState::Ready);
            }
        }
        let message = "Its admission checks are Ready, but its pods do not fit on the nodes of the topology yet";
        if *lacks_first_places
            && self.false_condition(keys::ADMITTED).is_none_or(|it| it.message != message)
        {
            self.set(keys::ADMITTED, false, AWAITS_PLACES, message);
            self.events.push(Event::warning("SecondPassFailed", message));
        }
        if placements.is_some() && !failed.is_empty() {
            let message =
                format!("Its pods have new places in place of node(s) {}", failed.join(", "));
            self.events.push(Event::normal("NodesReplaced", message));
        }
        let unhealthy = failed.iter().filter(|_| placements.is_none());
        let unhealthy =
            Vec::from_iter(unhealthy.map(|name| UnhealthyNode { name: name.to_string() }));
        if !unhealthy.is_empty() && unhealthy != self.status.unhealthy_nodes {
            let message =
                format!("There is no replacement yet for unhealthy node(s): {}", failed.join(", "));
            self.events.push(Event::warning("SecondPassFailed", message));
        }
        if placements.is_some() || unhealthy != self.status.unhealthy_nodes {
            self.status.unhealthy_nodes = unhealthy;
            self.raise_urgency(Urgency::Urgent);
        }
    }
}
