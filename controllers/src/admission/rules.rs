//! The rules for the labels and annotations that several kinds may carry.
//!
//! Every kind has the *queueing* keys. Jobs and Pods also have the *workload* keys, which describe
//! one Workload.

use crate::kinds::Config;
use kube::ResourceExt;
use kube::core::DynamicObject;
use sluice_crds::config::Framework;
use sluice_crds::keys::{
    ADMISSION_GATED_BY, ELASTIC_JOB, MAX_EXEC_TIME, PREBUILT_WORKLOAD, PRIORITY_CLASS, QUEUE_NAME,
};
use sluice_crds::validation::{FieldError, admission_gates, is_subdomain};

use super::{Faults, Review, TEMPLATE_METADATA, Update, annotation, fault, field, label};
use crate::model::field::Field;
use crate::scope::wants_queue;

pub(super) const IMMUTABLE: &str = "field is immutable";
pub(super) const NOT_A_NAME: &str = "must be a lowercase RFC 1123 subdomain";

pub(super) fn queueing_keys() -> [Field; 4] {
    [
        Field::label(QUEUE_NAME),
        Field::label(PRIORITY_CLASS),
        Field::annotation(ELASTIC_JOB),
        Field::annotation(ADMISSION_GATED_BY),
    ]
}

pub(super) fn workload_keys() -> [Field; 3] {
    [
        Field::label(MAX_EXEC_TIME),
        Field::label(PREBUILT_WORKLOAD),
        Field::annotation(PREBUILT_WORKLOAD),
    ]
}

/// What was accepted before is no reason to refuse an unrelated edit.
pub(super) fn new_faults(
    faults: impl Fn(&DynamicObject) -> Vec<FieldError>,
    new: &DynamicObject,
    accepted: Option<&DynamicObject>,
) -> Vec<FieldError> {
    let known = accepted.map(&faults).unwrap_or_default();
    let mut faults = faults(new);
    faults.retain(|fault| !known.contains(fault));
    faults
}

pub(super) fn queueing_faults(object: &DynamicObject) -> Vec<FieldError> {
    let mut faults = gate_faults(object, None);
    let has_bad_name = label(object, QUEUE_NAME).is_some_and(|queue| !is_subdomain(queue));
    faults.add_if(has_bad_name, Field::label(QUEUE_NAME), NOT_A_NAME);
    faults
}

pub(super) fn workload_faults(object: &DynamicObject) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let has_bad_name =
        annotation_or_label(object, PREBUILT_WORKLOAD).is_some_and(|name| !is_subdomain(name));
    faults.add_if(has_bad_name, annotation_or_label_path(object, PREBUILT_WORKLOAD), NOT_A_NAME);
    let seconds = object.labels().get(MAX_EXEC_TIME).map(|text| text.parse::<i32>());
    let message = format!("must be an integer from 1 to {}", i32::MAX);
    faults.add_if(!matches!(seconds, None | Some(Ok(1..))), Field::label(MAX_EXEC_TIME), message);
    faults
}

/// For the kinds that cannot be elastic.
pub(super) fn elastic_fault(object: &DynamicObject, kind: &str) -> Option<FieldError> {
    let message = format_args!("elastic job is not supported for a {kind}");
    is_elastic(object).then(|| fault(Field::annotation(ELASTIC_JOB), message))
}

/// What is wrong with a change of the queueing keys, but for the queue itself.
pub(super) fn queueing_update_faults(update: Update<'_>, stopped: bool) -> Vec<FieldError> {
    let Update { new, old } = update;
    let mut faults = Vec::new();
    let [had_class, has_class] = [old, new].map(|it| label(it, PRIORITY_CLASS).is_some());
    faults.add_if(had_class && !has_class, Field::label(PRIORITY_CLASS), "cannot be removed");
    let message = "cannot be added to a non-suspended workload";
    faults.add_if(!had_class && has_class && !stopped, Field::label(PRIORITY_CLASS), message);
    faults.add_if(is_elastic(new) != is_elastic(old), Field::annotation(ELASTIC_JOB), IMMUTABLE);
    // The value's own faults are reported by `queueing_faults`.
    let own = gate_faults(new, None);
    faults.extend(gate_faults(new, Some(old)).into_iter().filter(|fault| !own.contains(fault)));
    faults
}

/// What is wrong with a change of either set of keys. `immutable` says when it would be allowed.
pub(super) fn update_faults(
    update @ Update { new, old }: Update<'_>,
    is_stopped: &dyn Fn(&DynamicObject) -> bool,
    immutable: &str,
) -> Vec<FieldError> {
    let stopped = is_stopped(new);
    let mut faults = queueing_update_faults(update, stopped);
    let changed = |key| label(new, key) != label(old, key);
    faults.add_if(changed(QUEUE_NAME) && !stopped, Field::label(QUEUE_NAME), immutable);
    let [prebuilt, before] = [new, old].map(|it| annotation_or_label(it, PREBUILT_WORKLOAD));
    let is_swapped = prebuilt != before && !(stopped || is_elastic(new));
    faults.add_if(is_swapped, annotation_or_label_path(new, PREBUILT_WORKLOAD), immutable);
    let stays_stopped = stopped && is_stopped(old);
    faults.add_if(changed(MAX_EXEC_TIME) && !stays_stopped, Field::label(MAX_EXEC_TIME), immutable);
    faults
}

fn gate_faults(new: &DynamicObject, old: Option<&DynamicObject>) -> Vec<FieldError> {
    let gates = |object| annotation(object, ADMISSION_GATED_BY);
    admission_gates(&Field::annotation(ADMISSION_GATED_BY).to_string(), gates(new), old.map(gates))
}

/// A warning for a queue label that has no effect, for either reason below.
pub(super) fn void_label(review: &Review<'_>, kind: &str) -> Option<String> {
    overruled_label(review.config, review.new).or_else(|| misplaced_label(review, kind))
}

/// A warning for a queue label that an external framework's claim makes void.
pub(super) fn overruled_label(config: &Config, object: &DynamicObject) -> Option<String> {
    (label(object, QUEUE_NAME).is_some() && !wants_queue(config).holds_for(object)).then(|| {
        format!(
            "the label {QUEUE_NAME} has no effect here: the controller is one of integrations.externalFrameworks, and is queued in this object's place"
        )
    })
}

/// A warning for a queue label in the template that differs from the object's own.
pub(super) fn misplaced_label(review: &Review<'_>, kind: &str) -> Option<String> {
    let &Review { config, new: object, .. } = review;
    if config.integrations.has(Framework::POD) && !wants_queue(config).holds_for(object) {
        // There the template's label queues the pods one by one.
        return None;
    }
    let in_template = field(object, TEMPLATE_METADATA)["labels"][QUEUE_NAME].as_str()?;
    (in_template != label(object, QUEUE_NAME).unwrap_or_default()).then(|| {
        format!(
            "the label {QUEUE_NAME} has no effect in {TEMPLATE_METADATA}.labels; it belongs in the {kind}'s own metadata.labels"
        )
    })
}

pub(super) fn is_elastic(object: &DynamicObject) -> bool {
    annotation(object, ELASTIC_JOB) == Some("true")
}

/// The value of a key that may be an annotation or a label. A non-empty annotation wins.
pub(super) fn annotation_or_label<'a>(object: &'a DynamicObject, key: &str) -> Option<&'a str> {
    crate::model::object::annotation(&object.metadata, key).or_else(|| label(object, key))
}

pub(super) fn annotation_or_label_path(object: &DynamicObject, key: &'static str) -> Field {
    match crate::model::object::annotation(&object.metadata, key) {
        Some(_) => Field::annotation(key),
        None => Field::label(key),
    }
}
