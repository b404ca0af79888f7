//! What the status records of its owner's report: a scale to zero, missing members, and pods that are done.

use sluice_crds::{ReclaimablePod, keys};

use super::{Draft, OwnerReport, Urgency};
use crate::model::ON_HOLD;

impl Draft<'_> {
    /// An owner that is scaled to zero keeps its Workload, out of the pending queue.
    pub(super) fn track_hold(&mut self, owner: &OwnerReport) {
        // The release of an evicted Workload comes first, since the release says when the Workload may be requeued.
        let is_evicted = self.is_true(keys::EVICTED) && self.status.admission.is_some();
        let is_on_hold =
            self.false_condition(keys::QUOTA_RESERVED).is_some_and(|it| it.reason == ON_HOLD);
        match owner.on_hold {
            Some(true) if !is_on_hold && owner.stopped && !is_evicted => {
                self.unreserve(ON_HOLD, owner.hold_cause.unwrap_or("Its owner is scaled to zero"));
                self.status.resource_requests = Default::default();
            }
            Some(false) if is_on_hold => {
                self.set(keys::QUOTA_RESERVED, false, "Pending", "Its owner asks for pods again");
                self.raise_urgency(Urgency::Urgent);
            }
            _ => {}
        }
    }

    /// The reasons and messages are part of Kueue's API. An eviction outranks an earlier failure.
    pub(super) fn track_replacements(&mut self, lacks_pods: Option<bool>) {
        let kind = keys::WAITING_FOR_REPLACEMENT_PODS;
        let stored = self.true_condition(kind).map(|it| &it.reason);
        let evicted = self.true_condition(keys::EVICTED).cloned();
        let (holds, reason, message) = match (lacks_pods, stored, &evicted) {
            (Some(true), _, Some(evicted)) if stored != Some(&evicted.reason) => {
                (true, &*evicted.reason, &*evicted.message)
            }
            (Some(true), None, None) => (true, "PodsFailed", "Some Failed pods need replacement"),
            (Some(false), Some(_), _) => (false, keys::PODS_READY, "No pods need replacement"),
            _ => return,
        };
        self.set(kind, holds, reason, message);
        self.raise_urgency(Urgency::Urgent);
    }

    /// Whether the status says that more pods are done than the owner does, as it may after an edit.
    pub(super) fn overstates_reclaimable(&self, reported: &[ReclaimablePod]) -> bool {
        reported.iter().any(|pods| pods.count < self.reclaimable(&pods.name))
    }

    /// The quota of pods that are done can go to others before the Workload ends.
    /// Under a reservation the counts only grow: quota that was given up may be reserved by another Workload.
    pub(super) fn track_reclaimable(&mut self, reported: &[ReclaimablePod]) {
        for pods in reported {
            let stored = self.reclaimable(&pods.name);
            let is_turned_off =
                pods.count > stored && !self.catalog.settings.features.frees_quota_of_done_pods;
            if is_turned_off
                || pods.count == stored
                || (pods.count < stored && self.status.admission.is_some())
            {
                continue;
            }
            self.status.reclaimable_pods.retain(|other| other.name != pods.name);
            self.status.reclaimable_pods.extend((pods.count > 0).then(|| pods.clone()));
            self.raise_urgency(Urgency::Normal);
        }
    }

    fn reclaimable(&self, pod_set: &str) -> i32 {
        self.status.reclaimable_pods.iter().find(|it| it.name == pod_set).map_or(0, |it| it.count)
    }
}
