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

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::json;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys::{MANAGED, QUEUE_NAME, SPARK_ROLE, SUSPENDING_PARENT};
use sluice_crds::validation::FieldError;

use self::hold::{Hold, has_foreign_parent_in_cel, has_parent_in_cel, parents};
use super::cel::{self, Field, IS_CREATE, NEW};
use super::{
    CREATE, CREATE_AND_UPDATE, Hook, Phase, Review, Scope, Verdict, annotation, default_queue,
    fault, field, gates, label, label_path, merged, reapply, resource_of, rules, topology,
};
use crate::model::object::{Kind, controller};
use crate::scope::{is_delegated, wants_queue};

const MIRROR: &str = "kubernetes.io/config.mirror";
const JOB_CONTROLLERS: [&str; 2] =
    ["system:serviceaccount:kube-system:job-controller", "system:kube-controller-manager"];
pub(super) const BOUND: &str = "cannot be set on a pod that is queued, since a pod that has a node cannot wait for admission; select the node with nodeSelector";

pub(super) fn hooks(config: &Configuration) -> Vec<Hook> {
    let resource = resource_of(Framework::POD);
    let mutator =
        |scope, condition| Hook::new(Phase::Mutating, &resource, CREATE, scope, condition, hold);
    let not_mirror = format!("!{}", Field::annotation(MIRROR).is_present(NEW));
    let has_parent = has_parent_in_cel(config, NEW);
    let not_of_job = format!("!{}", made_for_started_job(config));
    let mut hooks = Vec::new();
    let mut held = vec![has_parent.clone()];
    if config.integrations.has(Framework::POD) || config.extensions.spark {
        let queueable = is_queueable_in_cel(config);
        let asks = cel::any([
            cel::wants_queue(config, NEW),
            has_foreign_parent_in_cel(config, NEW),
            restored::was_started_in_cel(),
        ]);
        held.push(format!("{queueable} && {asks} && {not_of_job}"));
        let condition = format!(
            "{queueable} && {} && {not_mirror} && !{has_parent} && {not_of_job}",
            default_queue::applies(config)
        );
        hooks.push(default_queue::hook(&resource, CREATE, condition, give_default_queue));
    }
    if config.extensions.spark {
        // Spark passes none of the driver's labels on, so any executor may be a queued driver's.
        let is_executor = spark::is_executor_in_cel(NEW);
        held.push(format!("{is_executor} && {}", cel::names_queue(NEW, "metadata")));
        hooks.push(mutator(Scope::SparkDriver, is_executor).named("spark-executor"));
    }
    let mut needs_check = "false".to_owned();
    if holds_pods(config) {
        let (held, is_marked) = (cel::any(held), Field::label(MANAGED).is_set(NEW));
        let is_gated = cel::has_gate(NEW, "spec", gates::ADMISSION);
        let holder = mutator(Scope::Managed, format!("{not_mirror} && {held}"));
        hooks.push(holder.called_last_if(format!("!({is_marked} && {is_gated})")));
        hooks.push(reapply::pod_hook());
        needs_check = cel::any([held, is_marked]);
    } else if !config.integrations.has(Framework::JOB) {
        return hooks;
    }
    let mut validator = Hook::new(
        Phase::Validating,
        &resource,
        CREATE_AND_UPDATE,
        Scope::Managed,
        format!("{not_mirror} && ({IS_CREATE} ? {needs_check} : {})", update::condition(config)),
        validate,
    );
    let resources = validator.rule.resources.get_or_insert_default();
    resources.push("pods/resize".to_owned());
    hooks.push(validator);
    hooks
}

/// In CEL: the Job controller makes this pod from a template that a start has marked. Such pods must
/// not need the operator. Any other pod that claims a Job has the claim looked up.
fn made_for_started_job(config: &Configuration) -> String {
    if !config.integrations.has(Framework::JOB) {
        return "false".to_owned();
    }
    format!(
        "({} && request.userInfo.username in {})",
        update::of_started_job_in_cel(NEW),
        json!(JOB_CONTROLLERS),
    )
}

/// [`is_queueable`] in CEL, for the new object. The two must agree.
fn is_queueable_in_cel(config: &Configuration) -> String {
    match config.integrations.has(Framework::POD) {
        true => "true".to_owned(),
        false => spark::is_driver_in_cel(config, NEW),
    }
}

/// Whether a queue label of its own would have the pod held.
fn is_queueable(config: &Configuration, pod: &DynamicObject) -> bool {
    config.integrations.has(Framework::POD) || spark::is_driver(config, pod)
}

pub(super) fn holds_pods(config: &Configuration) -> bool {
    config.integrations.has(Framework::POD)
        || config.extensions.spark
        || parents(config).next().is_some()
}

/// A managed Job's quota covers its pods, so they get `spared` in place of the verdict.
fn unless_of_managed_job(review: &Review<'_>, verdict: Verdict, spared: Verdict) -> Verdict {
    let &Review { config, new, user, .. } = review;
    // Anybody can name a Job as a pod's controller. The reference is trusted only from the control plane.
    let is_spared = controlling_job(new)
        .filter(|_| config.integrations.has(Framework::JOB) && is_control_plane(user))
        .and_then(|reference| review.owner(Kind::of::<Job>(), reference))
        .is_some_and(|job| {
            wants_queue(config, &job.metadata) || is_delegated(config, &job.metadata)
        });
    if is_spared { spared } else { verdict }
}

fn is_control_plane(user: &UserInfo) -> bool {
    let groups = user.groups.as_deref().unwrap_or_default();
    user.username.as_deref() == Some("system:kube-controller-manager")
        || groups.iter().any(|group| {
            matches!(group.as_str(), "system:masters" | "system:serviceaccounts:kube-system")
        })
}

fn give_default_queue(review: &Review<'_>) -> Verdict {
    let &Review { config, new, .. } = review;
    let verdict = default_queue::give(review);
    if verdict.patch.is_empty()
        || is_mirror(new)
        || !is_queueable(config, new)
        || label(&restored::as_resubmitted(config, new), QUEUE_NAME).is_some()
        || !matches!(Hold::of(review), None | Some(Hold::Plain | Hold::Driver))
    {
        return Verdict::default();
    }
    unless_of_managed_job(review, verdict, Verdict::default())
}

fn hold(review: &Review<'_>) -> Verdict {
    let (asked, pod) = (review.new, &restored::as_resubmitted(review.config, review.new));
    let review = &Review { new: pod, ..*review };
    let unmarked = annotation(pod, SPARK_ROLE).map(|_| spark::mark(None));
    let Some(hold) = Hold::of(review) else {
        return unmarked.map(|change| Verdict::merging(asked, &change)).unwrap_or_default();
    };
    let mut changes = vec![hold.marks(pod), hold.inheritance(review)];
    changes.extend(hold.spark_role().map(|_| spark::fall_back_to_logs(pod)).or(unmarked));
    // The API server would refuse a pod that has both a node and the gate first, and not say why it has the gate.
    let verdict = match field(pod, "spec.nodeName").as_str() {
        None | Some("") => Verdict::between(asked, &merged(pod, &changes)),
        _ => Verdict::refusing(vec![fault("spec.nodeName", BOUND)]),
    };
    match hold.is_self_declared() {
        true => unless_of_managed_job(review, verdict, Verdict::default()),
        false => verdict,
    }
}

fn validate(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    if is_mirror(new) {
        return Verdict::default();
    }
    if let Some(old) = old {
        let mut faults = update::faults(config, new, old);
        faults.extend(spark::update_faults(review, old));
        return Verdict::refusing(faults);
    }
    let mut unheld = Verdict::default();
    if label(new, MANAGED).is_some() && holds_pods(config) {
        unheld.faults.push(fault(
            label_path(MANAGED),
            "is set by Sluice on the pods that it queues, and this is not one; remove it",
        ));
    }
    let Some(hold) = Hold::of(review) else {
        unheld.warnings.extend(rules::overruled_label(config, new));
        return unheld;
    };
    let mut faults = faults(new);
    faults.extend(hold.parent_fault(review));
    faults.extend(spark::faults(new, hold.spark_role()));
    // Only a mutating webhook that ran after ours can bring this about.
    if !Verdict::merging(new, &hold.marks(new)).patch.is_empty() {
        faults.push(fault(
            label_path(QUEUE_NAME),
            "the pod lacks the gate, label or finalizer of a queued pod; another webhook queued it too late or removed them",
        ));
    }
    match hold.is_self_declared() {
        true => unless_of_managed_job(review, Verdict::refusing(faults), unheld),
        false => Verdict::refusing(faults),
    }
}

/// What is wrong with a held pod, whatever it was before.
fn faults(pod: &DynamicObject) -> Vec<FieldError> {
    let mut faults = rules::queueing_faults(pod);
    faults.extend(rules::workload_faults(pod));
    faults.extend(rules::elastic_fault(pod, Framework::POD.kind));
    if label(pod, MANAGED).is_some_and(|value| value != "true") {
        faults.push(fault(label_path(MANAGED), "must be \"true\""));
    }
    faults.extend(group::faults(pod));
    // A pod does not say how many replicas its parent has.
    let alone = if annotation(pod, SUSPENDING_PARENT).is_some() { i32::MAX } else { 1 };
    let pod_count = group::total_count(pod).unwrap_or(alone);
    faults.extend(topology::faults("metadata", &json!(pod.annotations()), pod_count.into()));
    faults
}

fn is_mirror(pod: &DynamicObject) -> bool {
    annotation(pod, MIRROR).is_some()
}

fn controlling_job(pod: &DynamicObject) -> Option<&OwnerReference> {
    controller(&pod.metadata).filter(|owner| Kind::of::<Job>().is_target_of(owner))
}
