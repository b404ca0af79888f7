//! Storing what was decided about the size of a Workload's real pods.

use sluice_crds::keys;

use super::{Draft, Event, Urgency};
use crate::capacity::{PODS_TOO_LARGE, SizeVerdict};
use crate::model::{AddedRequests, PodSetShape};
use crate::queueing::Entry;

/// What a Workload must say before it is evicted for its size, so that it is not admitted at the
/// estimate again. Its pods will be gone by then.
pub(super) fn unrecorded(entry: &Entry) -> Option<&AddedRequests> {
    let (record, added) = (&entry.record, &entry.too_large()?.added);
    let is_recorded = |pod_set: &PodSetShape| {
        pod_set.added.to_list() == added.get(&*pod_set.name).cloned().unwrap_or_default()
    };
    let is_due = !record.is_true(keys::EVICTED) && !record.pod_sets().iter().all(is_recorded);
    is_due.then_some(added)
}

impl Draft<'_> {
    pub(super) fn follow_real_size(&mut self) {
        match self.entry.verdict() {
            Some(SizeVerdict::TooLarge(too_large)) => {
                self.evict(PODS_TOO_LARGE, "", &too_large.message)
            }
            Some(SizeVerdict::Grown(admission) | SizeVerdict::Shrunk(admission)) => {
                self.status.admission = Some(admission.clone().into());
                let message = "The reservation now matches what the pods really request";
                self.events.push(Event::normal("QuotaResized", message));
                // Pods that run are charged already, so their write can wait for the rest of them.
                if self.entry.real.as_ref().is_some_and(|real| real.pods.has_gated()) {
                    self.raise_urgency(Urgency::Urgent);
                }
            }
            None => {}
        }
    }
}
