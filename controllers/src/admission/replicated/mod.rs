//! Deployments and StatefulSets, which are held back by gates on their pods.
//!
//! These hooks mark the object's own template, and the Pod hooks gate what is made from it. A
//! ReplicaSet is never changed: its Deployment would no longer know it, and make another.

#[cfg(test)]
mod tests;

use crate::kinds::Config;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::Framework;
use sluice_crds::keys::{MANAGED, POD_GROUP_NAME, PRIORITY_CLASS, QUEUE_NAME, SUSPENDING_PARENT};
use sluice_crds::validation::FieldError;

use super::{
    CREATE_AND_UPDATE, Faults, Hook, Phase, Review, Scope, TEMPLATE_METADATA, TEMPLATE_SPEC,
    Update, Verdict, default_queue, fault, field, label, pod, rules, shape,
};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::Kind;
use crate::scope::{is_delegated, names_queue, wants_queue};

/// Kueue's mark on the StatefulSets that make up a LeaderWorkerSet, which are not queued singly.
const LEADER_WORKER_SET: &str = "leaderworkerset.x-k8s.io/leaderworkerset";
const PARTITION: &str = "spec.updateStrategy.rollingUpdate.partition";

/// Whether each pod has a Workload of its own, and so needs the labels that describe it.
/// Otherwise one Workload covers them all, and fixes their shape.
fn is_pod_by_pod(framework: Framework) -> bool {
    framework == Framework::DEPLOYMENT
}

pub(super) fn hooks(config: &Config) -> impl Iterator<Item = Hook> {
    let kinds = [
        (Framework::DEPLOYMENT, Kind::of::<Deployment>()),
        (Framework::STATEFUL_SET, Kind::of::<StatefulSet>()),
    ];
    let queued = kinds.into_iter().filter(|(framework, _)| config.integrations.has(*framework));
    queued.flat_map(|(framework, kind)| hooks_of(config, framework, kind))
}

fn hooks_of(config: &Config, framework: Framework, kind: &'static Kind) -> [Hook; 3] {
    let in_template = |key| Field::at(TEMPLATE_METADATA).key("labels").key(key);
    let mut guarded = Vec::from(rules::queueing_keys());
    guarded.push(parent());
    if is_pod_by_pod(framework) {
        guarded.extend([MANAGED, QUEUE_NAME, PRIORITY_CLASS].map(in_template));
    } else {
        guarded.extend([TEMPLATE_SPEC, PARTITION].map(Field::at));
    }
    let is_concerned = marked(framework) | (names_queue("metadata") & wants_queue(config));
    let on_update = (is_concerned.clone().before() | is_concerned) & Rule::any_changed(guarded);
    let hook = |phase, on_create, decide: fn(Framework, &Review<'_>) -> Verdict| {
        let decide = move |review: &Review<'_>| decide(framework, review);
        let condition = Rule::on_create(on_create, on_update.clone());
        Hook::new(phase, kind, CREATE_AND_UPDATE, Scope::Managed, condition, decide)
    };
    let asks = || wants_queue(config) & !is_foreign(config);
    let misplaced = (names_queue(TEMPLATE_METADATA) & !is_delegated(config) & !is_foreign(config))
        .only_if(!config.integrations.has(Framework::POD));
    let lacks_queue = !Field::label(QUEUE_NAME).has_text_of(in_template(QUEUE_NAME));
    let lacks_default = default_queue::applies(config) & may_get_default_queue(config);
    [
        default_queue::hook(kind, CREATE_AND_UPDATE, lacks_default, give_default_queue),
        hook(Phase::Mutating, asks(), mark)
            .called_last_if(!marked(framework) | lacks_queue.only_if(is_pod_by_pod(framework))),
        hook(Phase::Validating, asks() | marked(framework) | misplaced, validate),
    ]
}

fn may_get_default_queue(config: &Config) -> Rule {
    !is_foreign(config) & default_queue::is_new_or_had_it()
}

fn give_default_queue(review: &Review<'_>) -> Verdict {
    let may_get = review.meets(&may_get_default_queue(review.config));
    if may_get {
        mark_as_child(review).unwrap_or_else(|| default_queue::give(review))
    } else {
        Verdict::default()
    }
}

/// What a queued job controls is not queued again. Its pods are gated for that job instead.
fn mark_as_child(review: &Review<'_>) -> Option<Verdict> {
    let metadata = json!({"annotations": review.job_to_hold_for(review.new)?.claim()});
    Some(Verdict::merging(review.new, &json!({"spec": {"template": {"metadata": metadata}}})))
}

/// An object becomes managed when it is created, or by a queue label while no replica is ready. A new
/// setting or a new `default` queue is no reason to restart what is already there.
fn is_managed(framework: Framework, review: &Review<'_>) -> bool {
    let &Review { new, old, .. } = review;
    let wanted = review.wants_queue(new);
    match old {
        Some(old) if marked(framework).holds_for(old) => wanted || review.wants_queue(old),
        _ if is_foreign(review.config).holds_for(new) => false,
        Some(old) => wanted && label(new, QUEUE_NAME).is_some() && !has_ready_replica(old),
        None => wanted,
    }
}

fn mark(framework: Framework, review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    let is_unclaimed = !is_foreign(config).holds_for(new)
        && !old.is_some_and(|old| marked(framework).holds_for(old));
    if let Some(verdict) =
        (is_unclaimed && review.wants_queue(new)).then(|| mark_as_child(review)).flatten()
    {
        return verdict;
    }
    if !is_managed(framework, review) {
        return Verdict::default();
    }
    let mut metadata = json!({"annotations": {SUSPENDING_PARENT: framework.name}});
    if is_pod_by_pod(framework) {
        let copied = [QUEUE_NAME, PRIORITY_CLASS].map(|key| Some((key, label(new, key)?)));
        let labels = copied.into_iter().flatten().chain([(MANAGED, "true")]);
        metadata["labels"] = labels.collect::<Value>();
    }
    let change = json!({"spec": {"template": {"metadata": metadata}}});
    let mut verdict = Verdict::merging(new, &change);
    if old.is_none() && label(new, QUEUE_NAME).is_some() {
        verdict.warnings.extend(rules::misplaced_label(review, framework.kind));
    }
    verdict
}

fn validate(framework: Framework, review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    let kind = framework.kind;
    let marked_old = old.filter(|&old| marked(framework).holds_for(old));
    let mut verdict = Verdict::default();
    if let Some(old) = old
        && (review.wants_queue(new) || review.wants_queue(old))
        && !(is_foreign(review.config).holds_for(old) && is_foreign(review.config).holds_for(new))
    {
        verdict.faults.extend(queue_change_fault(kind, new, old));
    }
    if !is_managed(framework, review) {
        let is_forged = marked(framework).holds_for(new) && marked_old.is_none();
        let message =
            format!("is set by Sluice on a {kind} that it queues, and this is not one; remove it");
        verdict.faults.add_if(is_forged, parent(), message);
        if old.is_none() {
            verdict.warnings.extend(rules::void_label(review, kind));
        }
        return verdict;
    }
    verdict.faults.extend(rules::new_faults(|it| faults(framework, it), new, marked_old));
    if let Some(old) = old {
        let update = Update { new, old };
        verdict.faults.extend(rules::queueing_update_faults(update, !has_ready_replica(old)));
        if !is_pod_by_pod(framework) {
            verdict.faults.extend(shared_workload_faults(framework, update));
        }
    }
    // Only a mutating webhook that ran after ours can bring this about.
    let message = "the template lacks the marks that get its pods gated; another webhook set the queue too late or removed them";
    verdict.faults.add_if(!mark(framework, review).patch.is_empty(), parent(), message);
    verdict
}

/// What is wrong with a managed object, whatever it was before. What would get each of its pods
/// refused is refused here, where the user sees it.
fn faults(framework: Framework, object: &DynamicObject) -> Vec<FieldError> {
    let kind = framework.kind;
    let mut faults = rules::queueing_faults(object);
    faults.extend(rules::elastic_fault(object, kind));
    let node_name = Field::at(TEMPLATE_SPEC).key("nodeName");
    faults.add_if(node_name.clone().is_set().holds_for(object), node_name, pod::BOUND);
    for map in ["labels", "annotations"] {
        let group = Field::at(TEMPLATE_METADATA).key(map).key(POD_GROUP_NAME);
        let message = format!("cannot be set on the pods of a queued {kind}");
        faults.add_if(group.clone().is_set().holds_for(object), group, message);
    }
    faults
}

pub(super) fn queue_change_fault(
    kind: &str,
    new: &DynamicObject,
    old: &DynamicObject,
) -> Option<FieldError> {
    let message = match (label(old, QUEUE_NAME), label(new, QUEUE_NAME)) {
        (Some(_), None) => format!(
            "field is immutable: it cannot be removed; to run the {kind} outside a queue, create it again without the label"
        ),
        (before, after) if before != after && has_ready_replica(old) => format!(
            "field is immutable while a replica is ready; to move the {kind}, scale it to 0, change the label, then scale it up"
        ),
        _ => return None,
    };
    Some(fault(Field::label(QUEUE_NAME), message))
}

fn shared_workload_faults(framework: Framework, update: Update<'_>) -> Vec<FieldError> {
    let Update { new, old } = update;
    let kind = framework.kind;
    let partition = |set| field(set, PARTITION).as_i64().unwrap_or(0);
    let is_first_rollout_possible = !has_ready_replica(old)
        && field(old, "status.currentRevision") != field(old, "status.updateRevision");
    if !marked(framework).holds_for(old) {
        let message = format!(
            "must be 0 when the {kind} is first given a queue, since the pods below it would keep the old template and never be gated"
        );
        return Vec::from_iter((partition(new) > 0).then(|| fault(PARTITION, message)));
    }
    if is_first_rollout_possible && partition(new) > partition(old) {
        let message = "cannot be raised during a rollout with no ready replica, since the pods below it might never be gated";
        return vec![fault(PARTITION, message)];
    }
    let changed = shape::differences(field(new, TEMPLATE_SPEC), field(old, TEMPLATE_SPEC));
    let message = format!(
        "field is immutable: the pods of a queued {kind} keep their requests, ports and placement; create it again to change them"
    );
    changed.iter().map(|key| fault(format_args!("{TEMPLATE_SPEC}.{key}"), &message)).collect()
}

fn parent() -> Field {
    Field::at(TEMPLATE_METADATA).key("annotations").key(SUSPENDING_PARENT)
}

/// The pods are gated for a job.
fn is_foreign(config: &Config) -> Rule {
    parent().is_in(config.parents().map(|it| &*it.name).chain([LEADER_WORKER_SET]))
}

fn marked(framework: Framework) -> Rule {
    parent().is(framework.name)
}

pub(super) fn has_ready_replica(object: &DynamicObject) -> bool {
    field(object, "status.readyReplicas").as_i64().is_some_and(|ready| ready > 0)
}
