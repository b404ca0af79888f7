//! What must hold of any one version of a Workload.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{FieldError, Report, admission_gates};
use crate::{
    Admission, PodSet, PodSetTopologyRequest, PodSetUpdate, Workload, WorkloadStatus, keys,
};

const MAX_MESSAGE_BYTES: usize = 32768;

/// Checks a Workload that is created, or updated from `old`, in its spec or its status.
///
/// A fault that `old` already had does not refuse an update, so that a Workload that was stored
/// with one can still be given a condition, or be deleted.
pub fn workload(new: &Workload, old: Option<&Workload>) -> Vec<FieldError> {
    let mut report = faults(new);
    if let Some(old) = old {
        if !report.0.is_empty() {
            let stored: HashSet<_> = faults(old).0.into_iter().collect();
            report.0.retain(|fault| !stored.contains(fault));
        }
        report.workload_update(new, old);
    }
    let gates = |workload| annotation(workload, keys::ADMISSION_GATED_BY);
    let path = format!("metadata.annotations[{}]", keys::ADMISSION_GATED_BY);
    report.0.extend(admission_gates(&path, gates(new), old.map(gates)));
    report.0
}

/// What is accepted in a Workload, but is probably a mistake.
pub fn workload_warnings(new: &Workload) -> Vec<FieldError> {
    let mut report = Report::default();
    for (i, pod_set) in new.spec.pod_sets.iter().enumerate() {
        let count = pod_set.topology_request.as_ref().and_then(|request| request.sub_group_count);
        let path = format_args!("spec.podSets[{i}].topologyRequest.subGroupCount");
        report.add_if(count.is_some_and(i32::is_negative), path, "should not be negative");
    }
    report.0
}

pub(super) fn annotation<'a>(workload: &'a Workload, key: &str) -> Option<&'a str> {
    let annotations = workload.metadata.annotations.as_ref()?;
    annotations.get(key).map(String::as_str)
}

pub(super) fn is_elastic(workload: &Workload) -> bool {
    annotation(workload, keys::ELASTIC_JOB) == Some("true")
}

fn faults(workload: &Workload) -> Report {
    let mut report = Report::default();
    report.pod_sets(workload);
    if let Some(status) = &workload.status {
        report.status(status, &workload.spec.pod_sets);
        if workload.has_condition(keys::QUOTA_RESERVED) {
            report.reservation(status.admission.as_deref(), &workload.spec.pod_sets);
        }
    }
    report
}

impl Report {
    fn pod_sets(&mut self, workload: &Workload) {
        let pod_sets = &workload.spec.pod_sets;
        for (i, pod_set) in pod_sets.iter().enumerate() {
            let path = format!("spec.podSets[{i}]");
            self.template(&format!("{path}.template"), &pod_set.template);
            if let Some(request) = &pod_set.topology_request {
                self.slices(&format!("{path}.topologyRequest"), request);
            }
            if pod_set.min_count.is_some() && is_elastic(workload) {
                let message = "partial admission and elastic job cannot be used together";
                self.add(format_args!("{path}.minCount"), message);
            }
        }
        let partial = pod_sets.iter().filter_map(|set| set.min_count);
        self.add_if(partial.count() > 1, "spec.podSets", "at most one podSet can use minCount");
    }

    fn slices(&mut self, path: &str, request: &PodSetTopologyRequest) {
        const LEVEL: &str = "podSetSliceRequiredTopology";
        const SIZE: &str = "podSetSliceSize";

        let level = &request.pod_set_slice_required_topology;
        let (field, message) = match (level, request.pod_set_slice_size) {
            (Some(_), None) => (SIZE, format!("must be set with {LEVEL}")),
            (None, Some(_)) => (LEVEL, format!("must be set with {SIZE}")),
            (Some(_), Some(..=0)) => (SIZE, "must be greater than 0".to_owned()),
            _ => return,
        };
        self.add(format_args!("{path}.{field}"), message);
    }

    fn status(&mut self, status: &WorkloadStatus, pod_sets: &[PodSet]) {
        for (i, condition) in status.conditions.iter().enumerate() {
            self.condition(&format!("status.conditions[{i}]"), condition);
        }
        for (i, check) in status.admission_checks.iter().enumerate() {
            for (j, update) in check.pod_set_updates.iter().enumerate() {
                let path = format!("status.admissionChecks[{i}].podSetUpdates[{j}]");
                self.pod_set_update(&path, update, pod_sets);
            }
        }
        for (i, pods) in status.reclaimable_pods.iter().enumerate() {
            let path = format!("status.reclaimablePods[{i}]");
            let pod_set = self.known_pod_set(&path, &pods.name, pod_sets);
            let Some(&PodSet { count, .. }) = pod_set else { continue };
            let message =
                format_args!("{} must be at most the pod set's count, {count}", pods.count);
            self.add_if(pods.count > count, format_args!("{path}.count"), message);
        }
    }

    /// The schema has the rest of the standard rules. Its length limit counts characters, and Kubernetes' counts bytes.
    fn condition(&mut self, path: &str, condition: &Condition) {
        self.label_key(format_args!("{path}.type"), &condition.type_);
        if condition.message.len() > MAX_MESSAGE_BYTES {
            let message = format!("must have at most {MAX_MESSAGE_BYTES} bytes");
            self.add(format_args!("{path}.message"), message);
        }
    }

    fn pod_set_update(&mut self, path: &str, update: &PodSetUpdate, pod_sets: &[PodSet]) {
        self.known_pod_set(path, &update.name, pod_sets);
        self.labels(format_args!("{path}.labels"), &update.labels);
        self.annotations(format_args!("{path}.annotations"), &update.annotations);
        self.labels(format_args!("{path}.nodeSelector"), &update.node_selector);
        self.tolerations(format_args!("{path}.tolerations"), &update.tolerations);
    }

    fn reservation(&mut self, admission: Option<&Admission>, pod_sets: &[PodSet]) {
        let Some(admission) = admission else {
            return self.add("status.admission", "must be set while QuotaReserved is True");
        };
        for (i, assignment) in admission.pod_set_assignments.iter().enumerate() {
            let path = format!("status.admission.podSetAssignments[{i}]");
            self.known_pod_set(&path, &assignment.name, pod_sets);
            let count = i128::from(assignment.count.unwrap_or(0));
            for (resource, &usage) in &assignment.resource_usage {
                let path = format!("{path}.resourceUsage[{}]", resource.escape_debug());
                self.not_negative(&path, usage);
                let is_uneven = count > 0 && usage.amount_of(resource) % count != 0;
                self.add_if(is_uneven, path, format_args!("{usage} is not a multiple of {count}"));
            }
        }
    }

    /// The pod set that the `name` under `path` refers to. It is a fault if there is none.
    fn known_pod_set<'a>(
        &mut self,
        path: &str,
        name: &str,
        pod_sets: &'a [PodSet],
    ) -> Option<&'a PodSet> {
        let found = pod_sets.iter().find(|pod_set| pod_set.name == name);
        if found.is_none() {
            self.invalid(format_args!("{path}.name"), name, "is not the name of a pod set");
        }
        found
    }
}
