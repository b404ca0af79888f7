//! The Workload that stands for an owner.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};
use sluice_crds::keys;

use super::{OwnedPodSet, Owner, Submission};
use crate::cache::{Priority, WorkloadView};
use crate::model::object::ObjectRef;
pub(super) use crate::model::object::workload_name;

impl Submission {
    /// The submission of a group that has no pods left to read it from.
    pub(super) fn of_workload(workload: WorkloadView<'_>) -> Self {
        let record = workload.record;
        Self {
            object: workload.object(),
            is_deleting: false,
            wants_queue: true,
            queue_name: record.queue_name.clone(),
            priority_class: None,
            max_execution_seconds: record.max_execution_seconds,
            gates: record.gates.clone(),
            prebuilt: None,
            generation: 0,
            is_idle: false,
            stop: Some(workload.details.is_stopped_by_owner),
            created: Timestamp::UNIX_EPOCH,
            user: workload.details.user.clone(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
        }
    }
}

/// Names for the slices of an owner that grows. One generation can need several, when its pods turn
/// out larger than its template, and up to three exist at once.
pub(super) fn slice_names(submission: &Submission, starts_plain: bool) -> Vec<String> {
    let Submission { object, generation, .. } = submission;
    let suffixes = ["", "_1", "_2", "_3"].map(|attempt| Some(format!("{generation}{attempt}")));
    let suffixes = starts_plain.then_some(None).into_iter().chain(suffixes);
    suffixes.map(|suffix| workload_name(object, suffix.as_deref())).collect()
}

pub(super) fn workload(
    owner: &dyn Owner,
    name: &str,
    pod_sets: &[Arc<OwnedPodSet>],
    priority: Priority,
) -> Value {
    let submission = owner.submission();
    let mut metadata = json!({
        "name": name,
        "labels": submission.labels,
        "annotations": submission.annotations,
        "finalizers": [keys::RESOURCE_IN_USE],
    });
    if submission.is_elastic() {
        metadata["annotations"][keys::SLICE_NAME] = json!(name);
    }
    json_patch::merge(&mut metadata, &owner.ownership_metadata());
    let mut workload = submission.with_submitter(json!({
        "apiVersion": sluice_crds::API_VERSION,
        "kind": "Workload",
        "metadata": metadata,
        "spec": spec(submission, pod_sets, Some(priority)),
    }));
    if submission.stop == Some(true) {
        json_patch::merge(&mut workload, &stop(true));
    }
    workload
}

/// A merge patch that stops a Workload for its owner, or undoes that.
pub(super) fn stop(is_stopped: bool) -> Value {
    let annotations = json!({keys::STOP: is_stopped.then_some("true")});
    json!({"metadata": {"annotations": annotations}, "spec": {"active": !is_stopped}})
}

/// The metadata that makes a Workload that of the one object that controls it.
pub(super) fn ownership_metadata(owner: &ObjectRef) -> Value {
    json!({"labels": {keys::JOB_UID: owner.uid}, "ownerReferences": [reference(owner, true)]})
}

/// The metadata that Kueue sets for an owner whose pods it adds as owners too, so that none is the controller.
pub(super) fn shared_ownership_metadata(owner: &ObjectRef) -> Value {
    json!({
        "labels": {keys::JOB_UID: owner.uid},
        "annotations": {
            keys::IS_GROUP_WORKLOAD: "true",
            keys::JOB_OWNER_GVK: format!("{}, Kind={}", owner.kind.api_version, owner.kind.name),
            keys::JOB_OWNER_NAME: owner.key.name,
        },
        "ownerReferences": [reference(owner, false)],
    })
}

pub(super) fn reference(owner: &ObjectRef, is_controller: bool) -> Value {
    let flag = is_controller.then_some(true);
    json!(OwnerReference {
        api_version: owner.kind.api_version.to_owned(),
        kind: owner.kind.name.to_owned(),
        name: owner.key.name.to_string(),
        uid: owner.uid.to_string(),
        controller: flag,
        block_owner_deletion: flag,
    })
}

/// Absent fields are `null`, which a create ignores and a merge patch takes as a removal.
pub(super) fn spec(
    submission: &Submission,
    pod_sets: &[Arc<OwnedPodSet>],
    priority: Option<Priority>,
) -> Value {
    let mut spec = json!({
        "podSets": pod_sets.iter().map(|pod_set| &pod_set.json).collect::<Vec<_>>(),
        "queueName": Some(&submission.queue_name).filter(|name| !name.is_empty()),
        "maximumExecutionTimeSeconds": submission.max_execution_seconds,
    });
    if let Some(Priority { value, class }) = priority {
        spec["priority"] = json!(value);
        spec["priorityClassRef"] = json!(class);
    }
    spec
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::StatefulSet;
    use k8s_openapi::api::batch::v1::Job;
    use k8s_openapi::api::core::v1::Pod;
    use sluice_crds::validation::is_subdomain;
    use sluice_engine::ObjectKey;

    use super::*;
    use crate::model::object::Kind;

    fn name(kind: &'static Kind, name: &str) -> String {
        let uid = "00000000-0000-0000-0000-000000000001".into();
        workload_name(
            &ObjectRef { uid, ..ObjectRef::by_name(kind, ObjectKey::new("team", name)) },
            None,
        )
    }

    #[test]
    fn names_are_those_that_kueue_gives() {
        assert_eq!(name(Kind::of::<Job>(), "demo"), "job-demo-001f5");
        assert_eq!(name(Kind::of::<Pod>(), "demo"), "pod-demo-0d511");
        assert_eq!(name(Kind::of::<StatefulSet>(), "demo"), "statefulset-demo-5b096");
    }

    #[test]
    fn long_names_stay_valid_and_distinct() {
        let stem = format!("{}.", "a".repeat(242));
        let [first, second] =
            ["one", "two"].map(|end| name(Kind::of::<Pod>(), &format!("{stem}{end}")));
        assert!(is_subdomain(&first) && is_subdomain(&second), "{first}");
        assert_ne!(first, second);
    }
}
