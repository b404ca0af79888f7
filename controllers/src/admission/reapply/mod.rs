//! A manifest that is applied again while its work runs.
//!
//! The manifest lacks what the start added to the pods, and Kubernetes lets none of that change while
//! they run. So those additions are put back. What the user submitted and now leaves out is an edit,
//! and is left for Kubernetes to refuse.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::Workload;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys::{self, MANAGED, POD_SET, QUEUE_NAME, STOPPING, WORKLOAD};

use super::cel::{self, Field, NEW, OLD};
use super::owner::{self, Owner, SUSPEND, is_suspended};
use super::{
    DEFAULT_QUEUE, Decide, Hook, Phase, Review, Scope, TEMPLATE_METADATA, Verdict, annotation,
    field, gates, label, merged, resource_of, rules,
};
use crate::model::object::{Kind, controller};
use crate::prepare::items;
use crate::scope::wants_queue;

const TEMPLATE: &str = "spec.template";
const SELECTOR: &str = "spec.selector";
const JOB_NAME: &str = "batch.kubernetes.io/job-name";

/// This hook must be listed before the kind's other hooks, which then judge what is left of the update.
pub(super) fn owner_hook<K: Owner>(config: &Configuration) -> Hook {
    let suspended = |object| Field::at(SUSPEND).or(object, "false");
    let is_started = Field::at(&format!("{TEMPLATE_METADATA}.labels")).key(POD_SET).is_set(OLD);
    let undone = cel::any([
        format!("{} && !{} && !{}", suspended(NEW), suspended(OLD), cel::has_controller(OLD)),
        Field::at(TEMPLATE).changed(),
        Field::label(QUEUE_NAME).changed(),
        cel::any_changed(K::SIZE_FIELDS.iter().map(|path| Field::at(path))),
    ]);
    let condition = format!("{is_started} && {} && {undone}", cel::wants_queue(config, OLD));
    hook(K::FRAMEWORK, condition, keep_running::<K>)
}

pub(super) fn pod_hook() -> Hook {
    let tolerations = |object| Field::at("spec.tolerations").or(object, "[]");
    let condition = format!(
        "{} && {} && ({} || {}.exists(t, !(t in {})))",
        Field::label(MANAGED).is_set(OLD),
        Field::label(POD_SET).is_set(OLD),
        Field::at("spec.nodeSelector").changed(),
        tolerations(OLD),
        tolerations(NEW),
    );
    hook(Framework::POD, condition, keep_placed)
}

fn hook(framework: Framework, condition: String, decide: Decide) -> Hook {
    let resource = resource_of(framework);
    Hook::new(Phase::Mutating, &resource, &["UPDATE"], Scope::Managed, condition, decide)
        .named("reapply")
}

pub(super) fn keep_placed(review: &Review<'_>) -> Verdict {
    let Some(old) = review.old.map(|old| json!(old)).filter(is_started) else {
        return Verdict::default();
    };
    let new = json!(review.new);
    let submitted = &submitted_pod_set(review, &old)["template"];
    Verdict::merging(review.new, &json!({"spec": placement(&new, &old, submitted)}))
}

pub(super) fn keep_running<K: Owner>(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    let is_running = |old: &&DynamicObject| {
        // Kubernetes holds the template fixed until a stop has cleared the start time.
        let is_fixed = !is_suspended(old) || !field(old, "status.startTime").is_null();
        is_fixed && is_started(field(old, TEMPLATE)) && wants_queue(config, &old.metadata)
    };
    let Some(old) = old.filter(is_running) else { return Verdict::default() };
    let pod_set = submitted_pod_set(review, field(old, TEMPLATE));
    let mut changes = vec![json!({"spec": {"template": template(new, old, &pod_set["template"])}})];
    // Kubernetes generated the selector, together with the template's labels that were just put back.
    if field(new, SELECTOR).is_null() {
        changes.push(json!({"spec": {"selector": field(old, SELECTOR)}}));
    }
    if is_suspended(old) {
        return Verdict::between(new, &merged(new, &changes));
    }
    if label(new, QUEUE_NAME).is_none() && label(old, QUEUE_NAME) == Some(DEFAULT_QUEUE) {
        changes.push(json!({"metadata": {"labels": {QUEUE_NAME: DEFAULT_QUEUE}}}));
    }
    changes.extend(pod_set["count"].as_i64().and_then(|count| K::admitted_size(new, old, count)));

    let mut kept = merged(new, &changes);
    let mut warnings = Vec::new();
    // A suspend by the object's controller is deliberate, and a stop that is under way is completed.
    let is_deliberate = controller(&old.metadata).is_some()
        || old.metadata.deletion_timestamp.is_some()
        || annotation(new, STOPPING).is_some();
    if is_suspended(new) && !is_deliberate {
        let running = merged(&kept, &[json!({"spec": {"suspend": false}})]);
        if !owner::needs_stop::<K>(&Review { new: &running, ..*review }) {
            warnings.extend(how_to_stop(K::FRAMEWORK.kind, old));
            kept = running;
        }
    }
    Verdict { warnings, ..Verdict::between(new, &kept) }
}

/// `None` for an owner that has ended.
fn how_to_stop(kind: &str, owner: &DynamicObject) -> Option<String> {
    let has_ended = items(field(owner, "status.conditions")).iter().any(|condition| {
        matches!(condition["type"].as_str(), Some("Complete" | "Failed"))
            && condition["status"] == "True"
    });
    let target = format!("{}/{}", kind.to_lowercase(), owner.metadata.name.as_deref()?);
    (!has_ended).then(|| {
        format!(
            "the {kind} is admitted and keeps running; to stop it, run `sluice stop {target}` or set spec.active to false in its Workload"
        )
    })
}

fn is_started(template: &Value) -> bool {
    template["metadata"]["labels"][POD_SET].is_string()
}

/// The pod set that a started template or pod came from. Null if its Workload is gone, and then
/// whatever an update leaves out counts as added by the start.
fn submitted_pod_set<'a>(review: &'a Review<'_>, started: &Value) -> &'a Value {
    let metadata = &started["metadata"];
    let workload = (metadata["annotations"][WORKLOAD].as_str())
        .and_then(|name| review.sibling(Kind::of::<Workload>(), name));
    let pod_sets = workload.map_or(&[][..], |workload| items(field(workload, "spec.podSets")));
    let pod_set = pod_sets.iter().find(|it| it["name"] == metadata["labels"][POD_SET]);
    pod_set.unwrap_or(&Value::Null)
}

/// A merge patch for an owner's template.
fn template(new: &DynamicObject, old: &DynamicObject, submitted: &Value) -> Value {
    let is_elastic = rules::is_elastic(old);
    let (new, old) = (field(new, TEMPLATE), field(old, TEMPLATE));
    let mut patch = json!({"metadata": {}, "spec": placement(new, old, submitted)});
    for map in ["labels", "annotations"] {
        let [new, old, submitted] = [new, old, submitted].map(|it| &it["metadata"][map]);
        if let Some(entries) = missing_entries(new, old, submitted) {
            patch["metadata"][map] = entries;
        }
    }
    // Kubernetes generates this label, but a Workload's template keeps it.
    if let Some(name) = old["metadata"]["labels"].get(JOB_NAME) {
        patch["metadata"]["labels"][JOB_NAME] = name.clone();
    }
    // These gates are added before the Workload is made, so its template has them too.
    let is_ours = |gate: &Value| {
        (is_elastic && gate["name"] == gates::ELASTIC) || gate["name"] == keys::TOPOLOGY_GATE
    };
    let [new, old] = [new, old].map(|it| &it["spec"]["schedulingGates"]);
    if let Some(gates) = completed_list(new, old, is_ours) {
        patch["spec"]["schedulingGates"] = gates;
    }
    patch
}

/// A merge patch for a pod spec. The arguments are templates or pods.
fn placement(new: &Value, old: &Value, submitted: &Value) -> Value {
    let each = |key: &str| [new, old, submitted].map(|it| &it["spec"][key]);
    let mut patch = json!({});
    let [new, old, submitted] = each("nodeSelector");
    if let Some(entries) = missing_entries(new, old, submitted) {
        patch["nodeSelector"] = entries;
    }
    let [new, old, submitted] = each("tolerations");
    if let Some(list) = completed_list(new, old, |it| !items(submitted).contains(it)) {
        patch["tolerations"] = list;
    }
    patch
}

/// The entries of a map that were added after its submission, and that `new` lacks.
fn missing_entries(new: &Value, old: &Value, submitted: &Value) -> Option<Value> {
    let mut entries = old.as_object()?.clone();
    entries.retain(|key, _| new.get(key).is_none() && submitted.get(key).is_none());
    (!entries.is_empty()).then(|| entries.into())
}

/// `new` with the added items that it lacks, in the stored order. `None` if it lacks none.
fn completed_list(new: &Value, old: &Value, was_added: impl Fn(&Value) -> bool) -> Option<Value> {
    let (new, old) = (items(new), items(old));
    old.iter().any(|item| was_added(item) && !new.contains(item)).then(|| {
        let kept = old.iter().filter(|item| was_added(item) || new.contains(item));
        kept.chain(new.iter().filter(|item| !old.contains(item))).cloned().collect()
    })
}

#[cfg(test)]
mod tests;
