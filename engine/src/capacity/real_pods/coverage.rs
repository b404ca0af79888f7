//! Whether a real pod is covered by a reservation.

use sluice_crds::Quantity;
use sluice_crds::config::QuotaCheckStrategy;

use super::charge::reserved;
use super::requests::PODS;
use super::{RESOURCE_CLAIMS, Requests};
use crate::model::ids::QueueId;
use crate::model::wait::{DEVICE_CLAIMS, Wait};
use crate::model::workload::Environment;
use crate::{Engine, ObjectKey, PodShape};

/// What one pod set has reserved, while pods are being fitted into it. Pods may differ in size:
/// only their sum is checked against the reservation.
pub struct PodSetQuota<'a> {
    engine: &'a Engine,
    queue: QueueId,
    reserved: Requests,
    taken: Requests,
}

impl PodSetQuota<'_> {
    /// Counts a pod that runs, whether or not it fits.
    pub fn occupy(&mut self, pod: &Requests) {
        self.taken.add(pod);
    }

    /// How many more pods may run, whatever their size.
    pub fn free_slots(&self) -> usize {
        self.reserved.pods.saturating_sub(self.taken.pods).try_into().unwrap_or(0)
    }

    /// The error says what the pod needs beyond what is left.
    pub fn check(&self, pod: &Requests) -> Result<(), String> {
        for (resource, request) in pod.amounts() {
            let left = (self.reserved.get(resource) - self.taken.get(resource)).max(0);
            if &**resource == RESOURCE_CLAIMS {
                return Err(Wait::Unsupported(DEVICE_CLAIMS).message(&self.engine.names));
            } else if request > left && !self.engine.is_free(self.queue, resource) {
                let [request, left] = [request, left].map(|it| Quantity::from_amount(resource, it));
                return Err(format!(
                    "it requests {request} of {resource}, and {left} is reserved for it"
                ));
            }
        }
        Ok(())
    }
}

impl Engine {
    /// The part of a Workload's stored reservation that is for at most `places` pods of one pod set.
    pub fn room(&self, key: &ObjectKey, pod_set: &str, places: i32) -> Option<PodSetQuota<'_>> {
        let entry = self.entry(key)?;
        let assignments = &entry.record.reservation()?.pod_set_assignments;
        let assignment = assignments.iter().find(|assignment| assignment.name == pod_set)?;
        let reserved = reserved(&entry.record, assignment);
        Some(PodSetQuota {
            engine: self,
            queue: entry.queue_state.reservation()?.queue,
            reserved: reserved.scaled_to(places.min(reserved.pods)),
            taken: Requests::default(),
        })
    }

    /// What a pod would request, if it were made from `template` in `namespace` now.
    pub fn estimate(&self, namespace: &str, template: &PodShape) -> Option<Requests> {
        let environment = Environment {
            limit_ranges: self.catalog.limit_ranges.get(namespace),
            overheads: &self.catalog.overheads,
            resources: &self.settings.resources,
        };
        Requests::in_environment(template, &environment)
    }

    /// Whether pods may use the resource in this queue without any quota of it.
    pub(super) fn is_free(&self, queue: QueueId, resource: &str) -> bool {
        let is_lenient =
            self.settings.resources.quota_check_strategy == QuotaCheckStrategy::IgnoreUndeclared;
        let is_covered = (self.names.resources.find(resource))
            .zip(self.queues[queue].config.as_ref())
            .is_some_and(|(id, config)| config.covers(id));
        !is_covered && (resource == PODS || (is_lenient && resource != RESOURCE_CLAIMS))
    }
}
