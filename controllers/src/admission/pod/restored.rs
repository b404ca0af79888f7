//! A pod that is created from a copy of an earlier one, as when a backup is restored.
//!
//! The copy has no controller, and carries the marks of an admission that is not its own.

use crate::kinds::Config;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::Framework;
use sluice_crds::keys::{
    CLUSTER_QUEUE_NAME, EXECUTOR_LOG, LOCAL_QUEUE, LOCAL_QUEUE_NAME, POD_GROUP_NAME,
    POD_GROUP_TOTAL_COUNT, POD_SET, PREBUILT_WORKLOAD, QUEUE_NAME, SLICE_NAME, SPARK_STARTED,
    SUSPENDING_PARENT, WORKLOAD,
};

use crate::admission::{annotation, label, merged};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::controller;

/// The copy of a started pod. The copy of a Job's pod has no other sign of its queue.
pub(super) fn was_started() -> Rule {
    let names_queue =
        Field::label(LOCAL_QUEUE_NAME).is_set() | Field::annotation(LOCAL_QUEUE).is_set();
    Field::label(POD_SET).is_set() & names_queue & !Rule::HAS_CONTROLLER
}

/// The pod as it would be submitted anew, to the queue that it ran in.
pub(super) fn as_resubmitted(config: &Config, pod: &DynamicObject) -> DynamicObject {
    let mut changes = Vec::new();
    if controller(&pod.metadata).is_some() {
        return pod.clone();
    }
    if label(pod, POD_SET).is_some() {
        let queue = label(pod, QUEUE_NAME)
            .or(label(pod, LOCAL_QUEUE_NAME))
            .or(annotation(pod, LOCAL_QUEUE));
        changes.push(json!({"metadata": {"labels": {QUEUE_NAME: queue}}}));
        // The scheduler chose the node, since a pod that waits for admission cannot name one.
        changes.push(json!({"spec": {"nodeName": null}}));
        let marks =
            [POD_SET, LOCAL_QUEUE, LOCAL_QUEUE_NAME, CLUSTER_QUEUE_NAME, WORKLOAD, SLICE_NAME];
        changes.extend(removals(pod, &marks));
        changes.extend(removals(pod, &[SPARK_STARTED, EXECUTOR_LOG]));
    }
    // Kueue makes a pod group of a StatefulSet's pods.
    if config.integrations.has(Framework::STATEFUL_SET)
        && annotation(pod, SUSPENDING_PARENT) == Some(Framework::STATEFUL_SET.name)
    {
        changes.extend(removals(pod, &[POD_GROUP_NAME, POD_GROUP_TOTAL_COUNT, PREBUILT_WORKLOAD]));
    }
    merged(pod, &changes)
}

/// Merge patches that remove these keys, be they labels or annotations.
fn removals(pod: &DynamicObject, keys: &[&str]) -> Vec<Value> {
    let removal = |map: &str, key: &str| json!({"metadata": {map: {key: null}}});
    let mut removals = Vec::new();
    for &key in keys {
        removals.extend(label(pod, key).map(|_| removal("labels", key)));
        removals.extend(annotation(pod, key).map(|_| removal("annotations", key)));
    }
    removals
}
