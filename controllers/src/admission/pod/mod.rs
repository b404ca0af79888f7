//! Pods: plain ones, members of a group, and those of a Deployment, a StatefulSet, a Job or a Spark application.
//!
//! Whether a pod is held is settled when it is created, since a gate cannot be added later. From
//! then on the marks that it was given say so, and [`update`] guards them.

mod group;
mod hold;
mod restored;
mod spark;
#[cfg(test)]
mod tests;
mod update;

use crate::kinds::Config;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::json;
use sluice_crds::config::Framework;
use sluice_crds::keys::{MANAGED, QUEUE_NAME, SPARK_ROLE, SUSPENDING_PARENT, WORKLOAD};
use sluice_crds::validation::FieldError;

use self::hold::{Hold, has_parent, parents};
use super::ancestry::Ancestor;
use super::{
    CREATE, Faults, Hook, POD, Phase, Review, Scope, Update, Verdict, annotation, default_queue,
    fault, field, gates, label, merged, reapply, rules, topology,
};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::{Kind, controller};
use crate::scope::{is_delegated, names_queue, wants_queue};

const MIRROR: &str = "kubernetes.io/config.mirror";
const JOB_CONTROLLERS: [&str; 2] =
    ["system:serviceaccount:kube-system:job-controller", "system:kube-controller-manager"];
pub(super) const BOUND: &str = "cannot be set on a pod that is queued, since a pod that has a node cannot wait for admission; select the node with nodeSelector";

pub(super) fn hooks(config: &Config) -> Vec<Hook> {
    let mutator =
        |scope, condition| Hook::new(Phase::Mutating, POD, CREATE, scope, condition, hold);
    // The pods of a started Job must not need the operator. Any other pod that claims a Job has the claim looked up.
    let is_of_job = (is_made_by_job_controller() & Field::annotation(WORKLOAD).is_set())
        .only_if(config.integrations.has(Framework::JOB));
    let mut hooks = Vec::new();
    let mut held = has_parent(config);
    if config.integrations.has(Framework::POD) || config.extensions.spark {
        let queueable = is_queueable(config) & !is_of_job;
        let asks = wants_queue(config) | config.has_foreign_parent() | restored::was_started();
        held = held | (queueable.clone() & asks);
        let condition =
            queueable & default_queue::applies(config) & !is_mirror() & !has_parent(config);
        hooks.push(default_queue::hook(POD, CREATE, condition, give_default_queue));
    }
    if config.extensions.spark {
        // Spark passes none of the driver's labels on, so any executor may be a queued driver's.
        held = held | (spark::is_executor(config) & names_queue("metadata"));
        hooks.push(mutator(Scope::SparkDriver, spark::is_executor(config)).named("spark-executor"));
    }
    let is_marked = || Field::label(MANAGED).is_set();
    if holds_pods(config) {
        let holder = mutator(Scope::Managed, !is_mirror() & held.clone());
        hooks.push(holder.called_last_if(!(is_marked() & has_gate(gates::ADMISSION))));
        hooks.push(reapply::pod_hook());
    } else if !config.watches_batch_jobs() {
        return hooks;
    }
    let on_create = (held | is_marked()).only_if(holds_pods(config));
    let condition = !is_mirror() & Rule::on_create(on_create, update::condition(config));
    let validator = Hook::validating(POD, Scope::Managed, condition, validate);
    hooks.push(validator.with_subresources(&["resize"]));
    hooks
}

pub(super) fn is_made_by_job_controller() -> Rule {
    is_controlled_by_job() & Rule::user_in(&JOB_CONTROLLERS)
}

fn is_controlled_by_job() -> Rule {
    Rule::controlled_by(Framework::JOB.group, Framework::JOB.kind)
}

/// A queue label of its own would have the pod held.
fn is_queueable(config: &Config) -> Rule {
    if config.integrations.has(Framework::POD) { Rule::ALWAYS } else { spark::is_driver(config) }
}

fn asks_for_queue(config: &Config) -> Rule {
    is_queueable(config) & wants_queue(config)
}

pub(super) fn holds_pods(config: &Config) -> bool {
    config.integrations.has(Framework::POD)
        || config.extensions.spark
        || parents(config).next().is_some()
        || config.parents().any(|it| it.is_gated())
}

/// A managed job's quota covers its pods, so they are not held. Anybody can name a job as a pod's controller,
/// so the reference is trusted only from those that make such pods.
fn is_of_managed_job(review: &Review<'_>) -> bool {
    let &Review { config, new, .. } = review;
    let Some(reference) = controller(&new.metadata) else { return false };
    if !Kind::of::<Job>().is_target_of(reference) {
        let is_trusted = config.has_parents() && review.is_from_controller();
        let runs = |it: Ancestor<'_>| {
            !it.is_deleting && !it.kind.is_gated() && !it.kind.suspended().holds_for(it.job)
        };
        return is_trusted && review.queued_ancestor(new).is_some_and(runs);
    }
    let is_trusted = config.watches_batch_jobs() && review.is_control_plane();
    let job = is_trusted.then(|| review.owner(Kind::of::<Job>(), reference)).flatten();
    let is_managed = (wants_queue(config) | is_delegated(config))
        .only_if(config.integrations.has(Framework::JOB));
    job.is_some_and(|job| is_managed.holds_for(job) || review.queued_ancestor(job).is_some())
}

fn give_default_queue(review: &Review<'_>) -> Verdict {
    let &Review { config, new, .. } = review;
    let verdict = default_queue::give(review);
    if verdict.patch.is_empty()
        || is_mirror().holds_for(new)
        || !is_queueable(config).holds_for(new)
        || label(&restored::as_resubmitted(config, new), QUEUE_NAME).is_some()
        || !matches!(Hold::of(review), None | Some(Hold::Plain | Hold::Driver | Hold::Child(_)))
        || is_of_managed_job(review)
    {
        return Verdict::default();
    }
    verdict
}

fn hold(review: &Review<'_>) -> Verdict {
    let (asked, pod) = (review.new, &restored::as_resubmitted(review.config, review.new));
    let review = &Review { new: pod, ..*review };
    let unmarked = annotation(pod, SPARK_ROLE).map(|_| spark::mark(None));
    let Some(hold) = Hold::of(review) else {
        if let Some(fault) = spark::missing_driver_fault(review) {
            return Verdict::refusing(vec![fault]);
        }
        return unmarked.map(|change| Verdict::merging(asked, &change)).unwrap_or_default();
    };
    let mut changes = vec![hold.marks(pod), hold.inheritance(review)];
    changes.extend(hold.spark_role().map(|_| spark::fall_back_to_logs(pod)).or(unmarked));
    if hold.is_self_declared() && is_of_managed_job(review) {
        return Verdict::default();
    }
    // The API server would refuse a pod that has both a node and the gate first, and not say why it has the gate.
    match field(pod, "spec.nodeName").as_str() {
        None | Some("") => Verdict::between(asked, &merged(pod, &changes)),
        _ => Verdict::refusing(vec![fault("spec.nodeName", BOUND)]),
    }
}

fn validate(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    if is_mirror().holds_for(new) {
        return Verdict::default();
    }
    if let Some(old) = old {
        let mut faults = update::faults(config, Update { new, old });
        faults.extend(spark::update_faults(review, old));
        return Verdict::refusing(faults);
    }
    let mut unheld = Verdict::default();
    let is_marked = label(new, MANAGED).is_some() && holds_pods(config);
    let message = "is set by Sluice on the pods that it queues, and this is not one; remove it";
    unheld.faults.add_if(is_marked, Field::label(MANAGED), message);
    let Some(hold) = Hold::of(review) else {
        unheld.warnings.extend(rules::overruled_label(config, new));
        return unheld;
    };
    let mut faults = faults(new);
    faults.extend(hold.parent_fault(review));
    faults.extend(topology::layers_fault(config, "metadata", &json!(new.annotations())));
    faults.extend(spark::faults(new, hold.spark_role()));
    // Only a mutating webhook that ran after ours can bring this about.
    let lacks_marks = !Verdict::merging(new, &hold.marks(new)).patch.is_empty();
    let message = "the pod lacks the gate, label or finalizer of a queued pod; another webhook queued it too late or removed them";
    faults.add_if(lacks_marks, Field::label(QUEUE_NAME), message);
    let is_spared = hold.is_self_declared() && is_of_managed_job(review);
    if is_spared { unheld } else { Verdict::refusing(faults) }
}

/// What is wrong with a held pod, whatever it was before.
fn faults(pod: &DynamicObject) -> Vec<FieldError> {
    let mut faults = rules::queueing_faults(pod);
    faults.extend(rules::workload_faults(pod));
    faults.extend(rules::elastic_fault(pod, Framework::POD.kind));
    let has_bad_mark = label(pod, MANAGED).is_some_and(|value| value != "true");
    faults.add_if(has_bad_mark, Field::label(MANAGED), "must be \"true\"");
    faults.extend(group::faults(pod));
    // A pod does not say how many replicas its parent has.
    let alone = if annotation(pod, SUSPENDING_PARENT).is_some() { i32::MAX } else { 1 };
    let pod_count = group::total_count(pod).unwrap_or(alone);
    faults.extend(topology::faults("metadata", &json!(pod.annotations()), pod_count.into()));
    faults
}

fn is_mirror() -> Rule {
    Field::annotation(MIRROR).is_present()
}

pub(super) fn has_gate(gate: &'static str) -> Rule {
    gates::has("spec", gate)
}
