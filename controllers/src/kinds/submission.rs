//! What every kind of owner says in its metadata.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use sluice_crds::config::{Configuration, SourceKind};
use sluice_crds::{Submitter, keys};
use sluice_engine::{Name, ObjectKey};

use crate::model::OwnerKind;
use crate::model::object::{Kind, ObjectRef, annotation, label};
use crate::provisioning::PARAMETER_PREFIX;

type Entries = BTreeMap<String, String>;

/// What the user asked for in an owner's metadata. It is read the same way for every kind.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Submission {
    pub(crate) object: ObjectRef,
    pub(crate) is_deleting: bool,
    /// The owner is Sluice's to start, if its namespace is selected.
    pub(crate) wants_queue: bool,
    /// The owner is scaled to zero, and so asks for nothing.
    pub(crate) is_idle: bool,
    /// The value of the annotation that stops the owner.
    pub(crate) stop: Option<bool>,
    pub(crate) created: Timestamp,
    /// The submitter's name. The whole submitter annotation is among `annotations`.
    pub(crate) user: Option<Name>,
    pub(crate) queue_name: Name,
    pub(crate) priority_class: Option<String>,
    pub(crate) max_execution_seconds: Option<i32>,
    /// The value of `admission-gated-by`, which its Workload mirrors.
    pub(crate) gates: Option<Name>,
    /// The Workload to use in place of one made for the owner.
    pub(crate) prebuilt: Option<ObjectKey>,
    pub(crate) generation: i64,
    /// The labels to copy to the Workload.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

impl Submission {
    pub(crate) fn new(kind: &'static Kind, metadata: &ObjectMeta, config: &Configuration) -> Self {
        let queue_name = label(metadata, keys::QUEUE_NAME);

        // No webhook sees a Job's pods, which take any submitter annotation from their template. None of them is held.
        let submitter = Submitter::of(metadata)
            .filter(|_| kind != OwnerKind::Pod.api() || label(metadata, keys::MANAGED).is_some());
        let object = ObjectRef::new(kind, metadata);
        let prebuilt = name_under(metadata, keys::PREBUILT_WORKLOAD, config);
        let features = config.features();
        let is_for_metrics = |key: &str, is_annotation| {
            config.custom_labels(SourceKind::Workload).any(|it| it.source() == (key, is_annotation))
        };
        let created = metadata.creation_timestamp.as_ref();
        let keys_to_copy = &config.integrations.label_keys_to_copy;
        Self {
            gates: annotation(metadata, keys::ADMISSION_GATED_BY)
                .filter(|_| features.reads_admission_gates)
                .map(Name::from),
            prebuilt: prebuilt.map(|name| object.key.sibling(name)),
            object,
            generation: metadata.generation.unwrap_or(0),
            is_idle: false,
            stop: annotation(metadata, keys::STOP).map(|it| it == "true"),
            created: created.map_or(Timestamp::UNIX_EPOCH, |time| time.0),
            user: submitter.as_ref().map(|submitter| submitter.user.as_str().into()),
            is_deleting: metadata.deletion_timestamp.is_some(),
            wants_queue: crate::scope::wants_queue(config).holds_for(metadata),
            queue_name: queue_name.unwrap_or_default().into(),
            priority_class: label(metadata, keys::PRIORITY_CLASS).map(str::to_owned),
            max_execution_seconds: label(metadata, keys::MAX_EXEC_TIME)
                .and_then(|seconds| seconds.parse().ok()),
            labels: copied(&metadata.labels, |key| {
                keys_to_copy.contains(key) || is_for_metrics(key, false)
            }),
            annotations: copied(&metadata.annotations, |key| {
                key.starts_with(PARAMETER_PREFIX)
                    || (key == keys::SUBMITTER && submitter.is_some())
                    || (key == keys::ADMISSION_GATED_BY && features.reads_admission_gates)
                    || (key == keys::ELASTIC_JOB && features.has_elastic_jobs)
                    || (is_for_metrics(key, true)
                        && !key.contains("sluice.dev/")
                        && !key.contains("kueue.x-k8s.io/"))
            }),
        }
    }

    /// Whether this work would run on the account of `user`, who did not submit it. Work from before Sluice
    /// has no submitter, and mixes with anybody's.
    pub(crate) fn is_foreign_to(&self, user: Option<&Name>) -> bool {
        self.user.as_ref().zip(user).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// Has the Workload say after how long the owner stops by itself.
    pub(crate) fn set_active_deadline(&mut self, spec: &Value) {
        let seconds = spec["activeDeadlineSeconds"]
            .as_u64()
            .or(spec["runPolicy"]["activeDeadlineSeconds"].as_u64());
        let seconds = seconds.filter(|it| *it > 0).map(|it| it.min(u32::MAX.into()).to_string());
        self.annotations.extend(seconds.map(|it| (keys::ACTIVE_DEADLINE.to_owned(), it)));
    }

    /// Adds the submitter annotations to a Workload, or to a merge patch for one.
    pub(crate) fn with_submitter(&self, mut patch: Value) -> Value {
        if let Some(stamp) = self.annotations.get(keys::SUBMITTER) {
            patch["metadata"]["annotations"][keys::SUBMITTER] = json!(stamp);
            patch["metadata"]["annotations"][keys::USER] = json!(self.user);
        }
        patch
    }

    pub(crate) fn is_elastic(&self) -> bool {
        self.annotations.get(keys::ELASTIC_JOB).is_some_and(|flag| flag == "true")
    }
}

/// The name of a pod group or a prebuilt Workload. An annotation comes before a label.
pub(super) fn name_under<'a>(
    metadata: &'a ObjectMeta,
    key: &str,
    config: &Configuration,
) -> Option<&'a str> {
    annotation(metadata, key)
        .filter(|_| config.features().reads_names_in_annotations)
        .or(label(metadata, key))
}

/// The UID of the original, if this is the copy of a set that a manager cluster has made.
pub(super) fn original_uid(metadata: &ObjectMeta) -> Option<Name> {
    label(metadata, keys::MULTI_KUEUE_ORIGIN)?;
    annotation(metadata, keys::MULTI_KUEUE_ORIGIN_UID).map(Name::from)
}

fn copied(all: &Option<Entries>, is_copied: impl Fn(&String) -> bool) -> Entries {
    let wanted = all.iter().flatten().filter(|(key, _)| is_copied(key));
    wanted.map(|(key, value)| (key.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::batch::v1::Job;
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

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
}
