//! What a pod says about its group.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys::{
    POD_GROUP_NAME as NAME, POD_GROUP_POD_INDEX, POD_GROUP_POD_INDEX_LABEL,
    POD_GROUP_TOTAL_COUNT as TOTAL_COUNT, PREBUILT_WORKLOAD, RETRIABLE_IN_GROUP, ROLE_HASH,
};
use sluice_crds::validation::{FieldError, is_dns_label, is_subdomain};

use super::update::UNLESS_GATED;
use crate::admission::rules::{
    IMMUTABLE, NOT_A_NAME, annotation_or_label, annotation_or_label_path,
};
use crate::admission::{Faults, Update, annotation, fault, field, label, shape};
use crate::model::field::Field;
use crate::model::object;

pub(super) fn keys() -> [Field; 5] {
    [
        Field::label(NAME),
        Field::annotation(NAME),
        Field::annotation(TOTAL_COUNT),
        Field::annotation(ROLE_HASH),
        Field::annotation(RETRIABLE_IN_GROUP),
    ]
}

/// A merge patch that gives a member its role and its rank.
pub(super) fn marks(pod: &DynamicObject) -> Value {
    let role = object::annotation(&pod.metadata, ROLE_HASH)
        .map_or_else(|| shape::role_hash(field(pod, "spec")), str::to_owned);
    let mut metadata = json!({"annotations": {ROLE_HASH: role}});
    if let Some(rank) = annotation(pod, POD_GROUP_POD_INDEX_LABEL).and_then(|key| label(pod, key)) {
        metadata["labels"] = json!({POD_GROUP_POD_INDEX: rank});
    }
    json!({"metadata": metadata})
}

pub(super) fn total_count(pod: &DynamicObject) -> Option<i32> {
    let count = annotation(pod, TOTAL_COUNT)?.parse().ok();
    count.filter(|&count| count > 0)
}

pub(super) fn faults(pod: &DynamicObject) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let has_count = annotation(pod, TOTAL_COUNT).is_some();
    let name_path = annotation_or_label_path(pod, NAME);
    let Some(name) = annotation_or_label(pod, NAME) else {
        faults.add_if(has_count, name_path, format_args!("should be set, since {TOTAL_COUNT} is"));
        return faults;
    };
    faults.add_if(!is_subdomain(name), name_path, NOT_A_NAME);
    if total_count(pod).is_none() {
        let message = match has_count {
            true => format!("must be an integer from 1 to {}", i32::MAX),
            false => format!("should be set, since {NAME} is"),
        };
        faults.push(fault(Field::annotation(TOTAL_COUNT), message));
    }
    let has_bad_role = annotation(pod, ROLE_HASH).is_some_and(|role| !is_dns_label(role));
    let message = "must be a lowercase RFC 1123 label, since it names a pod set";
    faults.add_if(has_bad_role, Field::annotation(ROLE_HASH), message);
    let names_other = annotation_or_label(pod, PREBUILT_WORKLOAD).is_some_and(|it| it != name);
    let message = format!("must be the name of the pod's group, {name:?}");
    faults.add_if(names_other, annotation_or_label_path(pod, PREBUILT_WORKLOAD), message);
    faults
}

pub(super) fn update_faults(Update { new, old }: Update<'_>, gated: bool) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let changed = |key| annotation(new, key) != annotation(old, key);
    let is_moved = annotation_or_label(new, NAME) != annotation_or_label(old, NAME);
    faults.add_if(is_moved, annotation_or_label_path(new, NAME), IMMUTABLE);
    faults.add_if(changed(ROLE_HASH), Field::annotation(ROLE_HASH), IMMUTABLE);
    faults.add_if(changed(TOTAL_COUNT) && !gated, Field::annotation(TOTAL_COUNT), UNLESS_GATED);
    let is_withdrawn = changed(RETRIABLE_IN_GROUP)
        && annotation(old, RETRIABLE_IN_GROUP) == Some("false")
        && annotation_or_label(old, NAME).is_some();
    let message = "cannot be withdrawn once it is \"false\"";
    faults.add_if(is_withdrawn, Field::annotation(RETRIABLE_IN_GROUP), message);
    faults
}
