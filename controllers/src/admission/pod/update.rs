//! What may change on a pod that exists. Its owner is never looked up, since it may be gone.

use kube::core::DynamicObject;
use serde_json::Value;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys::{MANAGED, POD_SET, QUEUE_NAME, SUSPENDING_PARENT, WORKLOAD};
use sluice_crds::validation::FieldError;

use super::{
    controlling_job, group, holds_pods, is_queueable, is_queueable_in_cel, parents, spark,
};
use crate::admission::cel::{self, Field, NEW, OLD};
use crate::admission::{
    annotation, annotation_path, fault, field, gates, label, label_path, rules, shape,
};
use crate::model::object;
use crate::scope::{has_foreign_parent, wants_queue};

pub(super) const UNLESS_GATED: &str = "field is immutable unless the pod is gated";
const SET_BY_SLUICE: &str = "field is immutable, since Sluice sets it when the pod is created";

/// In CEL: the updates in which [`faults`] may find a fault.
pub(super) fn condition(config: &Configuration) -> String {
    let has_gate = |object, gate| cel::has_gate(object, "spec", gate);
    let lifted = |gate| format!("{} && !{}", has_gate(OLD, gate), has_gate(NEW, gate));
    let resized_ungated = format!(
        "{} && !{}",
        Field::at("subResource").is("request", "resize"),
        has_gate(OLD, gates::ADMISSION),
    );
    let mut conditions = Vec::new();
    if config.integrations.has(Framework::JOB) {
        conditions.push(lifted(gates::ELASTIC));
        conditions.push(format!(
            "{} && ({resized_ungated} || {})",
            of_started_job_in_cel(OLD),
            cel::any_changed([Field::annotation(WORKLOAD), Field::label(POD_SET)]),
        ));
    }
    if holds_pods(config) {
        let marks = [Field::label(MANAGED), Field::annotation(SUSPENDING_PARENT)];
        let guarded = (rules::queueing_keys().into_iter())
            .chain(rules::workload_keys())
            .chain(group::keys())
            .chain([Field::label(POD_SET)]);
        conditions.push(cel::any_changed(marks));
        conditions.push(spark::update_condition());
        conditions.push(format!(
            "({} || {} || {} && {}) && {}",
            Field::label(MANAGED).is_set(OLD),
            super::has_parent_in_cel(config, OLD),
            super::has_foreign_parent_in_cel(config, OLD),
            has_gate(OLD, gates::ADMISSION),
            cel::any([lifted(gates::ADMISSION), resized_ungated, cel::any_changed(guarded)]),
        ));
    }
    if config.integrations.has(Framework::POD) || config.extensions.spark {
        conditions.push(format!(
            "{} && !{} && {} && {}",
            is_queueable_in_cel(config),
            cel::names_queue(OLD, "metadata"),
            cel::names_queue(NEW, "metadata"),
            cel::wants_queue(config, NEW),
        ));
    }
    cel::any(conditions)
}

pub(super) fn of_started_job_in_cel(object: &str) -> String {
    let Framework { group, kind, .. } = Framework::JOB;
    format!(
        "{} && {}",
        Field::annotation(WORKLOAD).is_set(object),
        cel::controlled_by(object, group, kind)
    )
}

pub(super) fn faults(
    config: &Configuration,
    new: &DynamicObject,
    old: &DynamicObject,
) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let parent = annotation(old, SUSPENDING_PARENT);
    // The pod's controller has yet to say which group it is in, and to hand it over with the label.
    let awaits_parent = has_foreign_parent(config, &old.metadata)
        && label(old, MANAGED).is_none()
        && has_gate(old, gates::ADMISSION);
    // Kueue gives a StatefulSet's pod the label only some time after its creation.
    let held = holds_pods(config) && label(old, MANAGED).is_some()
        || parents(config).any(|(framework, _)| parent == Some(framework.name))
        || awaits_parent;
    let of_job = config.integrations.has(Framework::JOB)
        && controlling_job(old).is_some()
        && object::annotation(&old.metadata, WORKLOAD).is_some();

    if config.integrations.has(Framework::JOB) {
        faults.extend(lift_fault(new, old, gates::ELASTIC));
    }
    if (held || of_job) && label(new, POD_SET) != label(old, POD_SET) {
        faults.push(fault(
            label_path(POD_SET),
            "field is immutable, since it says which quota the pod runs on",
        ));
    }
    if of_job && annotation(new, WORKLOAD) != annotation(old, WORKLOAD) {
        faults.push(fault(annotation_path(WORKLOAD), SET_BY_SLUICE));
    }
    // An elastic Job's pod is charged as its template, also while it is gated.
    if (held || of_job) && !has_gate(old, gates::ADMISSION) {
        faults.extend(growth_faults(field(new, "spec"), field(old, "spec")));
    }
    if holds_pods(config) {
        if label(new, MANAGED) != label(old, MANAGED) && !awaits_parent {
            faults.push(fault(label_path(MANAGED), SET_BY_SLUICE));
        }
        if annotation(new, SUSPENDING_PARENT) != parent {
            faults.push(fault(annotation_path(SUSPENDING_PARENT), SET_BY_SLUICE));
        }
    }
    if held {
        faults.extend(lift_fault(new, old, gates::ADMISSION));
        faults.extend(rules::new_faults(super::faults, new, Some(old)));
        faults.extend(rules::update_faults(new, old, is_stopped, UNLESS_GATED));
    }
    if held && !awaits_parent {
        faults.extend(group::update_faults(new, old, has_gate(new, gates::ADMISSION)));
    }
    let objection = match (label(old, QUEUE_NAME), label(new, QUEUE_NAME)) {
        (Some(_), None) if held => Some(
            "cannot be removed from a queued pod; name another queue while it is gated, or delete it",
        ),
        (None, Some(_))
            if !held && is_queueable(config, new) && wants_queue(config, &new.metadata) =>
        {
            Some(
                "cannot be added to an existing pod, since only a new pod can be gated; create it again with the label",
            )
        }
        _ => None,
    };
    faults.extend(objection.map(|message| fault(label_path(QUEUE_NAME), message)));
    faults
}

fn lift_fault(new: &DynamicObject, old: &DynamicObject, gate: &str) -> Option<FieldError> {
    (has_gate(old, gate) && !has_gate(new, gate)).then(|| {
        fault(
            "spec.schedulingGates",
            format_args!(
                "the gate {gate} cannot be removed by hand: Sluice lifts it when the pod is admitted (see `kubectl get workloads`)"
            ),
        )
    })
}

fn growth_faults(new: &Value, old: &Value) -> Vec<FieldError> {
    let mut holders = vec![("spec".to_owned(), new, old)];
    for list in ["initContainers", "containers"] {
        let containers = new[list].as_array().into_iter().flatten().enumerate();
        holders.extend(containers.map(|(index, container)| {
            (format!("spec.{list}[{index}]"), container, &old[list][index])
        }));
    }
    let mut faults = Vec::new();
    for (path, new, old) in holders {
        let grown = shape::grown(&new["resources"]["requests"], &old["resources"]["requests"]);
        faults.extend(grown.map(|resource| {
            fault(
                format_args!("{path}.resources.requests[{resource}]"),
                "cannot grow once the pod is admitted, since no quota is reserved for more; create a larger pod instead",
            )
        }));
    }
    faults
}

fn has_gate(pod: &DynamicObject, gate: &str) -> bool {
    gates::has(field(pod, "spec"), gate)
}

fn is_stopped(pod: &DynamicObject) -> bool {
    has_gate(pod, gates::ADMISSION)
        || matches!(field(pod, "status.phase").as_str(), Some("Succeeded" | "Failed"))
}
