//! The hooks of every kind of job.
//!
//! They uphold one rule: only the operator starts a managed job, or lets a running one grow. The one
//! exception is a child, which its queued ancestor starts and pays for.

#[cfg(test)]
mod tests;

use std::collections::HashSet;

use kube::core::DynamicObject;
use serde_json::json;
use sluice_crds::config::Configuration;
use sluice_crds::validation::{FieldError, is_dns_label};
use sluice_crds::{LocalQueue, keys};

use super::{
    CREATE, CREATE_AND_UPDATE, DEFAULT_QUEUE, Faults, Hook, Phase, Review, Scope,
    TEMPLATE_METADATA, TEMPLATE_SPEC, Update, Verdict, annotation, default_queue, field, gates,
    label, reapply, rules, topology,
};
use crate::kinds;
use crate::kinds::adapter::{IMMUTABLE, MAX_POD_SETS, PodSetSource};
use crate::kinds::registry::JobKind;
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::Kind;
use crate::scope::{is_delegated, names_queue, wants_queue};

const TEMPLATE_GATES: &str = "spec.template.spec.schedulingGates";

pub(super) fn hooks(config: &Configuration, kind: JobKind) -> [Hook; 4] {
    let (managed, suspended) = (|| wants_queue(config), || suspended(kind));
    let hook = |phase, on_create, on_update, decide: fn(JobKind, &Review<'_>) -> Verdict| {
        let condition = Rule::on_create(on_create, (managed() | managed().before()) & on_update);
        let decide = move |review: &Review<'_>| decide(kind, review);
        Hook::new(phase, kind.api, CREATE_AND_UPDATE, Scope::Managed, condition, decide)
    };
    let resized = || Rule::any_changed(kind.adapter.size_fields());
    let resumed = || suspended().before() & !suspended();
    let guarded = (rules::queueing_keys().into_iter())
        .chain(rules::workload_keys())
        .chain(kind.adapter.annotations().iter().map(|key| Field::annotation(key)))
        .chain([Field::at(TEMPLATE_METADATA).key("annotations"), Field::at(TEMPLATE_GATES)]);
    let misplaced = names_queue(TEMPLATE_METADATA) & !is_delegated(config);
    let lacks_gate = Rule::on_create(is_elastic(kind) & !has_elastic_gate(), Rule::NEVER);
    let is_checked = resumed() | resized() | Rule::any_changed(guarded);
    let give_default = move |review: &Review<'_>| give_default_queue(kind, review);
    [
        default_queue::hook(kind.api, CREATE, default_queue::applies(config), give_default),
        reapply::job_hook(config, kind),
        hook(Phase::Mutating, managed(), resumed() | (!suspended() & resized()), suspend)
            .called_last_if(!suspended() | lacks_gate),
        hook(Phase::Validating, managed() | misplaced, is_checked, validate),
    ]
}

/// How a request would let pods run that no reservation covers.
#[derive(Clone, Copy)]
enum QuotaBypass {
    Created,
    Resumed,
    Grown,
}

/// A job counts as managed if it is so before or after the update. Otherwise one request could both
/// remove the queue label and resume it.
fn quota_bypass(kind: JobKind, review: &Review<'_>) -> Option<QuotaBypass> {
    let &Review { new, old, .. } = review;
    let is_managed = review.wants_queue(new) || old.is_some_and(|old| review.wants_queue(old));
    if suspended(kind).holds_for(new) || !is_managed {
        return None;
    }
    let bypass = match old {
        None => Some(QuotaBypass::Created),
        Some(old) if suspended(kind).holds_for(old) => Some(QuotaBypass::Resumed),
        // An elastic job's new pods wait behind their gate.
        Some(old) if (is_elastic(kind) & has_elastic_gate()).holds_for(old) => None,
        Some(old) => has_grown(kind, new, old).then_some(QuotaBypass::Grown),
    };
    bypass.filter(|_| !is_started_child(kind, review))
}

fn has_grown(kind: JobKind, new: &DynamicObject, old: &DynamicObject) -> bool {
    let [new, old] = [new, old].map(|job| kind.adapter.pod_sets(job).unwrap_or_default());
    let before = |name: &str| old.iter().find(|it| it.name == name).map_or(0, |it| it.count);
    new.iter().any(|pod_set| pod_set.count > before(&pod_set.name))
}

/// Anybody can name a job as a controller. So the child must also carry the marks of a start, by which
/// its pods are seen and charged to the ancestor.
fn is_started_child(kind: JobKind, review: &Review<'_>) -> bool {
    let is_marked = |pod_set: &PodSetSource| {
        let annotations = &pod_set.template.get(&review.new.data)["metadata"]["annotations"];
        annotations[keys::WORKLOAD].as_str().is_some_and(|name| !name.is_empty())
    };
    let runs = |(kind, job): (JobKind, _)| kind.phase(job) == Some(kinds::Phase::Running);
    kind.adapter.pod_sets(review.new).is_ok_and(|all| all.iter().all(is_marked))
        && review.queued_ancestor(review.new).is_some_and(runs)
}

/// Whether the update is one that a job cannot take while it runs.
pub(super) fn needs_stop(kind: JobKind, review: &Review<'_>) -> bool {
    quota_bypass(kind, review).is_some()
        || review.old.is_some_and(|old| !update_faults(kind, review.new, old).is_empty())
}

fn update_faults(kind: JobKind, new: &DynamicObject, old: &DynamicObject) -> Vec<FieldError> {
    let is_stopped = |job: &DynamicObject| {
        suspended(kind).holds_for(job) && annotation(job, keys::STOPPING) != Some("true")
    };
    let mut faults = rules::update_faults(Update { new, old }, &is_stopped, IMMUTABLE);
    faults.extend(kind.adapter.update_faults(Update { new, old }, is_stopped(new)));
    faults
}

/// A child gets the label too, so that these hooks go on seeing it.
fn give_default_queue(kind: JobKind, review: &Review<'_>) -> Verdict {
    let mut verdict = default_queue::give(review);
    if !verdict.patch.is_empty()
        && !suspended(kind).holds_for(review.new)
        && !is_started_child(kind, review)
    {
        verdict.set(&kind.adapter.suspend(), true);
    }
    verdict
}

pub(super) fn suspend(kind: JobKind, review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    let mut verdict = Verdict::default();
    if old.is_none() && review.wants_queue(new) && is_elastic(kind).holds_for(new) {
        let gated = gates::adding(field(new, TEMPLATE_SPEC), gates::ELASTIC);
        verdict = Verdict::merging(new, &json!({"spec": {"template": {"spec": gated}}}));
    }
    let Some(quota_bypass) = quota_bypass(kind, review) else { return verdict };
    verdict.set(&kind.adapter.suspend(), true);
    let name = kind.api.name;
    verdict.warnings.extend(match quota_bypass {
        QuotaBypass::Created => None,
        QuotaBypass::Resumed | QuotaBypass::Grown if !review.wants_queue(new) => Some(format!(
            "the {name} is left suspended because it was in a queue; now that it is not, another update can resume it"
        )),
        QuotaBypass::Resumed => Some(format!(
            "the {name} stays suspended: Sluice resumes it when its Workload is admitted (see `kubectl get workloads`)"
        )),
        QuotaBypass::Grown => Some(format!(
            "the {name} was suspended because it now needs more pods than it has quota for; it resumes when it is admitted again"
        )),
    });
    verdict
}

pub(super) fn validate(kind: JobKind, review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    let mut verdict = Verdict::default();
    let managed_old = old.filter(|&old| review.wants_queue(old));
    if review.wants_queue(new) {
        verdict.faults = rules::new_faults(|job| faults(kind, job), new, managed_old);
    }
    match old {
        None => verdict.warnings.extend(rules::void_label(review, kind.api.name)),
        Some(old) if managed_old.is_some() || review.wants_queue(new) => {
            verdict.faults.extend(update_faults(kind, new, old));
            let leaves_queue = label(old, keys::QUEUE_NAME).is_some()
                && label(new, keys::QUEUE_NAME).is_none()
                && review.sibling(Kind::of::<LocalQueue>(), DEFAULT_QUEUE).is_some();
            let message = "queue-name must not be empty in namespace with default queue";
            verdict.faults.add_if(leaves_queue, Field::label(keys::QUEUE_NAME), message);
        }
        Some(_) => {}
    }
    // Only a mutating webhook that ran after ours can bring this about.
    let message = "must be true until the Workload is admitted; another webhook queued the job too late or resumed it";
    verdict.faults.add_if(quota_bypass(kind, review).is_some(), kind.adapter.suspend(), message);
    verdict
}

/// What is wrong with a managed job, whatever it was before.
fn faults(kind: JobKind, job: &DynamicObject) -> Vec<FieldError> {
    let mut faults = rules::queueing_faults(job);
    faults.extend(rules::workload_faults(job));
    match kind.adapter.pod_sets(job) {
        Ok(pod_sets) => faults.extend(pod_set_faults(job, &pod_sets)),
        Err(fault) => faults.push(fault),
    }
    if !kind.adapter.can_be_elastic() {
        faults.extend(rules::elastic_fault(job, kind.api.name));
    } else if rules::is_elastic(job) {
        let annotations = &field(job, TEMPLATE_METADATA)["annotations"];
        faults.extend(topology::elastic_faults(TEMPLATE_METADATA, annotations));
        let gate = gates::ELASTIC;
        let message =
            format!("must hold {gate}, which keeps an elastic job's new pods waiting for quota");
        faults.add_if(!has_elastic_gate().holds_for(job), TEMPLATE_GATES, message);
    }
    faults.extend(kind.adapter.faults(job));
    faults
}

fn pod_set_faults(job: &DynamicObject, pod_sets: &[PodSetSource]) -> Vec<FieldError> {
    let (mut faults, mut names) = (Vec::new(), HashSet::new());
    let message = format!("must have from 1 to {MAX_POD_SETS} pod templates");
    faults.add_if(!(1..=MAX_POD_SETS).contains(&pod_sets.len()), "spec", message);
    for PodSetSource { name, template, count, .. } in pod_sets {
        let message =
            format!("its name, {name:?}, must be an RFC 1123 label that no other pod template has");
        faults.add_if(!is_dns_label(name) || !names.insert(name), template, message);
        let metadata = template.clone().key("metadata");
        let annotations = &metadata.get(&job.data)["annotations"];
        faults.extend(topology::faults(&metadata.to_string(), annotations, (*count).into()));
    }
    faults
}

fn is_elastic(kind: JobKind) -> Rule {
    Field::annotation(keys::ELASTIC_JOB).is("true").only_if(kind.adapter.can_be_elastic())
}

fn has_elastic_gate() -> Rule {
    gates::has(TEMPLATE_SPEC, gates::ELASTIC)
}

pub(super) fn suspended(kind: JobKind) -> Rule {
    kind.adapter.suspend().is_true()
}
