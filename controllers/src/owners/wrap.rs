//! The Workload that stands for an owner.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use sluice_crds::config::Configuration;
use sluice_crds::{Submitter, keys};
use sluice_engine::{Name, ObjectKey};

use super::{OwnedPodSet, Owner};
use crate::cache::{Priority, WorkloadView};
use crate::model::OwnerKind;
use crate::model::digest::short_sha1;
use crate::model::object::{Kind, ObjectRef, annotation, label};

/// Leaves room for a dash and the hash in a name of 253 characters.
const MAX_NAME_PREFIX: usize = 247;
const PROVISIONING_PARAMETERS: &str = "provreq.kueue.x-k8s.io/";

/// What the user asked for in an owner's metadata. It is read the same way for every kind.
#[derive(Clone, Debug)]
pub(super) struct Submission {
    pub(super) object: ObjectRef,
    pub(super) is_deleting: bool,
    /// The owner is Sluice's to start, if its namespace is selected.
    pub(super) wants_queue: bool,
    /// The owner is scaled to zero, and so asks for nothing.
    pub(super) is_idle: bool,
    pub(super) created: Timestamp,
    /// The submitter's name. The whole submitter annotation is among `annotations`.
    pub(super) user: Option<Name>,
    pub(super) queue_name: Name,
    pub(super) priority_class: Option<String>,
    pub(super) max_execution_seconds: Option<i32>,
    /// The value of `admission-gated-by`, which its Workload mirrors.
    pub(super) gates: Option<Name>,
    /// The Workload to use in place of one made for the owner.
    pub(super) prebuilt: Option<ObjectKey>,
    pub(super) generation: i64,
    /// The labels to copy to the Workload.
    pub(super) labels: BTreeMap<String, String>,
    pub(super) annotations: BTreeMap<String, String>,
}

impl Submission {
    pub(super) fn new(kind: &'static Kind, metadata: &ObjectMeta, config: &Configuration) -> Self {
        let queue_name = label(metadata, keys::QUEUE_NAME);

        // No webhook sees a Job's pods, which take any submitter annotation from their template. None of them is held.
        let submitter = Submitter::of(metadata)
            .filter(|_| kind != OwnerKind::Pod.api() || label(metadata, keys::MANAGED).is_some());
        let object = ObjectRef::new(kind, metadata);
        let prebuilt = annotation(metadata, keys::PREBUILT_WORKLOAD)
            .or(label(metadata, keys::PREBUILT_WORKLOAD));
        let copied = |all: &Option<BTreeMap<String, String>>,
                      is_copied: &dyn Fn(&String) -> bool| {
            all.iter()
                .flatten()
                .filter(|(key, _)| is_copied(key))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        Self {
            gates: annotation(metadata, keys::ADMISSION_GATED_BY).map(Name::from),
            prebuilt: prebuilt.map(|name| object.key.sibling(name)),
            object,
            generation: metadata.generation.unwrap_or(0),
            is_idle: false,
            created: metadata
                .creation_timestamp
                .as_ref()
                .map_or(Timestamp::UNIX_EPOCH, |time| time.0),
            user: submitter.as_ref().map(|submitter| submitter.user.as_str().into()),
            is_deleting: metadata.deletion_timestamp.is_some(),
            wants_queue: crate::scope::wants_queue(config, metadata),
            queue_name: queue_name.unwrap_or_default().into(),
            priority_class: label(metadata, keys::PRIORITY_CLASS).map(str::to_owned),
            max_execution_seconds: label(metadata, keys::MAX_EXEC_TIME)
                .and_then(|seconds| seconds.parse().ok()),
            labels: copied(&metadata.labels, &|key| {
                config.integrations.label_keys_to_copy.contains(key)
            }),
            annotations: copied(&metadata.annotations, &|key| {
                key.starts_with(PROVISIONING_PARAMETERS)
                    || (key == keys::SUBMITTER && submitter.is_some())
                    || [keys::ADMISSION_GATED_BY, keys::ELASTIC_JOB].contains(&key.as_str())
            }),
        }
    }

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
            created: Timestamp::UNIX_EPOCH,
            user: workload.details.user.clone(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
        }
    }

    /// Whether this work would run on the account of `user`, who did not submit it. Work from before Sluice
    /// has no submitter, and mixes with anybody's.
    pub(super) fn is_foreign_to(&self, user: Option<&Name>) -> bool {
        self.user.as_ref().zip(user).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// Adds the submitter annotation to a merge patch for a Workload.
    pub(super) fn with_submitter(&self, mut patch: Value) -> Value {
        if let Some(stamp) = self.annotations.get(keys::SUBMITTER) {
            patch["metadata"]["annotations"][keys::SUBMITTER] = json!(stamp);
        }
        patch
    }

    pub(super) fn is_elastic(&self) -> bool {
        self.annotations.get(keys::ELASTIC_JOB).is_some_and(|flag| flag == "true")
    }
}

/// The name that Kueue would give, so that each finds the other's Workloads.
pub(super) fn workload_name(owner: &ObjectRef, slice: Option<&str>) -> String {
    let ObjectRef { kind, key, uid, .. } = owner;
    let mut prefix = format!("{}-{}", kind.name.to_lowercase(), key.name);
    prefix.truncate(prefix.floor_char_boundary(MAX_NAME_PREFIX));
    let fields: Vec<&str> =
        [kind.name, kind.group, &key.name, uid].into_iter().chain(slice).collect();
    format!("{}-{}", prefix.trim_end_matches('.'), short_sha1(&fields, 5))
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
    json!({
        "apiVersion": sluice_crds::API_VERSION,
        "kind": "Workload",
        "metadata": metadata,
        "spec": spec(submission, pod_sets, Some(priority)),
    })
}

/// The metadata that makes a Workload that of the one object that controls it.
pub(super) fn ownership_metadata(owner: &ObjectRef) -> Value {
    json!({"labels": {keys::JOB_UID: owner.uid}, "ownerReferences": [reference(owner, true)]})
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

    use super::*;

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
    fn a_stamp_is_copied_unless_it_is_malformed_or_on_a_pod_that_is_not_held() {
        let stamp = r#"{"user":"alice","groups":["research"]}"#;
        let (job, pod) = (Kind::of::<Job>(), Kind::of::<Pod>());
        for (kind, managed, stamp, is_copied) in [
            (job, "", stamp, true),
            (job, "", "alice", false),
            (pod, "true", stamp, true),
            (pod, "", stamp, false),
        ] {
            let metadata = json!({"labels": {keys::MANAGED: managed}, "annotations": {keys::SUBMITTER: stamp}});
            let metadata = serde_json::from_value(metadata).unwrap();
            let submission = Submission::new(kind, &metadata, &Configuration::default());
            assert_eq!(submission.user.as_deref(), is_copied.then_some("alice"));
            let copy =
                &submission.with_submitter(json!({}))["metadata"]["annotations"][keys::SUBMITTER];
            assert_eq!(copy.as_str(), is_copied.then_some(stamp));
        }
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
