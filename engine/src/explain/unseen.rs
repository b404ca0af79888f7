//! Quota that is held by Workloads that the caller may not read, or by pods with no Workload.

use sluice_crds::{
    Admission, ClusterQueue, PodSetAssignment, Quantity, Workload, WorkloadStatus, keys,
};

use crate::capacity::quota::{FlavorResource, stored_amount};
use crate::capacity::real_pods::LeftoverMark;
use crate::model::conditions::ConditionSetter;
use crate::{Engine, WorkloadRecord};

impl WorkloadRecord {
    /// Every real Workload has a namespace.
    pub(crate) fn is_unseen(&self) -> bool {
        self.key.namespace.is_empty()
    }
}

impl Engine {
    /// Charges what the queue's status reports beyond the Workloads that have been set, to a stand-in
    /// that outranks them all. To be called before the first [`Engine::schedule`]. For a caller who has
    /// set every Workload, the rest can only be pods that no reservation covers.
    pub fn charge_unseen(&mut self, queue: &ClusterQueue, has_every_workload: bool) {
        let name = queue.metadata.name.clone().unwrap_or_default();
        let id = self.queue_id(&name);
        let pending = &mut self.queues[id].counters.pending;
        let reported = queue.status.iter().filter(|_| !has_every_workload);
        *pending = reported.map(|status| status.pending_workloads).fold(*pending, i32::max);
        let mut pod_set_assignments = Vec::new();
        for flavor in queue.status.iter().flat_map(|status| &status.flavors_reservation) {
            let mut assignment = PodSetAssignment::default();
            for usage in &flavor.resources {
                let pair = FlavorResource {
                    flavor: self.names.flavors.intern(&flavor.name),
                    resource: self.names.resources.intern(&usage.name),
                };
                let seen = self.queues[id].counters.reserved.usage.get(pair);
                let rest = (stored_amount(&usage.name, usage.total) - seen).max(0);
                assignment.flavors.insert(usage.name.clone(), flavor.name.clone());
                assignment
                    .resource_usage
                    .insert(usage.name.clone(), Quantity::from_amount(&usage.name, rest));
            }
            pod_set_assignments.push(assignment);
        }
        let admission = Admission { cluster_queue: Some(name.clone()), pod_set_assignments };
        let stand_in = self.admitted_stand_in(Workload::new(&name, Default::default()), admission);
        let leftover = has_every_workload.then_some(LeftoverMark { leaving_since: None });
        self.set_workload(WorkloadRecord { priority: i32::MAX, leftover, ..stand_in });
    }

    /// The record of a Workload that is stored nowhere, and is only there to be charged.
    pub(crate) fn admitted_stand_in(
        &self,
        workload: Workload,
        admission: Admission,
    ) -> WorkloadRecord {
        let mut status = WorkloadStatus { admission: Some(admission), ..WorkloadStatus::default() };
        for kind in [keys::QUOTA_RESERVED, keys::ADMITTED, keys::PODS_READY] {
            ConditionSetter { now: self.now, generation: None }.set(
                &mut status.conditions,
                kind,
                true,
                kind,
                "",
            );
        }
        let record = WorkloadRecord::new(Workload { status: Some(status), ..workload });
        WorkloadRecord { active: true, ..record }
    }
}
