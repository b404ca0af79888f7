//! `managedBy`, which keeps a kind's own controller from running a job that a worker cluster is to run.

use kube::core::DynamicObject;
use serde_json::json;
use sluice_crds::validation::FieldError;
use sluice_crds::{AdmissionCheck, ClusterQueue, LocalQueue, MULTI_KUEUE_CONTROLLER, keys};

use crate::admission::{Review, fault, field, label};
use crate::kinds::Integration;
use crate::kinds::adapter::ManagedBy;
use crate::model::field::Field;
use crate::model::object::Kind;
use crate::prepare::items;

/// Sets the field on a new job whose queue sends work to workers.
pub(super) fn give(kind: &Integration, review: &Review<'_>, job: &mut DynamicObject) {
    let managed_by = kind.adapter.managed_by().filter(|_| !review.stored.lacks_multi_kueue);
    let Some(ManagedBy { field, own }) = managed_by else { return };
    let given = field.get(&job.data).as_str();
    if (given.is_none_or(str::is_empty) || given == own.as_deref())
        && review.queued_ancestor(review.new).is_none()
        && dispatches(review) == Some(true)
    {
        json_patch::merge(&mut job.data, &field.merge_patch(json!(MULTI_KUEUE_CONTROLLER)));
    }
}

/// Without the field, such a job would run twice. In any other queue it would hold quota and never run.
pub(super) fn fault_of(kind: &Integration, review: &Review<'_>) -> Option<FieldError> {
    let ManagedBy { field, .. } = kind.adapter.managed_by()?;
    let is_for_workers = |job: &DynamicObject| *field.get(&job.data) == MULTI_KUEUE_CONTROLLER;
    let &Review { new, old, .. } = review;
    if !is_for_workers(new) {
        return old.is_some_and(is_for_workers).then(|| fault(&field, "field is immutable"));
    }
    let queue = label(new, keys::QUEUE_NAME);
    let joins = old.is_none_or(|old| label(old, keys::QUEUE_NAME) != queue);
    let message = format_args!(
        "must name a queue with a MultiKueue check, since {field} is {MULTI_KUEUE_CONTROLLER}; to run the job in this cluster, submit it again without that"
    );
    (joins && dispatches(review) == Some(false))
        .then(|| fault(Field::label(keys::QUEUE_NAME), message))
}

/// Whether the job's queue has a MultiKueue check. `None` if something on the way there is missing.
fn dispatches(review: &Review<'_>) -> Option<bool> {
    let local = review.sibling(Kind::of::<LocalQueue>(), label(review.new, keys::QUEUE_NAME)?)?;
    let name = field(local, "spec.clusterQueue").as_str()?;
    let queue = review.stored.get(Kind::of::<ClusterQueue>(), "", name)?;
    let mut answer = Some(false);
    for rule in items(field(queue, "spec.admissionChecksStrategy.admissionChecks")) {
        match review.stored.get(Kind::of::<AdmissionCheck>(), "", rule["name"].as_str()?) {
            Some(it) if field(it, "spec.controllerName") == MULTI_KUEUE_CONTROLLER => {
                return Some(true);
            }
            Some(_) => {}
            None => answer = None,
        }
    }
    answer
}
