//! A manifest that is applied again while its work runs.
//!
//! The manifest lacks what the start added to the pods, and Kubernetes lets none of that change while
//! they run. So those additions are put back. What the user submitted and now leaves out is an edit,
//! and is left for Kubernetes to refuse.

use crate::kinds::Config;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::Workload;
use sluice_crds::keys::{self, MANAGED, POD_SET, QUEUE_NAME, STOPPING, WORKLOAD};

use super::job::{self, for_kind};
use super::{
    DEFAULT_QUEUE, Hook, POD, Phase, Review, Scope, TEMPLATE_METADATA, Update, Verdict, annotation,
    field, gates, label, merged, rules,
};
use crate::kinds::{self, Integration};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::{Kind, controller};
use crate::prepare::items;
use crate::scope::wants_queue;

const TEMPLATE: &str = "spec.template";
const SELECTOR: &str = "spec.selector";
const JOB_NAME: &str = "batch.kubernetes.io/job-name";

/// This hook must be listed before the kind's other hooks, which then judge what is left of the update.
pub(super) fn job_hook(config: &Config, kind: &Integration) -> Hook {
    // A rule cannot look at the templates in a list, so a kind from a CRD counts as started while it runs.
    let is_started = Field::at(TEMPLATE_METADATA).key("labels").key(POD_SET).is_set()
        | (!kind.suspended()).only_if(kind.api.is_custom());
    let mut guarded = vec![Field::at(TEMPLATE), Field::label(QUEUE_NAME)];
    guarded.extend(kind.adapter.size_fields());
    let undone = (kind.suspended() & (!kind.suspended() & !Rule::HAS_CONTROLLER).before())
        | Rule::any_changed(guarded);
    let condition = (is_started & wants_queue(config)).before() & undone;
    Hook::new(
        Phase::Mutating,
        kind.api,
        &["UPDATE"],
        Scope::Managed,
        condition,
        for_kind(kind, keep_running),
    )
    .named("reapply")
}

pub(super) fn pod_hook() -> Hook {
    let is_started = Field::label(MANAGED).is_set() & Field::label(POD_SET).is_set();
    let undone =
        Field::at("spec.nodeSelector").changed() | Field::at("spec.tolerations").lost_item();
    let condition = is_started.before() & undone;
    Hook::new(Phase::Mutating, POD, &["UPDATE"], Scope::Managed, condition, keep_placed)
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

fn keep_running(kind: &Integration, review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    let is_suspended = |job| kind.suspended().holds_for(job);
    // Kubernetes holds a Job's template fixed until a stop has cleared the start time.
    let is_fixed = |old| {
        !is_suspended(old) || (!kind.api.is_custom() && !field(old, "status.startTime").is_null())
    };
    let Some(old) = old.filter(|&old| is_fixed(old) && review.is_queued(kind, old)) else {
        return Verdict::default();
    };
    let [Ok(asked), Ok(stored)] = [new, old].map(|job| review.read(kind, job)) else {
        return Verdict::default();
    };
    // A child is its controller's to edit, and has no Workload to tell what it was submitted with.
    let is_child = || kind.api.is_custom() && review.queued_ancestor(old).is_some();
    if !stored.pod_sets.iter().any(|it| is_started(it.template(&old.data))) || is_child() {
        return Verdict::default();
    }
    let (mut kept, mut submitted_pods) = (new.clone(), 0);
    for pod_set in &stored.pod_sets {
        let started = pod_set.template(&old.data);
        let submitted = submitted_pod_set(review, started);
        submitted_pods += submitted["count"].as_i64().unwrap_or(0);
        let Some(asked) = asked.pod_sets.iter().find(|it| it.name == pod_set.name) else {
            continue;
        };
        let additions = template(
            asked.template(&new.data),
            started,
            &submitted["template"],
            rules::is_elastic(old),
        );
        kind.adapter.keep_start(&mut kept, asked, additions);
    }
    let mut changes = Vec::new();
    // Kubernetes generated the selector, together with the template's labels that were just put back.
    if field(new, SELECTOR).is_null() && !kind.api.is_custom() {
        changes.push(json!({"spec": {"selector": field(old, SELECTOR)}}));
    }
    if is_suspended(old) {
        return Verdict::between(new, &merged(&kept, &changes));
    }
    if label(new, QUEUE_NAME).is_none() && label(old, QUEUE_NAME) == Some(DEFAULT_QUEUE) {
        changes.push(json!({"metadata": {"labels": {QUEUE_NAME: DEFAULT_QUEUE}}}));
    }
    changes.extend(kind.adapter.admitted_size(Update { new, old }, submitted_pods));

    let mut kept = merged(&kept, &changes);
    let mut warnings = Vec::new();
    // A suspend by the object's controller is deliberate, and a stop that is under way is completed.
    let is_deliberate = controller(&old.metadata).is_some()
        || old.metadata.deletion_timestamp.is_some()
        || annotation(new, STOPPING).is_some()
        || asked.view.is_on_hold();
    if is_suspended(new) && !is_deliberate {
        let running = merged(&kept, &job::holding(kind, false));
        if !job::needs_stop(kind, &Review { new: &running, ..*review }) {
            let has_ended = stored.view.phase() == kinds::Phase::Finished;
            warnings.extend((!has_ended).then(|| how_to_stop(kind.api.name, old)));
            kept = running;
        }
    }
    Verdict { warnings, ..Verdict::between(new, &kept) }
}

fn how_to_stop(kind: &str, job: &DynamicObject) -> String {
    let target = format!("{}/{}", kind.to_lowercase(), job.name_any());
    format!(
        "the {kind} is admitted and keeps running; to stop it, run `sluice stop {target}` or set spec.active to false in its Workload"
    )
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

/// A merge patch for one of a job's templates.
fn template(new: &Value, old: &Value, submitted: &Value, is_elastic: bool) -> Value {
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
