//! Whether a Workload still describes its owner.

use std::sync::Arc;

use sluice_engine::PodSetShape;

use super::{OwnedPodSet, Owner, Phase};
use crate::cache::WorkloadView;
use crate::kinds::TemplateDigest;
use crate::kinds::pod_set::prepared;

/// Whether the Workload stands for the owner as it is now, so that its reservation covers it.
pub(super) fn describes(workload: WorkloadView<'_>, owner: &dyn Owner, any_size: bool) -> bool {
    let pod_sets =
        prepared(owner.pod_sets().unwrap_or_default(), workload.details.preparation.as_ref());
    let (record, submission) = (workload.record, owner.submission());
    let assignments = record.reservation().map(|admission| &admission.pod_set_assignments);
    let is_started = matches!(owner.phase(), Phase::Running | Phase::Stopping)
        || pod_sets.iter().any(|pod_set| pod_set.template.overlay.is_started());
    let done = owner.report(record).reclaimable;
    let needed = |pod_set: &PodSetShape| {
        pod_set.count
            - done.iter().find(|pods| pods.name == *pod_set.name).map_or(0, |pods| pods.count)
    };
    let same_pod_set =
        |((ours, theirs), template): ((&Arc<OwnedPodSet>, &PodSetShape), &TemplateDigest)| {
            let (Ok(our_pod), Ok(their_pod)) = (&ours.shape.pod, &theirs.pod) else {
                // Nothing is admitted for a template that does not decode, and its Workload says why.
                return ours.shape.pod == theirs.pod && assignments.is_none();
            };
            let admitted = assignments.and_then(|all| {
                all.iter().find(|assignment| assignment.name == *theirs.name)?.count
            });
            let is_shrunk =
                is_started && theirs.min_count.is_some() && admitted == Some(ours.shape.count);
            // A reservation for fewer pods covers an owner that shrinks to it, or has no more left to run.
            let covers = |count: i32| {
                admitted.is_none_or(|admitted| {
                    needed(theirs).min(count) <= admitted.min(theirs.live_count())
                })
            };
            let will_shrink =
                !is_started && theirs.min_count.is_some() && needed(theirs) <= theirs.live_count();
            let same_size = (is_shrunk || ours.shape.count == theirs.count)
                && (will_shrink || covers(ours.shape.count));
            // A start changes where the pods may run, and a stop restores that from the Workload. So a difference there
            // counts only before a start, and only in a Workload that was made from the owner.
            let same_place = is_started
                || submission.prebuilt.is_some()
                || (our_pod == their_pod && ours.template.overlay == template.overlay);
            (any_size || same_size)
                && same_place
                && ours.shape.min_count == theirs.min_count
                && our_pod.same_requests(their_pod)
                && ours.template.programs == template.programs
        };
    (record.queue_name == submission.queue_name || submission.prebuilt.is_some())
        && record.max_execution_seconds == submission.max_execution_seconds
        && pod_sets.len() == record.pod_sets().len()
        && pod_sets.iter().zip(record.pod_sets()).zip(&workload.details.templates).all(same_pod_set)
}
