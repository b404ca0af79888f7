//! The Workload that stands for an owner.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;
use serde_json::{Value, json};
use sluice_crds::config::Configuration;
use sluice_crds::keys;
use sluice_engine::{Name, ObjectKey};

use super::Owner;
use crate::cache::Priority;
use crate::digest::short_sha1;
use crate::object::{Kind, ObjectRef, annotation, label};

/// Leaves room for a dash and the hash in a name of 253 characters.
const MAX_NAME_PREFIX: usize = 247;
const PROVISIONING_PARAMETERS: &str = "provreq.kueue.x-k8s.io/";

/// What the user asked for in an owner's metadata. It is read the same way for every kind.
#[derive(Debug)]
pub(super) struct Submission {
    pub(super) object: ObjectRef,
    pub(super) is_deleting: bool,
    /// It is Sluice's to start, if its namespace is selected.
    pub(super) wants_queue: bool,
    pub(super) queue_name: Name,
    pub(super) priority_class: Option<String>,
    pub(super) max_execution_seconds: Option<i32>,
    /// The value of `admission-gated-by`, which its Workload mirrors.
    pub(super) gates: Option<Name>,
    /// The Workload to use in place of one made for it.
    pub(super) prebuilt: Option<ObjectKey>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl Submission {
    pub(super) fn new(kind: &'static Kind, metadata: &ObjectMeta, config: &Configuration) -> Self {
        let queue_name = label(metadata, keys::QUEUE_NAME);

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
                key.starts_with(PROVISIONING_PARAMETERS) || key == keys::ADMISSION_GATED_BY
            }),
        }
    }
}

/// The name that Kueue would give, so that each finds the other's Workloads.
pub(super) fn workload_name(owner: &ObjectRef) -> String {
    let ObjectRef { kind, key, uid, .. } = owner;
    let mut prefix = format!("{}-{}", kind.name.to_lowercase(), key.name);
    prefix.truncate(prefix.floor_char_boundary(MAX_NAME_PREFIX));
    format!(
        "{}-{}",
        prefix.trim_end_matches('.'),
        short_sha1(&[kind.name, kind.group, &key.name, uid], 5)
    )
}

pub(super) fn workload(owner: &dyn Owner, name: &str, priority: Priority) -> Value {
    let Submission {
        object,
        labels,
        annotations,
        ..
    } = owner.submission();
    let mut labels = labels.clone();
    labels.insert(keys::JOB_UID.to_owned(), object.uid.to_string());
    json!({
        "apiVersion": sluice_crds::API_VERSION,
        "kind": "Workload",
        "metadata": {
            "name": name,
            "labels": labels,
            "annotations": annotations,
            "finalizers": [keys::RESOURCE_IN_USE],
            "ownerReferences": [controller_reference(object)],
        },
        "spec": spec(owner, Some(priority)),
    })
}

pub(super) fn controller_reference(owner: &ObjectRef) -> Value {
    json!({
        "apiVersion": owner.kind.api_version,
        "kind": owner.kind.name,
        "name": owner.key.name,
        "uid": owner.uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// Absent fields are `null`, which a create ignores and a merge patch takes as a removal.
pub(super) fn spec(owner: &dyn Owner, priority: Option<Priority>) -> Value {
    let submission = owner.submission();
    let mut spec = json!({
        "podSets": owner.pod_sets().iter().map(|pod_set| &pod_set.json).collect::<Vec<_>>(),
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
        workload_name(&ObjectRef {
            uid,
            ..ObjectRef::unseen(kind, ObjectKey::new("team", name))
        })
    }

    #[test]
    fn names_are_those_that_kueue_gives() {
        assert_eq!(name(Kind::of::<Job>(), "demo"), "job-demo-001f5");
        assert_eq!(name(Kind::of::<Pod>(), "demo"), "pod-demo-0d511");
        assert_eq!(
            name(Kind::of::<StatefulSet>(), "demo"),
            "statefulset-demo-5b096"
        );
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
