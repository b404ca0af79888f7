//! The rules for the labels and annotations that every owner may carry.

use kube::core::DynamicObject;
use sluice_crds::keys::{
    ADMISSION_GATED_BY, ELASTIC_JOB, MAX_EXEC_TIME, PREBUILT_WORKLOAD, PRIORITY_CLASS, QUEUE_NAME,
    STOPPING,
};
use sluice_crds::validation::{FieldError, admission_gates, is_subdomain};

use super::{Owner, is_suspended};
use crate::webhooks::hooks::{
    annotation, annotation_path, fault, field, label, label_path, topology,
};

pub(super) const LABELS: &[&str] = &[QUEUE_NAME, PRIORITY_CLASS, MAX_EXEC_TIME, PREBUILT_WORKLOAD];
pub(super) const ANNOTATIONS: &[&str] = &[PREBUILT_WORKLOAD, ELASTIC_JOB, ADMISSION_GATED_BY];

pub(in crate::webhooks::hooks) const IMMUTABLE: &str =
    "field is immutable unless the job is suspended";
const NOT_A_NAME: &str = "must be a lowercase RFC 1123 subdomain";

/// Suspended, with no stop still under way.
pub(in crate::webhooks::hooks) fn is_stopped(owner: &DynamicObject) -> bool {
    is_suspended(owner) && annotation(owner, STOPPING) != Some("true")
}

/// What is wrong with an owner, whatever it was before.
pub(super) fn faults<K: Owner>(owner: &DynamicObject) -> Vec<FieldError> {
    let mut faults = Vec::new();
    if label(owner, QUEUE_NAME).is_some_and(|queue| !is_subdomain(queue)) {
        faults.push(fault(label_path(QUEUE_NAME), NOT_A_NAME));
    }
    if prebuilt_workload(owner).is_some_and(|name| !is_subdomain(name)) {
        faults.push(fault(prebuilt_workload_path(owner), NOT_A_NAME));
    }
    let max_exec_time = owner
        .metadata
        .labels
        .as_ref()
        .and_then(|labels| labels.get(MAX_EXEC_TIME));
    if max_exec_time.is_some_and(|seconds| !seconds.parse::<i32>().is_ok_and(|seconds| seconds > 0))
    {
        faults.push(fault(
            label_path(MAX_EXEC_TIME),
            format_args!("must be an integer from 1 to {}", i32::MAX),
        ));
    }
    if is_elastic(owner) {
        faults.push(fault(
            annotation_path(ELASTIC_JOB),
            "elastic jobs are not supported yet",
        ));
    }
    faults.extend(gate_faults(owner, None));
    let annotations = &field(owner, K::TEMPLATE_METADATA)["annotations"];
    faults.extend(topology::faults(
        K::TEMPLATE_METADATA,
        annotations,
        K::pod_count(owner),
    ));
    faults.extend(K::faults(owner));
    faults
}

/// What is wrong with a change.
pub(super) fn update_faults<K: Owner>(new: &DynamicObject, old: &DynamicObject) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let stopped = is_stopped(new);
    let changed = |key| label(new, key) != label(old, key);
    if changed(QUEUE_NAME) && !stopped {
        faults.push(fault(label_path(QUEUE_NAME), IMMUTABLE));
    }
    match (label(old, PRIORITY_CLASS), label(new, PRIORITY_CLASS)) {
        (Some(_), None) => faults.push(fault(label_path(PRIORITY_CLASS), "cannot be removed")),
        (None, Some(_)) if !stopped => {
            faults.push(fault(
                label_path(PRIORITY_CLASS),
                "cannot be added to a non-suspended workload",
            ));
        }
        _ => {}
    }
    if prebuilt_workload(new) != prebuilt_workload(old) && !stopped {
        faults.push(fault(prebuilt_workload_path(new), IMMUTABLE));
    }
    if changed(MAX_EXEC_TIME) && !(stopped && is_stopped(old)) {
        faults.push(fault(label_path(MAX_EXEC_TIME), IMMUTABLE));
    }
    if is_elastic(new) != is_elastic(old) {
        faults.push(fault(annotation_path(ELASTIC_JOB), "field is immutable"));
    }
    // The value's own faults are reported by `faults`.
    let own = gate_faults(new, None);
    faults.extend(
        gate_faults(new, Some(old))
            .into_iter()
            .filter(|fault| !own.contains(fault)),
    );
    faults.extend(K::update_faults(new, old));
    faults
}

fn gate_faults(new: &DynamicObject, old: Option<&DynamicObject>) -> Vec<FieldError> {
    let gates = |owner| annotation(owner, ADMISSION_GATED_BY);
    admission_gates(
        &annotation_path(ADMISSION_GATED_BY),
        gates(new),
        old.map(gates),
    )
}

fn is_elastic(owner: &DynamicObject) -> bool {
    annotation(owner, ELASTIC_JOB) == Some("true")
}

fn prebuilt_annotation(owner: &DynamicObject) -> Option<&str> {
    annotation(owner, PREBUILT_WORKLOAD).filter(|name| !name.is_empty())
}

fn prebuilt_workload(owner: &DynamicObject) -> Option<&str> {
    prebuilt_annotation(owner).or_else(|| label(owner, PREBUILT_WORKLOAD))
}

fn prebuilt_workload_path(owner: &DynamicObject) -> String {
    match prebuilt_annotation(owner) {
        Some(_) => annotation_path(PREBUILT_WORKLOAD),
        None => label_path(PREBUILT_WORKLOAD),
    }
}
