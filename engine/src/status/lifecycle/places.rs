//! Storing what was decided about a Workload's places.

use sluice_crds::UnhealthyNode;

use super::eviction::NODE_FAILURES;
use super::{Draft, Event, Urgency};
use crate::queueing::Revision;

/// The most that the schema allows.
const MAX_UNHEALTHY_NODES: usize = 8;
pub(super) const NO_REPLACEMENT: &str =
    "Workload was evicted as there was no replacement for unhealthy node(s)";

impl Draft<'_> {
    pub(super) fn follow_revision(&mut self) {
        let unchanged = Revision::default();
        let Revision { placements, failed, evicted_at } =
            self.entry.revision.as_deref().unwrap_or(&unchanged);
        let failed = &failed[..failed.len().min(MAX_UNHEALTHY_NODES)];
        if evicted_at.is_some() {
            return self.evict(
                NODE_FAILURES,
                "",
                &format!("{NO_REPLACEMENT}: {}", failed.join(", ")),
            );
        }
        let assignments =
            self.status.admission.iter_mut().flat_map(|it| &mut it.pod_set_assignments);
        for assignment in assignments {
            let index = self.record.pod_sets().iter().position(|it| *it.name == *assignment.name);
            if let Some(placement) =
                index.and_then(|index| placements.as_ref()?.get(index)?.as_ref())
            {
                assignment.topology_assignment = Some(placement.to_stored());
            }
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
