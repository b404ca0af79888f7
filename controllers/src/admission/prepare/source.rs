//! Which prepare step a new pod is to have. Nothing that the pod itself says about the step is trusted.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::DynamicObject;
use serde::Deserialize;
use sluice_crds::config::Framework;
use sluice_crds::validation::FieldError;
use sluice_crds::{ClusterQueue, LocalQueue, PrepareStep, QueuePolicy, Workload, keys};

use crate::admission::ancestry::Ancestor;
use crate::admission::pod::holds_pods;
use crate::admission::{Review, TEMPLATE_METADATA, annotation, fault, field, gates, label, rules};
use crate::model::field::{Field, true_conditions};
use crate::model::object::{Kind, controller};
use crate::prepare::Preparation;
use crate::scope::EXECUTOR;

/// `None` for a pod that is in no queue, or whose Job has no step.
pub(super) fn for_pod(review: &Review<'_>) -> Result<Option<Preparation>, FieldError> {
    let (pod, config) = (review.new, review.config);
    let parent = controller(&pod.metadata);
    // Where no pod is ever held, no hook keeps a template from bearing these marks.
    let is_held = holds_pods(config)
        && (label(pod, keys::MANAGED).is_some() || config.has_foreign_parent().holds_for(pod))
        && gates::has("spec", gates::ADMISSION).holds_for(pod);
    if !is_held {
        let job = parent.filter(|parent| Kind::of::<Job>().is_target_of(parent));
        return match job.filter(|_| config.watches_batch_jobs()) {
            Some(job) => of_job(review, job),
            None => review.job_above(pod).map_or(Ok(None), |it| of_ancestor(review, it)),
        };
    }
    let owner = |kind| review.owner(kind, parent?);
    if annotation(pod, keys::SPARK_ROLE) == Some(EXECUTOR)
        && let Some(copy) = owner(Kind::of::<Pod>()).and_then(|it| Preparation::of(&it.metadata))
    {
        return Ok(Some(copy));
    }

    let is_of_set = annotation(pod, keys::SUSPENDING_PARENT) == Some(Framework::STATEFUL_SET.name);
    let set =
        is_of_set.then(|| owner(Kind::of::<StatefulSet>())).flatten().or_else(|| named_job(review));
    let prebuilt =
        rules::annotation_or_label(pod, keys::PREBUILT_WORKLOAD).filter(|_| set.is_none());
    let named = prebuilt.or(rules::annotation_or_label(pod, keys::POD_GROUP_NAME));
    let workloads = match set.and_then(|set| set.metadata.uid.as_deref()) {
        Some(uid) => {
            let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
            review.stored.labelled::<Workload>(namespace, keys::JOB_UID, uid).iter().collect()
        }
        None => Vec::from_iter(named.and_then(|it| review.sibling(Kind::of::<Workload>(), it))),
    };
    let queue = match (prebuilt, workloads.first()) {
        (Some(_), Some(workload)) => queue_of(workload),
        _ => label(set.unwrap_or(pod), keys::QUEUE_NAME).unwrap_or_default(),
    };
    let mut workloads = workloads.into_iter().filter(|workload| queue_of(workload) == queue);
    match workloads.find_map(|workload| copy_in_force(review, workload)) {
        Some(copy) => Ok(Some(copy)),
        None => current(review, queue).map(Some),
    }
}

/// The job that the pod is gated for.
fn named_job<'a>(review: &Review<'a>) -> Option<&'a DynamicObject> {
    let (kind, name, _) = review.config.job_named_by(&review.new.metadata)?;
    review.sibling(kind.api, name)
}

/// A start puts the Workload's copy of the step among the annotations of the Job's template, in place
/// of whatever was there, and Kubernetes lets nobody edit the template of a Job that runs.
fn of_job(review: &Review<'_>, job: &OwnerReference) -> Result<Option<Preparation>, FieldError> {
    let running =
        review.owner(Kind::of::<Job>(), job).filter(|it| field(it, "spec.suspend") != true);
    let job = running.ok_or_else(unknown_step)?;
    if review.config.integrations.has(Framework::JOB)
        && review.wants_queue(job)
        && review.queued_ancestor(job).is_none()
    {
        return Ok(field(job, TEMPLATE_METADATA)["annotations"][keys::PREPARE]
            .as_str()
            .and_then(Preparation::parse));
    }
    review.job_above(review.new).map_or(Ok(None), |it| of_ancestor(review, it))
}

/// The templates of a kind from a CRD may be edited while it runs, so the copy is taken from its Workload.
fn of_ancestor(
    review: &Review<'_>,
    ancestor: Ancestor<'_>,
) -> Result<Option<Preparation>, FieldError> {
    let Ancestor { kind, job, is_deleting, .. } = ancestor;
    if kind.suspended().holds_for(job) && !is_deleting {
        return Err(unknown_step());
    }
    let [namespace, uid] =
        [&job.metadata.namespace, &job.metadata.uid].map(|it| it.as_deref().unwrap_or_default());
    let workloads = review.stored.labelled::<Workload>(namespace, keys::JOB_UID, uid);
    let admitted = workloads.iter().find(|it| !field(it, "status.admission").is_null());
    Ok(admitted.and_then(|it| Preparation::of(&it.metadata)).filter(Preparation::has_step))
}

fn unknown_step() -> FieldError {
    fault(
        "metadata.ownerReferences",
        "the pod's Job is suspended or gone, so its prepare step is not known",
    )
}

/// A Workload's copy of the step, unless the Workload has finished or its LocalQueue now names another ClusterQueue.
fn copy_in_force(review: &Review<'_>, workload: &DynamicObject) -> Option<Preparation> {
    let is_finished = true_conditions(workload).any(|it| it["type"] == keys::FINISHED);
    let copy = Preparation::of(&workload.metadata).filter(|_| !is_finished)?;
    let cluster_queue = (field(workload, "status.admission.clusterQueue").as_str())
        .or_else(|| cluster_queue_of(review, queue_of(workload)));
    cluster_queue.is_none_or(|name| copy.is_for(name)).then_some(copy)
}

/// What the policy behind a LocalQueue says now.
pub(super) fn current(review: &Review<'_>, queue: &str) -> Result<Preparation, FieldError> {
    let Some(name) = cluster_queue_of(review, queue) else {
        return Ok(Preparation::default());
    };
    let Some(policy) = review.stored.get(Kind::of::<QueuePolicy>(), "", name) else {
        let exists = review.stored.get(Kind::of::<ClusterQueue>(), "", name).is_some();
        return Ok(if exists { Preparation::new(name, None) } else { Preparation::default() });
    };
    let step = Option::<PrepareStep>::deserialize(field(policy, "spec.prepare"));
    let step = step.map_err(|error| {
        let message = format!("the prepare step of QueuePolicy {name} cannot be read: {error}");
        fault(Field::label(keys::QUEUE_NAME), message)
    })?;
    Ok(Preparation::new(name, step.as_ref()))
}

pub(super) fn queue_of(workload: &DynamicObject) -> &str {
    field(workload, "spec.queueName").as_str().unwrap_or_default()
}

fn cluster_queue_of<'a>(review: &'a Review<'_>, queue: &str) -> Option<&'a str> {
    field(review.sibling(Kind::of::<LocalQueue>(), queue)?, "spec.clusterQueue").as_str()
}
