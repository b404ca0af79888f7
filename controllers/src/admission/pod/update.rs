//! What may change on a pod that exists. Its owner is never looked up, since it may be gone.

use crate::kinds::Config;
use kube::core::DynamicObject;
use serde_json::Value;
use sluice_crds::keys::{MANAGED, POD_SET, QUEUE_NAME, SUSPENDING_PARENT, WORKLOAD};
use sluice_crds::validation::FieldError;

use super::{
    asks_for_queue, group, has_gate, has_parent, holds_pods, is_controlled_by_job, is_queueable,
    spark,
};
use crate::admission::{Faults, Update, annotation, fault, field, gates, label, rules, shape};
use crate::model::Rule;
use crate::model::field::Field;
use crate::prepare::items;
use crate::scope::{names_queue, wants_queue};

pub(super) const UNLESS_GATED: &str = "field is immutable unless the pod is gated";
const SET_BY_SLUICE: &str = "field is immutable, since Sluice sets it when the pod is created";

/// The updates in which [`faults`] may find a fault.
pub(super) fn condition(config: &Config) -> Rule {
    let lifted = |gate| has_gate(gate).before() & !has_gate(gate);
    let resized = || Rule::IS_RESIZE & !has_gate(gates::ADMISSION).before();
    let marks = [Field::annotation(WORKLOAD), Field::label(POD_SET)];
    let of_jobs = lifted(gates::ELASTIC)
        | (is_of_started_job(config).before() & (resized() | Rule::any_changed(marks)));
    let guarded = (rules::queueing_keys().into_iter())
        .chain(rules::workload_keys())
        .chain(group::keys())
        .chain([Field::label(POD_SET)]);
    let of_held = Rule::any_changed([Field::label(MANAGED), Field::annotation(SUSPENDING_PARENT)])
        | spark::update_condition()
        | (is_held(config).before()
            & (lifted(gates::ADMISSION) | resized() | Rule::any_changed(guarded)));
    let gains_queue = is_queueable(config)
        & !names_queue("metadata").before()
        & names_queue("metadata")
        & wants_queue(config);
    of_jobs.only_if(config.watches_batch_jobs()) | of_held.only_if(holds_pods(config)) | gains_queue
}

fn is_of_started_job(config: &Config) -> Rule {
    // A kind from a CRD may make its pods through any other kind.
    let of_custom_job =
        (Rule::HAS_CONTROLLER & !Field::label(MANAGED).is_set()).only_if(config.has_parents());
    (Field::annotation(WORKLOAD).is_set() & (is_controlled_by_job() | of_custom_job))
        .only_if(config.watches_batch_jobs())
}

/// Kueue gives a StatefulSet's pod the label only some time after its creation.
fn is_held(config: &Config) -> Rule {
    Field::label(MANAGED).is_set().only_if(holds_pods(config))
        | has_parent(config)
        | awaits_parent(config)
}

/// The pod's controller has yet to say which group it is in, and to hand it over with the label.
fn awaits_parent(config: &Config) -> Rule {
    config.has_foreign_parent() & !Field::label(MANAGED).is_set() & has_gate(gates::ADMISSION)
}

pub(super) fn faults(config: &Config, update: Update<'_>) -> Vec<FieldError> {
    let Update { new, old } = update;
    let mut faults = Vec::new();
    let changed = |key| annotation(new, key) != annotation(old, key);
    let [held, awaits_parent, of_job] =
        [is_held, awaits_parent, is_of_started_job].map(|rule| rule(config).holds_for(old));
    if config.watches_batch_jobs() {
        faults.extend(lift_fault(new, old, gates::ELASTIC));
    }
    let is_moved = label(new, POD_SET) != label(old, POD_SET);
    let message = "field is immutable, since it says which quota the pod runs on";
    faults.add_if((held || of_job) && is_moved, Field::label(POD_SET), message);
    faults.add_if(of_job && changed(WORKLOAD), Field::annotation(WORKLOAD), SET_BY_SLUICE);
    // An elastic Job's pod is charged as its template, also while it is gated.
    if (held || of_job) && !has_gate(gates::ADMISSION).holds_for(old) {
        faults.extend(growth_faults(field(new, "spec"), field(old, "spec")));
    }
    if holds_pods(config) {
        let is_relabelled = label(new, MANAGED) != label(old, MANAGED);
        faults.add_if(is_relabelled && !awaits_parent, Field::label(MANAGED), SET_BY_SLUICE);
        let is_reparented = changed(SUSPENDING_PARENT);
        faults.add_if(is_reparented, Field::annotation(SUSPENDING_PARENT), SET_BY_SLUICE);
    }
    if held {
        faults.extend(lift_fault(new, old, gates::ADMISSION));
        faults.extend(rules::new_faults(super::faults, new, Some(old)));
        faults.extend(rules::update_faults(update, &is_stopped, UNLESS_GATED));
    }
    if held && !awaits_parent {
        faults.extend(group::update_faults(update, has_gate(gates::ADMISSION).holds_for(new)));
    }
    let message = match (label(old, QUEUE_NAME), label(new, QUEUE_NAME)) {
        (Some(_), None) if held => {
            "cannot be removed from a queued pod; name another queue while it is gated, or delete it"
        }
        (None, Some(_)) if !held && asks_for_queue(config).holds_for(new) => {
            "cannot be added to an existing pod, since only a new pod can be gated; create it again with the label"
        }
        _ => return faults,
    };
    faults.push(fault(Field::label(QUEUE_NAME), message));
    faults
}

fn lift_fault(new: &DynamicObject, old: &DynamicObject, gate: &'static str) -> Option<FieldError> {
    let is_lifted = has_gate(gate).holds_for(old) && !has_gate(gate).holds_for(new);
    let message = format_args!(
        "the gate {gate} cannot be removed by hand: Sluice lifts it when the pod is admitted (see `kubectl get workloads`)"
    );
    is_lifted.then(|| fault("spec.schedulingGates", message))
}

fn growth_faults(new: &Value, old: &Value) -> Vec<FieldError> {
    let message = "cannot grow once the pod is admitted, since no quota is reserved for more; create a larger pod instead";
    let mut faults = Vec::new();
    let mut check = |path: &str, new: &Value, old: &Value| {
        for resource in shape::grown(&new["resources"]["requests"], &old["resources"]["requests"]) {
            faults.push(fault(format_args!("{path}.resources.requests[{resource}]"), message));
        }
    };
    check("spec", new, old);
    for list in ["initContainers", "containers"] {
        for (index, container) in items(&new[list]).iter().enumerate() {
            check(&format!("spec.{list}[{index}]"), container, &old[list][index]);
        }
    }
    faults
}

fn is_stopped(pod: &DynamicObject) -> bool {
    has_gate(gates::ADMISSION).holds_for(pod)
        || matches!(field(pod, "status.phase").as_str(), Some("Succeeded" | "Failed"))
}
