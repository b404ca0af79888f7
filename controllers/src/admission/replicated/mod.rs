//! Deployments and StatefulSets, which are held back by gates on their pods.
//!
//! These hooks mark the object's own template, and the Pod hooks gate what is made from it. A
//! ReplicaSet is never changed: its Deployment would no longer know it, and make another.

#[cfg(test)]
mod tests;

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys::{MANAGED, POD_GROUP_NAME, PRIORITY_CLASS, QUEUE_NAME, SUSPENDING_PARENT};
use sluice_crds::validation::FieldError;

use super::{
    CREATE_AND_UPDATE, DEFAULT_QUEUE, Hook, Phase, Review, Scope, TEMPLATE_METADATA, TEMPLATE_SPEC,
    Verdict, default_queue, fault, field, label, label_path, pod, rules, shape,
};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::Kind;
use crate::scope::{is_delegated, names_queue, wants_queue};

/// Kueue's mark on the StatefulSets that make up a LeaderWorkerSet, which are not queued singly.
const LEADER_WORKER_SET: &str = "leaderworkerset.x-k8s.io/leaderworkerset";
const PARTITION: &str = "spec.updateStrategy.rollingUpdate.partition";

/// What a kind supplies.
pub(super) trait Replicated {
    const FRAMEWORK: Framework;
    /// Whether each pod has a Workload of its own, and so needs the labels that describe it.
    /// Otherwise one Workload covers them all, and fixes their shape.
    const POD_BY_POD: bool;
}

pub(super) struct Deployment;

impl Replicated for Deployment {
    const FRAMEWORK: Framework = Framework::DEPLOYMENT;
    const POD_BY_POD: bool = true;
}

pub(super) struct StatefulSet;

impl Replicated for StatefulSet {
    const FRAMEWORK: Framework = Framework::STATEFUL_SET;
    const POD_BY_POD: bool = false;
}

pub(super) fn hooks<K: Replicated + 'static>(
    config: &Configuration,
    kind: &'static Kind,
) -> [Hook; 3] {
    let in_template = |key| Field::at(TEMPLATE_METADATA).key("labels").key(key);
    let mut guarded = Vec::from(rules::queueing_keys());
    guarded.push(parent());
    if K::POD_BY_POD {
        guarded.extend([MANAGED, QUEUE_NAME, PRIORITY_CLASS].map(in_template));
    } else {
        guarded.extend([TEMPLATE_SPEC, PARTITION].map(Field::at));
    }
    let is_concerned = marked::<K>() | (names_queue("metadata") & wants_queue(config));
    let on_update = (is_concerned.clone().before() | is_concerned) & Rule::any_changed(guarded);
    let hook = |phase, on_create, decide: fn(&Review<'_>) -> Verdict| {
        let condition = Rule::on_create(on_create, on_update.clone());
        Hook::new(phase, kind, CREATE_AND_UPDATE, Scope::Managed, condition, decide)
    };
    let asks = || wants_queue(config) & !is_foreign();
    let misplaced = (names_queue(TEMPLATE_METADATA) & !is_delegated(config) & !is_foreign())
        .only_if(!config.integrations.has(Framework::POD));
    let lacks_queue = !Field::label(QUEUE_NAME).has_text_of(in_template(QUEUE_NAME));
    let lacks_default = default_queue::applies(config) & may_get_default_queue();
    [
        default_queue::hook(kind, CREATE_AND_UPDATE, lacks_default, give_default_queue),
        hook(Phase::Mutating, asks(), mark::<K>)
            .called_last_if(!marked::<K>() | lacks_queue.only_if(K::POD_BY_POD)),
        hook(Phase::Validating, asks() | marked::<K>() | misplaced, validate::<K>),
    ]
}

/// An update only gets back the label that its manifest never had.
fn may_get_default_queue() -> Rule {
    !is_foreign()
        & Rule::on_create(Rule::ALWAYS, Field::label(QUEUE_NAME).is(DEFAULT_QUEUE).before())
}

fn give_default_queue(review: &Review<'_>) -> Verdict {
    if review.meets(&may_get_default_queue()) {
        default_queue::give(review)
    } else {
        Verdict::default()
    }
}

/// An object becomes managed when it is created, or by a queue label while no replica is ready. A new
/// setting or a new `default` queue is no reason to restart what is already there.
fn is_managed<K: Replicated>(&Review { config, new, old, .. }: &Review<'_>) -> bool {
    let wanted = wants_queue(config).holds_for(new);
    match old {
        Some(old) if marked::<K>().holds_for(old) => wanted || wants_queue(config).holds_for(old),
        _ if is_foreign().holds_for(new) => false,
        Some(old) => wanted && label(new, QUEUE_NAME).is_some() && !has_ready_replica(old),
        None => wanted,
    }
}

fn mark<K: Replicated>(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    if !is_managed::<K>(review) {
        return Verdict::default();
    }
    let mut metadata = json!({"annotations": {SUSPENDING_PARENT: K::FRAMEWORK.name}});
    if K::POD_BY_POD {
        let copied = [QUEUE_NAME, PRIORITY_CLASS].map(|key| Some((key, label(new, key)?)));
        let labels = copied.into_iter().flatten().chain([(MANAGED, "true")]);
        metadata["labels"] = labels.collect::<Value>();
    }
    let change = json!({"spec": {"template": {"metadata": metadata}}});
    let mut verdict = Verdict::merging(new, &change);
    if old.is_none() && label(new, QUEUE_NAME).is_some() {
        verdict.warnings.extend(rules::misplaced_label(config, new, K::FRAMEWORK.kind));
    }
    verdict
}

fn validate<K: Replicated>(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    let kind = K::FRAMEWORK.kind;
    let parent_path = format!("{TEMPLATE_METADATA}.annotations[{SUSPENDING_PARENT}]");
    let marked_old = old.filter(|&old| marked::<K>().holds_for(old));
    let mut verdict = Verdict::default();
    if let Some(old) = old
        && (wants_queue(config).holds_for(new) || wants_queue(config).holds_for(old))
    {
        verdict.faults.extend(queue_change_fault(kind, new, old));
    }
    if !is_managed::<K>(review) {
        if marked::<K>().holds_for(new) && marked_old.is_none() {
            verdict.faults.push(fault(
                parent_path,
                format_args!(
                    "is set by Sluice on a {kind} that it queues, and this is not one; remove it"
                ),
            ));
        }
        if old.is_none() {
            verdict.warnings.extend(
                rules::overruled_label(config, new)
                    .or_else(|| rules::misplaced_label(config, new, kind)),
            );
        }
        return verdict;
    }
    verdict.faults.extend(rules::new_faults(faults::<K>, new, marked_old));
    if let Some(old) = old {
        verdict.faults.extend(rules::queueing_update_faults(new, old, !has_ready_replica(old)));
        if !K::POD_BY_POD {
            verdict.faults.extend(shared_workload_faults::<K>(new, old));
        }
    }
    // Only a mutating webhook that ran after ours can bring this about.
    if !mark::<K>(review).patch.is_empty() {
        verdict.faults.push(fault(
            parent_path,
            "the template lacks the marks that get its pods gated; another webhook set the queue too late or removed them",
        ));
    }
    verdict
}

/// What is wrong with a managed object, whatever it was before. What would get each of its pods
/// refused is refused here, where the user sees it.
fn faults<K: Replicated>(object: &DynamicObject) -> Vec<FieldError> {
    let kind = K::FRAMEWORK.kind;
    let mut faults = rules::queueing_faults(object);
    faults.extend(rules::elastic_fault(object, kind));
    let is_set = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
    if is_set(&field(object, TEMPLATE_SPEC)["nodeName"]) {
        faults.push(fault(format_args!("{TEMPLATE_SPEC}.nodeName"), pod::BOUND));
    }
    for map in ["labels", "annotations"] {
        if is_set(&field(object, TEMPLATE_METADATA)[map][POD_GROUP_NAME]) {
            faults.push(fault(
                format_args!("{TEMPLATE_METADATA}.{map}[{POD_GROUP_NAME}]"),
                format_args!("cannot be set on the pods of a queued {kind}"),
            ));
        }
    }
    faults
}

fn queue_change_fault(kind: &str, new: &DynamicObject, old: &DynamicObject) -> Option<FieldError> {
    let message = match (label(old, QUEUE_NAME), label(new, QUEUE_NAME)) {
        (Some(_), None) => format!(
            "field is immutable: it cannot be removed; to run the {kind} outside a queue, create it again without the label"
        ),
        (before, after) if before != after && has_ready_replica(old) => format!(
            "field is immutable while a replica is ready; to move the {kind}, scale it to 0, change the label, then scale it up"
        ),
        _ => return None,
    };
    Some(fault(label_path(QUEUE_NAME), message))
}

fn shared_workload_faults<K: Replicated>(
    new: &DynamicObject,
    old: &DynamicObject,
) -> Vec<FieldError> {
    let kind = K::FRAMEWORK.kind;
    let partition = |set| field(set, PARTITION).as_i64().unwrap_or(0);
    let is_first_rollout_possible = !has_ready_replica(old)
        && field(old, "status.currentRevision") != field(old, "status.updateRevision");
    if marked::<K>().holds_for(old) && is_first_rollout_possible && partition(new) > partition(old)
    {
        let message = "cannot be raised during a rollout with no ready replica, since the pods below it might never be gated";
        return vec![fault(PARTITION, message)];
    }
    if !marked::<K>().holds_for(old) {
        let pinned = partition(new) > 0;
        let message = format!(
            "must be 0 when the {kind} is first given a queue, since the pods below it would keep the old template and never be gated"
        );
        return Vec::from_iter(pinned.then(|| fault(PARTITION, message)));
    }
    let changed = shape::differences(field(new, TEMPLATE_SPEC), field(old, TEMPLATE_SPEC));
    let refuse = |key| {
        fault(
            format_args!("{TEMPLATE_SPEC}.{key}"),
            format_args!(
                "field is immutable: the pods of a queued {kind} keep their requests, ports and placement; create it again to change them"
            ),
        )
    };
    changed.into_iter().map(refuse).collect()
}

fn parent() -> Field {
    Field::at(TEMPLATE_METADATA).key("annotations").key(SUSPENDING_PARENT)
}

fn is_foreign() -> Rule {
    parent().is(LEADER_WORKER_SET)
}

fn marked<K: Replicated>() -> Rule {
    parent().is(K::FRAMEWORK.name)
}

fn has_ready_replica(object: &DynamicObject) -> bool {
    field(object, "status.readyReplicas").as_i64().is_some_and(|ready| ready > 0)
}
