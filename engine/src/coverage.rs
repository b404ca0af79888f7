//! Whether a real pod is paid for.

use std::collections::HashMap;

use sluice_crds::config::QuotaCheckStrategy;
use sluice_crds::{Quantity, ResourceList};

use crate::quota::{Amount, stored_amount};
use crate::workload::{Environment, charged_requests};
use crate::{Engine, ObjectKey, PodShape};

impl Engine {
    /// Checks a real pod against one pod's part of the Workload's reservation. The error says what is beyond it.
    pub fn check_covered(
        &self,
        key: &ObjectKey,
        pod_set: &str,
        pod: &PodShape,
    ) -> Result<(), String> {
        let entry = self.entry(key).ok_or("it has no Workload")?;
        let assignments = entry
            .record
            .reservation()
            .into_iter()
            .flat_map(|admission| &admission.pod_set_assignments);
        let assignment = assignments
            .into_iter()
            .find(|assignment| assignment.name == pod_set)
            .ok_or("nothing is reserved for it")?;
        let declared = entry.record.pod_sets().iter().find(|declared| *declared.name == *pod_set);
        let count =
            assignment.count.or(declared.map(|declared| declared.count)).unwrap_or(1).max(1);
        let queue =
            entry.place.reservation().and_then(|held| self.queues[held.queue].config.as_ref());
        let is_free = |resource: &str| {
            self.settings.resources.quota_check_strategy == QuotaCheckStrategy::IgnoreUndeclared
                && !self
                    .names
                    .resources
                    .find(resource)
                    .zip(queue)
                    .is_some_and(|(id, config)| config.covers(id))
        };
        for (resource, request) in self.requests_of(pod, None)? {
            let total = assignment
                .resource_usage
                .get(&resource)
                .map_or(0, |total| stored_amount(&resource, *total));
            let reserved = total / Amount::from(count);
            if request.amount_of(&resource) > reserved && !is_free(&resource) {
                let reserved = Quantity::from_amount(&resource, reserved);
                return Err(format!(
                    "it requests {request} of {resource}, and {reserved} is reserved for it"
                ));
            }
        }
        Ok(())
    }

    /// Whether a reservation for `template`, if it were made now in `namespace`, would cover the real `pod`.
    pub fn would_cover(&self, namespace: &str, template: &PodShape, pod: &PodShape) -> bool {
        template.same_requests(pod)
            || self
                .requests_of(template, Some(namespace))
                .ok()
                .zip(self.requests_of(pod, None).ok())
                .is_some_and(|(offered, wanted)| {
                    wanted.iter().all(|(resource, amount)| {
                        *amount <= offered.get(resource).copied().unwrap_or(Quantity::ZERO)
                    })
                })
    }

    /// A real pod has had the defaults of its namespace applied already, so it is given none.
    fn requests_of(&self, pod: &PodShape, namespace: Option<&str>) -> Result<ResourceList, String> {
        let none = HashMap::new();
        let environment = Environment {
            limit_ranges: namespace.and_then(|namespace| self.catalog.limit_ranges.get(namespace)),
            overheads: if namespace.is_some() { &self.catalog.overheads } else { &none },
            resources: &self.settings.resources,
        };
        charged_requests(pod, &environment).map_err(|wait| wait.message(&self.names))
    }
}
