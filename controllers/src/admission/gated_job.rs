//! The hooks of the kinds of job that have no suspend field, such as LeaderWorkerSet.
//!
//! They mark the job's templates, and the Pod hooks gate what is made from those.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys::{JOB_OWNER_NAME, QUEUE_NAME, SUSPENDING_PARENT};
use sluice_crds::validation::FieldError;

use super::job::{self, for_kind};
use super::replicated::{has_ready_replica, queue_change_fault};
use super::{
    CREATE_AND_UPDATE, Faults, Hook, Phase, Review, Scope, Update, Verdict, default_queue, fault,
    label, pod, rules, shape,
};
use crate::kinds::adapter::PodSetSource;
use crate::kinds::{Config, Integration};
use crate::model::Rule;
use crate::model::field::Field;
use crate::scope::wants_queue;

pub(super) fn hooks(config: &Config, kind: &Integration) -> [Hook; 3] {
    let managed = || wants_queue(config);
    let guarded =
        rules::queueing_keys().into_iter().chain(rules::workload_keys()).chain([Field::at("spec")]);
    let condition =
        Rule::on_create(managed(), (managed() | managed().before()) & Rule::any_changed(guarded));
    let hook = |phase, decide| {
        Hook::new(
            phase,
            kind.api,
            CREATE_AND_UPDATE,
            Scope::Managed,
            condition.clone(),
            for_kind(kind, decide),
        )
    };
    let lacks_default = default_queue::applies(config) & default_queue::is_new_or_had_it();
    [
        default_queue::hook(
            kind.api,
            CREATE_AND_UPDATE,
            lacks_default,
            for_kind(kind, give_default_queue),
        ),
        hook(Phase::Mutating, mark),
        hook(Phase::Validating, validate),
    ]
}

fn give_default_queue(kind: &Integration, review: &Review<'_>) -> Verdict {
    let may_get =
        review.meets(&default_queue::is_new_or_had_it()) && !kind.adapter.ignores(review.new);
    if may_get { default_queue::give(review) } else { Verdict::default() }
}

fn pod_sets(kind: &Integration, review: &Review<'_>, job: &DynamicObject) -> Vec<PodSetSource> {
    review.read(kind, job).map(|it| it.pod_sets).unwrap_or_default()
}

/// Whether the pods of each template are gated for a job: this one, or one that it is the child of.
fn is_marked(kind: &Integration, review: &Review<'_>, job: &DynamicObject) -> bool {
    pod_sets(kind, review, job).iter().all(|it| {
        let parent = it.template(&job.data)["metadata"]["annotations"][SUSPENDING_PARENT].as_str();
        parent.is_some_and(|name| review.config.parent_named(name).is_some())
    })
}

/// A job that exists can become managed only if its controller replaces the pods that were not gated.
fn is_managed(kind: &Integration, review: &Review<'_>) -> bool {
    let &Review { new, old, .. } = review;
    let may_join =
        |old| kind.has_groups() && label(new, QUEUE_NAME).is_some() && !has_ready_replica(old);
    review.is_queued(kind, new)
        && old.is_none_or(|old| is_marked(kind, review, old) || may_join(old))
}

fn mark(kind: &Integration, review: &Review<'_>) -> Verdict {
    let &Review { new: asked, old, .. } = review;
    if !is_managed(kind, review) {
        return Verdict::default();
    }
    let mut new = asked.clone();
    let annotations = review.job_to_hold_for(asked).map(|it| it.claim()).unwrap_or_else(|| {
        kind.adapter.complete(&mut new, old);
        // A name that is generated comes too late, and to add it then would change the templates.
        let stored = |old: &DynamicObject| {
            Some(
                pod_sets(kind, review, old).first()?.template(&old.data)["metadata"]["annotations"]
                    [JOB_OWNER_NAME]
                    .clone(),
            )
        };
        let name =
            old.map_or(Some(json!(asked.metadata.name)), stored).filter(|_| !kind.has_groups());
        json!({SUSPENDING_PARENT: kind.name, JOB_OWNER_NAME: name})
    });
    for pod_set in pod_sets(kind, review, &new) {
        if let Some(template @ Value::Object(_)) =
            new.data.pointer_mut(pod_set.place.pointer().as_str())
        {
            json_patch::merge(template, &json!({"metadata": {"annotations": annotations}}));
        }
    }
    Verdict::between(asked, &new)
}

fn validate(kind: &Integration, review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    let marked_old = old.filter(|old| review.is_queued(kind, old) && is_marked(kind, review, old));
    let mut faults =
        Vec::from_iter(old.and_then(|old| queue_change_fault(kind.api.name, new, old)));
    if !is_managed(kind, review) {
        let is_added = old.is_some_and(|old| label(old, QUEUE_NAME).is_none())
            && label(new, QUEUE_NAME).is_some();
        let message =
            "cannot be added to a job whose pods are not gated; create it again with the label";
        faults.add_if(is_added && faults.is_empty(), Field::label(QUEUE_NAME), message);
        return Verdict::refusing(faults);
    }
    faults.extend(rules::new_faults(|job| own_faults(kind, review, job), new, marked_old));
    if let Some(old) = marked_old {
        faults.extend(rules::queueing_update_faults(Update { new, old }, !has_ready_replica(old)));
        faults.extend(
            kind.has_groups().then(|| size_faults(kind, review, old)).into_iter().flatten(),
        );
    }
    // Only a mutating webhook that ran after ours can bring this about, or a CRD that drops a template's metadata.
    let message = "a pod template lacks the annotation that gets its pods gated; another webhook set the queue too late, or the CRD does not keep it";
    faults.add_if(faults.is_empty() && !is_marked(kind, review, new), "spec", message);
    Verdict::refusing(faults)
}

/// What would get each of its pods refused is refused here, where the user sees it.
fn own_faults(kind: &Integration, review: &Review<'_>, job: &DynamicObject) -> Vec<FieldError> {
    let node_names =
        pod_sets(kind, review, job).into_iter().map(|it| it.place.key("spec").key("nodeName"));
    let bound =
        node_names.filter(|it| it.clone().is_set().holds_for(job)).map(|it| fault(it, pod::BOUND));
    job::faults(kind, review, job).into_iter().chain(bound).collect()
}

/// A rollout replaces the groups one by one, each under the Workload that it has.
fn size_faults(kind: &Integration, review: &Review<'_>, old: &DynamicObject) -> Vec<FieldError> {
    let [now, before] = [review.new, old].map(|job| pod_sets(kind, review, job));
    let message = format!(
        "field is immutable: the groups of a queued {} keep their size, and their pods their requests, ports and placement; create it again to change them",
        kind.api.name
    );
    let sizes =
        |all: &[PodSetSource]| Vec::from_iter(all.iter().map(|it| (it.name.clone(), it.count)));
    if sizes(&now) != sizes(&before) {
        return vec![fault("spec.leaderWorkerTemplate.size", message)];
    }
    let changed = now.iter().zip(&before).flat_map(|(now, before)| {
        let keys = shape::differences(
            &now.template(&review.new.data)["spec"],
            &before.template(&old.data)["spec"],
        );
        keys.into_iter().map(|key| now.place.clone().key("spec").key(key))
    });
    changed.map(|field| fault(field, &message)).collect()
}
