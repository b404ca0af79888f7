//! The objects that the manager makes on a worker, under the names of their originals.

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{Name, Urgency};

use super::jobs::JobKind;
use super::objects::Object;
use super::resume;
use crate::model::Write;
use crate::model::object::{ObjectRef, workload_name};
use crate::prepare::items;

/// Labels and annotations that say what this cluster has done with an object.
const LOCAL_KEYS: [&str; 11] = [
    keys::ADDED_REQUESTS,
    keys::ADOPTED,
    keys::DEADLINE_ENFORCED,
    keys::DISPATCHED_TO,
    keys::JOB_UID,
    keys::PREPARE,
    keys::RESUMES_UNDER,
    keys::SIZE_ENFORCED,
    keys::STOP,
    keys::STOPPING,
    keys::SUCCEEDED_MEMBERS,
];

/// What one worker has for one Workload.
pub(super) struct Copies {
    pub(super) workload: Option<Object>,
    /// Those that name the Workload.
    pub(super) jobs: Vec<Object>,
}

impl Copies {
    pub(super) fn is_empty(&self) -> bool {
        self.workload.is_none() && self.jobs.is_empty()
    }

    /// The Workload's copy, unless it is that of an earlier Workload of the name, or is being deleted.
    pub(super) fn workload_of(&self, original: &Object) -> Option<&Object> {
        self.workload.as_ref().filter(|it| is_copy_of(it, original) && !it.is_deleting())
    }

    pub(super) fn job_of(&self, original: &Object) -> Option<&Object> {
        let at = self.jobs.binary_search_by(|it| it.reference.key.cmp(&original.reference.key));
        self.jobs.get(at.ok()?).filter(|it| is_copy_of(it, original))
    }

    /// The next writes towards there being none. A job stays until its pods have gone, and so shows when they have.
    pub(super) fn removal(&self) -> Vec<Write> {
        let mut writes = Vec::from_iter(self.jobs.iter().filter_map(delete_job));
        if let Some(workload) = self.workload.as_ref().filter(|_| writes.is_empty()) {
            // The set stays, so it is the finalizer that shows when the pods of this group have gone.
            let is_of_set = workload.is_of_set();
            let finalizers: Vec<String> =
                serde::Deserialize::deserialize(&workload.json["metadata"]["finalizers"])
                    .unwrap_or_default();
            let release = Write::finalizer(
                workload.reference.clone(),
                &finalizers,
                keys::RESOURCE_IN_USE,
                false,
            );
            let is_unused = self.jobs.is_empty() && !workload.is_deleting();
            let deletion =
                is_unused.then(|| Write::delete(workload.reference.clone(), Urgency::Normal));
            let release = release.filter(|_| !is_of_set && (is_unused || workload.is_deleting()));
            writes.extend(release.or(deletion));
        }
        writes
    }
}

pub(super) fn delete_job(copy: &Object) -> Option<Write> {
    let delete = if copy.reference.kind.group.is_empty() {
        Write::delete
    } else {
        Write::delete_in_foreground
    };
    (!copy.is_deleting()).then(|| delete(copy.reference.clone(), Urgency::Urgent))
}

/// A copy that Kueue has made does not say.
pub(super) fn is_copy_of(copy: &Object, original: &Object) -> bool {
    copy.annotation(keys::ORIGINAL_UID).is_none_or(|uid| *uid == *original.reference.uid)
}

/// The Workload that the copy of a job runs under. One that has groups names none.
pub(super) fn workload_named_by(copy: &Object) -> Option<Name> {
    let named = [keys::RESUMES_UNDER, keys::PREBUILT_WORKLOAD, keys::POD_GROUP_NAME].into_iter();
    let derived = || {
        let uid = copy.annotation(keys::MULTI_KUEUE_ORIGIN_UID)?.into();
        Some(workload_name(&ObjectRef { uid, ..copy.reference.clone() }, None).as_str().into())
    };
    let mut named = named.filter_map(|key| copy.annotation(key).or(copy.label(key)));
    let is_set = copy.annotation(keys::MULTI_KUEUE_ORIGIN_UID).is_some();
    match copy.reference.kind.is_custom() {
        true if is_set => None,
        _ => named.next().map(Name::from).or_else(derived),
    }
}

pub(super) fn create_workload(original: &Object, origin: &str) -> Write {
    create(original, &bare(original, origin))
}

pub(super) fn create_job(
    kind: JobKind<'_>,
    original: &Object,
    workload: &Object,
    origin: &str,
    is_resumed: bool,
) -> Write {
    let mut copy = bare(original, origin);
    let annotations = &mut copy["metadata"]["annotations"];
    annotations[keys::ORIGINAL_GENERATION] = json!(generation(original));
    match kind {
        JobKind::Groups(_) | JobKind::StatefulSet => {
            annotations[keys::MULTI_KUEUE_ORIGIN_UID] = json!(original.reference.uid)
        }
        _ => annotations[keys::PREBUILT_WORKLOAD] = json!(workload.reference.key.name),
    }
    if is_resumed {
        resume::hold(annotations);
    }
    if let JobKind::Managed(kind) | JobKind::Groups(kind) = kind {
        kind.adapter.clean_copy(&mut copy);
    }
    // A copy that deleted itself as it ended would be taken for lost, and run again.
    let lifetimes = ["/spec/ttlSecondsAfterFinished", "/spec/runPolicy/ttlSecondsAfterFinished"];
    let lifetimes =
        lifetimes.into_iter().filter(|_| kind.api().group != "ray.io").map(str::to_owned);
    for pointer in lifetimes.chain(kind.managed_by().map(|it| it.pointer().to_string())) {
        if let Some((parent, name)) = pointer.rsplit_once('/') {
            copy.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|it| it.remove(name));
        }
    }
    create(original, &copy)
}

/// Whether the Workload's copy can be kept, if need be after [`update_workload`].
pub(super) fn has_same_shape(copy: &Object, original: &Object) -> bool {
    let [theirs, ours] = [copy, original].map(|it| &it.json["spec"]);
    let is_elastic = original.annotation(keys::ELASTIC_JOB) == Some("true");
    let fits = |(theirs, ours): (&Value, &Value)| {
        theirs["name"] == ours["name"]
            && (theirs["count"] == ours["count"]
                || (is_elastic && ours["count"].as_i64() < theirs["count"].as_i64()))
    };
    let pod_sets = [theirs, ours].map(|it| items(&it["podSets"]));
    theirs["queueName"] == ours["queueName"]
        && pod_sets[0].len() == pod_sets[1].len()
        && pod_sets[0].iter().zip(pod_sets[1]).all(fits)
}

/// Passes on a new priority, or a smaller size.
pub(super) fn update_workload(copy: &Object, original: &Object) -> Option<Write> {
    let counts = (0..items(&original.json["spec"]["podSets"]).len())
        .map(|at| format!("/spec/podSets/{at}/count"));
    let priority = ["/spec/priority", "/spec/priorityClassRef"].map(str::to_owned);
    let fields = differences(copy, original, counts.chain(priority));
    (!fields.is_empty()).then(|| Write::set(copy.reference.clone(), fields, Urgency::Normal))
}

/// Has the copy run under this Workload, and passes on the edits that the Workload covers. A job with groups has none.
pub(super) fn update_job(
    kind: JobKind<'_>,
    copy: &Object,
    original: &Object,
    workload: Option<&Object>,
) -> Option<Write> {
    let mut fields = Vec::new();
    // The worker's own webhooks may change these fields, so a difference counts once for each generation.
    if copy.annotation(keys::ORIGINAL_GENERATION) != Some(&generation(original)) {
        fields = differences(copy, original, kind.followed_fields(original));
        if !fields.is_empty() && workload.is_none_or(|it| kind.is_covered_by(original, it)) {
            fields.push(annotation_field(keys::ORIGINAL_GENERATION, json!(generation(original))));
        } else {
            fields.clear();
        }
    }
    let name = workload.map(|it| &it.reference.key.name);
    if workload_named_by(copy).as_ref() != name {
        fields.push(annotation_field(keys::PREBUILT_WORKLOAD, json!(name)));
    }
    (!fields.is_empty()).then(|| Write::set(copy.reference.clone(), fields, Urgency::Urgent))
}

pub(super) fn annotation_field(key: &str, value: Value) -> (String, Value) {
    (format!("/metadata/annotations/{}", key.replace('/', "~1")), value)
}

fn differences(
    copy: &Object,
    original: &Object,
    pointers: impl IntoIterator<Item = String>,
) -> Vec<(String, Value)> {
    let difference = |pointer: String| {
        let wanted = original.json.pointer(&pointer)?;
        (copy.json.pointer(&pointer) != Some(wanted)).then(|| (pointer, wanted.clone()))
    };
    pointers.into_iter().filter_map(difference).collect()
}

pub(super) fn generation(object: &Object) -> String {
    object.json["metadata"]["generation"].to_string()
}

/// The original with no owners, finalizers or status.
fn bare(original: &Object, origin: &str) -> Value {
    let ObjectRef { kind, key, uid, .. } = &original.reference;
    let entries = |map: &str| {
        let mut all = original.json["metadata"][map].as_object().cloned().unwrap_or_default();
        all.retain(|key, _| !LOCAL_KEYS.contains(&key.as_str()));
        Value::Object(all)
    };
    let (mut labels, mut annotations) = (entries("labels"), entries("annotations"));
    (labels[keys::MULTI_KUEUE_ORIGIN], annotations[keys::ORIGINAL_UID]) =
        (json!(origin), json!(uid));
    let metadata = json!({"name": key.name, "namespace": key.namespace, "labels": labels, "annotations": annotations});
    json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": original.json["spec"]})
}

fn create(original: &Object, copy: &Value) -> Write {
    let ObjectRef { kind, key, .. } = &original.reference;
    Write::create(ObjectRef::by_name(kind, key.clone()), copy, Urgency::Normal)
}
