//! Eviction in three steps: mark the Workload, release its quota once its owner has stopped, and
//! let it back in line.

use sluice_crds::{WorkloadSchedulingStatsEviction, keys};

use super::{Draft, Note, OwnerReport, Urgency};

const DEACTIVATED: &str = "Deactivated";

impl Draft<'_> {
    pub(super) fn evict_if_deactivated(&mut self) {
        if !self.record.active && self.holding(keys::EVICTED).is_none() {
            self.evict(DEACTIVATED, "", "The workload is deactivated");
        }
    }

    fn evict(&mut self, reason: &str, cause: &str, message: &str) {
        self.set(keys::EVICTED, true, reason, message);
        self.status.cluster_name = None;
        self.status.nominated_cluster_names.clear();
        self.status.unhealthy_nodes.clear();
        let evictions = &mut self
            .status
            .scheduling_stats
            .get_or_insert_default()
            .evictions;
        match evictions
            .iter_mut()
            .find(|past| past.reason == reason && past.underlying_cause == cause)
        {
            Some(past) => past.count = past.count.saturating_add(1),
            None => evictions.push(WorkloadSchedulingStatsEviction {
                reason: reason.to_owned(),
                underlying_cause: cause.to_owned(),
                count: 1,
            }),
        }
        if self.status.admission.is_some() {
            self.notes
                .push(Note::normal(format!("EvictedDueTo{reason}"), message));
        }
        self.hasten(Urgency::Urgent);
    }

    /// Goes by the stored eviction: only once that is seen can no start be decided any more.
    pub(super) fn release_if_stopped(&mut self, owner: &OwnerReport) {
        let Some(evicted) = self.record.holding(keys::EVICTED) else {
            return;
        };
        if owner.stopped && self.record.reservation().is_some() {
            self.unreserve("Pending", &evicted.message);
            self.set(keys::REQUEUED, false, &evicted.reason, &evicted.message);
        }
    }

    pub(super) fn requeue(&mut self) {
        if self.record.active
            && self
                .denied(keys::REQUEUED)
                .is_some_and(|held| held.reason.starts_with(DEACTIVATED))
        {
            self.set(
                keys::REQUEUED,
                true,
                "Reactivated",
                "The workload was reactivated",
            );
            self.hasten(Urgency::Urgent);
        }
    }
}
