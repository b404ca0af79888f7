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

use super::cel::{self, Field, IS_CREATE, NEW, OLD};
use super::{
    CREATE_AND_UPDATE, DEFAULT_QUEUE, Hook, Phase, Review, Scope, TEMPLATE_METADATA, TEMPLATE_SPEC,
    Verdict, default_queue, fault, field, label, label_path, pod, resource_of, rules, shape,
};
use crate::scope::wants_queue;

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

pub(super) fn hooks<K: Replicated>(config: &Configuration) -> [Hook; 3] {
    let resource = resource_of(K::FRAMEWORK);
    let in_template = |map: &str, key| Field::at(&format!("{TEMPLATE_METADATA}.{map}")).key(key);
    let parent = || in_template("annotations", SUSPENDING_PARENT);
    let marked = |object| parent().is(object, K::FRAMEWORK.name);
    let not_foreign = format!("!{}", parent().is(NEW, LEADER_WORKER_SET));
    let asks = |object| {
        let labelled = cel::names_queue(object, "metadata");
        format!("{labelled} && {}", cel::wants_queue(config, object))
    };

    let mut guarded = Vec::from(rules::queueing_keys());
    guarded.push(parent());
    if K::POD_BY_POD {
        guarded.extend([MANAGED, QUEUE_NAME, PRIORITY_CLASS].map(|key| in_template("labels", key)));
    } else {
        guarded.extend([TEMPLATE_SPEC, PARTITION].map(Field::at));
    }
    let on_update = format!(
        "{} && {}",
        cel::any([marked(OLD), marked(NEW), asks(OLD), asks(NEW)]),
        cel::any_changed(guarded),
    );
    let on_create = format!("{} && {not_foreign}", cel::wants_queue(config, NEW));
    let mut to_check = vec![on_create.clone(), marked(NEW)];
    if !config.integrations.has(Framework::POD) {
        let external = cel::has_external_controller(config, NEW);
        let misplaced = cel::names_queue(NEW, TEMPLATE_METADATA);
        to_check.push(format!("{misplaced} && !{external} && {not_foreign}"));
    }
    let hook = |phase, on_create: String, decide| {
        let condition = format!("{IS_CREATE} ? {on_create} : {on_update}");
        Hook::new(phase, &resource, CREATE_AND_UPDATE, Scope::Managed, condition, decide)
    };
    let lacks_default = format!(
        "{} && {not_foreign} && ({IS_CREATE} || {})",
        default_queue::applies(config),
        Field::label(QUEUE_NAME).is(OLD, DEFAULT_QUEUE),
    );
    let mut lacks_marks = vec![format!("!{}", marked(NEW))];
    if K::POD_BY_POD {
        let [own, copy] = [Field::label(QUEUE_NAME), in_template("labels", QUEUE_NAME)]
            .map(|it| it.or(NEW, "''"));
        lacks_marks.push(format!("{own} != {copy}"));
    }
    [
        default_queue::hook(&resource, CREATE_AND_UPDATE, lacks_default, give_default_queue),
        hook(Phase::Mutating, on_create, mark::<K>).called_last_if(cel::any(lacks_marks)),
        hook(Phase::Validating, cel::any(to_check), validate::<K>),
    ]
}

/// An update only gets back the label that its manifest never had.
fn give_default_queue(review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    if parent(new) == Some(LEADER_WORKER_SET)
        || old.is_some_and(|old| label(old, QUEUE_NAME) != Some(DEFAULT_QUEUE))
    {
        return Verdict::default();
    }
    default_queue::give(review)
}

/// An object becomes managed when it is created, or by a queue label while no replica is ready. A new
/// setting or a new `default` queue is no reason to restart what is already there.
fn is_managed<K: Replicated>(&Review { config, new, old, .. }: &Review<'_>) -> bool {
    let wanted = wants_queue(config, &new.metadata);
    match old {
        Some(old) if is_marked::<K>(old) => wanted || wants_queue(config, &old.metadata),
        _ if parent(new) == Some(LEADER_WORKER_SET) => false,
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
    let marked_old = old.filter(|old| is_marked::<K>(old));
    let mut verdict = Verdict::default();
    if let Some(old) = old
        && (wants_queue(config, &new.metadata) || wants_queue(config, &old.metadata))
    {
        verdict.faults.extend(queue_change_fault(kind, new, old));
    }
    if !is_managed::<K>(review) {
        if is_marked::<K>(new) && marked_old.is_none() {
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
    if is_marked::<K>(old) && is_first_rollout_possible && partition(new) > partition(old) {
        let message = "cannot be raised during a rollout with no ready replica, since the pods below it might never be gated";
        return vec![fault(PARTITION, message)];
    }
    if !is_marked::<K>(old) {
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

fn parent(object: &DynamicObject) -> Option<&str> {
    field(object, TEMPLATE_METADATA)["annotations"][SUSPENDING_PARENT].as_str()
}

fn is_marked<K: Replicated>(object: &DynamicObject) -> bool {
    parent(object) == Some(K::FRAMEWORK.name)
}

fn has_ready_replica(object: &DynamicObject) -> bool {
    field(object, "status.readyReplicas").as_i64().is_some_and(|ready| ready > 0)
}
