//! Whether a real pod is covered by a reservation.

use sluice_crds::Quantity;

use super::charge::reserved;
use crate::catalog::Catalog;
use crate::model::{DEVICE_CLAIMS, QueueId, RESOURCE_CLAIMS, Requests, Wait, WorkloadRecord};

/// What one pod set has reserved, while pods are being fitted into it. Pods may differ in size:
/// only their sum is checked against the reservation.
pub struct PodSetQuota<'a> {
    catalog: &'a Catalog,
    queue: QueueId,
    reserved: Requests,
    taken: Requests,
}

impl<'a> PodSetQuota<'a> {
    pub(crate) fn new(
        catalog: &'a Catalog,
        record: &WorkloadRecord,
        queue: QueueId,
        pod_set: &str,
        places: i32,
    ) -> Option<Self> {
        let assignments = &record.reservation()?.pod_set_assignments;
        let all = reserved(record, assignments.iter().find(|it| it.name == pod_set)?);
        let reserved = all.scaled_to(places.min(all.pods));
        Some(Self { catalog, queue, reserved, taken: Requests::default() })
    }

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
                return Err(Wait::Unsupported(DEVICE_CLAIMS).message(&self.catalog.names));
            } else if request > left && !self.catalog.is_free(self.queue, resource) {
                let [request, left] = [request, left].map(|it| Quantity::from_amount(resource, it));
                return Err(format!(
                    "it requests {request} of {resource}, and {left} is reserved for it"
                ));
            }
        }
        Ok(())
    }
}
