//! The pods of a Spark application.
//!
//! Spark's own label only says which role a pod claims. The mark [`SPARK_ROLE`] says that it was queued
//! as such, and is given here alone.

use crate::kinds::Config;
use json_patch::merge;
use k8s_openapi::api::core::v1::Pod;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::Framework;
use sluice_crds::keys::{
    LOCAL_QUEUE_NAME, MANAGED, POD_GROUP_NAME, POD_SET, PREBUILT_WORKLOAD, QUEUE_NAME, SPARK_ROLE,
};
use sluice_crds::validation::FieldError;

use super::Hold;
use crate::admission::rules::{annotation_or_label, annotation_or_label_path};
use crate::admission::{Faults, Review, annotation, fault, field, label};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::{Kind, controller};
use crate::prepare::items;
use crate::scope::{DRIVER, EXECUTOR, SPARK_CONF_VOLUME, SPARK_ROLE_LABEL, wants_queue};

/// These users remove the owner reference when a driver is deleted with `--cascade=orphan`.
const GARBAGE_COLLECTORS: [&str; 2] = [
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];
/// The keys by which a pod asks for a Workload other than its application's.
const OTHER_WORKLOADS: [&str; 2] = [POD_GROUP_NAME, PREBUILT_WORKLOAD];

pub(super) fn is_driver(config: &Config) -> Rule {
    Field::label(SPARK_ROLE_LABEL).is(DRIVER).only_if(config.extensions.spark)
}

pub(super) fn is_executor(config: &Config) -> Rule {
    let rule =
        Field::label(SPARK_ROLE_LABEL).is(EXECUTOR) & Rule::controlled_by("", Framework::POD.kind);
    rule.only_if(config.extensions.spark)
}

/// The updates in which [`update_faults`] may find a fault.
pub(super) fn update_condition() -> Rule {
    let is_moved =
        Field::at("metadata.ownerReferences").changed() & !Rule::user_in(&GARBAGE_COLLECTORS);
    let mark = || Field::annotation(SPARK_ROLE);
    mark().changed()
        | (mark().is_set().before() & (Field::label(SPARK_ROLE_LABEL).changed() | is_moved))
}

/// Whether a driver is queued together with its executors. In client mode nothing says what the
/// executors will be, so the driver is queued as any other Pod. So is a driver that asks for another
/// Workload, if the Pod integration is on.
pub(super) fn leads_application(config: &Config, pod: &DynamicObject) -> bool {
    let volumes = items(field(pod, "spec.volumes"));
    let has_conf = volumes.iter().any(|it| it["name"] == SPARK_CONF_VOLUME);
    let names_other = OTHER_WORKLOADS.iter().any(|key| annotation_or_label(pod, key).is_some());
    let is_plain = if names_other { config.integrations.has(Framework::POD) } else { !has_conf };
    is_driver(config).holds_for(pod) && wants_queue(config).holds_for(pod) && !is_plain
}

/// `None` unless the new pod is an executor of a queued driver.
pub(super) fn hold_of_executor<'a>(review: &'a Review<'_>) -> Option<Hold<'a>> {
    let &Review { config, new, .. } = review;
    let driver = controller(&new.metadata)
        .filter(|_| is_executor(config).holds_for(new))
        .and_then(|reference| review.owner(Kind::of::<Pod>(), reference))?;
    let is_held = label(driver, MANAGED).is_some();
    if is_held && annotation(driver, SPARK_ROLE) == Some(DRIVER) {
        return Some(Hold::Executor(driver));
    }
    // A Job's pod is never held, and shows its queue by the labels of the start.
    let is_queued = is_held || label(driver, POD_SET).and(queue_of(driver)).is_some();
    (is_queued && is_driver(config).holds_for(driver)).then_some(Hold::ClientExecutor(driver))
}

/// A driver's last request can arrive after the driver is gone. Nothing says any more whether that
/// driver was queued, and the executor would run until the garbage collector deletes it.
pub(super) fn missing_driver_fault(review: &Review<'_>) -> Option<FieldError> {
    let &Review { config, new, .. } = review;
    let driver = controller(&new.metadata).filter(|_| is_executor(config).holds_for(new))?;
    let message = format_args!("the executor's driver {} no longer exists", driver.name);
    let is_gone = review.owner(Kind::of::<Pod>(), driver).is_none();
    is_gone.then(|| fault("metadata.ownerReferences", message))
}

/// The queue that a driver in client mode runs in, or waits in.
pub(super) fn queue_of(driver: &DynamicObject) -> Option<&str> {
    label(driver, LOCAL_QUEUE_NAME).or(label(driver, QUEUE_NAME))
}

/// A merge patch. `None` takes the mark away, as from the copy of a pod that had it.
pub(super) fn mark(role: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {SPARK_ROLE: role}}})
}

/// A merge patch after which the kubelet reports the last output of a container that fails. Spark
/// deletes a failed executor, and its log, within seconds.
pub(super) fn fall_back_to_logs(pod: &DynamicObject) -> Value {
    let mut containers = field(pod, "spec.containers").clone();
    for container in containers.as_array_mut().into_iter().flatten() {
        merge(container, &json!({"terminationMessagePolicy": "FallbackToLogsOnError"}));
    }
    json!({"spec": {"containers": containers}})
}

/// What is wrong with a new pod that is held in this role, or in none.
pub(super) fn faults(pod: &DynamicObject, role: Option<&str>) -> Vec<FieldError> {
    let Some(role) = role else {
        let message = "is set by Sluice on the pods of a queued Spark application, and this is not one; remove it";
        let forged =
            annotation(pod, SPARK_ROLE).map(|_| fault(Field::annotation(SPARK_ROLE), message));
        return forged.into_iter().collect();
    };
    let message = format!("cannot be set on a Spark {role}, which is queued with its application");
    let set = OTHER_WORKLOADS.into_iter().filter(|key| annotation_or_label(pod, key).is_some());
    set.map(|key| fault(annotation_or_label_path(pod, key), &message)).collect()
}

pub(super) fn update_faults(review: &Review<'_>, old: &DynamicObject) -> Vec<FieldError> {
    let new = review.new;
    let role = annotation(old, SPARK_ROLE);
    let controller = |pod: &DynamicObject| {
        controller(&pod.metadata)
            .map(|it| [&it.api_version, &it.kind, &it.name, &it.uid].map(String::clone))
    };
    let is_collector = review.meets(&Rule::user_in(&GARBAGE_COLLECTORS));
    let is_relabelled = label(new, SPARK_ROLE_LABEL) != label(old, SPARK_ROLE_LABEL);
    let is_moved = !is_collector && controller(new) != controller(old);
    let message =
        "field is immutable, since it says which Spark application's quota the pod runs on";
    let mut faults = Vec::new();
    faults.add_if(annotation(new, SPARK_ROLE) != role, Field::annotation(SPARK_ROLE), message);
    faults.add_if(role.is_some() && is_relabelled, Field::label(SPARK_ROLE_LABEL), message);
    faults.add_if(role == Some(EXECUTOR) && is_moved, "metadata.ownerReferences", message);
    faults
}
