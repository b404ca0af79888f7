//! Writing a reservation, and taking one away.

use sluice_crds::keys;

use super::{Draft, Event, OwnerReport, Urgency};
use crate::model::{Grant, QueueId};
use crate::queueing::RefusedWrite;

pub(super) const NO_RESERVATION: &str = "The workload has no reservation";

impl Draft<'_> {
    pub(super) fn reserve(&mut self, queue: QueueId, grant: &Grant) {
        let name = &self.catalog.queues[queue].name;
        let message = format!("Quota reserved in ClusterQueue {name}");
        let waited = self.seconds_since(self.record.waiting_since());
        self.clear_stale_conditions();
        self.report_if_ungated();
        self.status.admission = Some(grant.to_admission(name, &self.catalog.names).into());
        self.mark_delayed(queue);
        self.status.resource_requests = Default::default();
        self.status.unhealthy_nodes.clear();
        self.set(keys::QUOTA_RESERVED, true, keys::QUOTA_RESERVED, &message);
        for kind in [keys::EVICTED, keys::PREEMPTED] {
            if let Some(past) = self.true_condition(kind) {
                let message = format!("Previously: {}", past.message);
                self.set(kind, false, keys::QUOTA_RESERVED, &message);
            }
        }
        self.list_checks(queue);
        self.admit_if_cleared();
        // One Event says both, if the Workload is admitted at once.
        let admitted = self.events.pop_if(|it| it.reason == keys::ADMITTED);
        let mut event = admitted.unwrap_or_else(|| Event::normal(keys::QUOTA_RESERVED, message));
        event.message += &format!(", after waiting {waited}s");
        self.events.push(event);
        self.raise_urgency(Urgency::Urgent);
    }

    pub(super) fn admit(&mut self) {
        let queue = self.status.admission.as_ref().and_then(|it| it.cluster_queue.as_deref());
        let message = format!("Admitted by ClusterQueue {}", queue.unwrap_or_default());
        self.events.push(Event::normal(keys::ADMITTED, message));
        self.inherit();
        self.set(keys::ADMITTED, true, keys::ADMITTED, "The workload is admitted");
        self.raise_urgency(Urgency::Urgent);
    }

    /// An outside owner may have released the Workload without turning every condition off.
    pub(super) fn clear_stale_conditions(&mut self) {
        if self.is_true(keys::ADMITTED) || self.is_true(keys::QUOTA_RESERVED) {
            let released = self.false_condition(keys::QUOTA_RESERVED);
            let message = released.map_or(NO_RESERVATION.into(), |it| it.message.clone());
            self.unreserve("Pending", &message);
        }
    }

    pub(super) fn withdraw(&mut self) {
        if let Some(message) = self.entry.refused(RefusedWrite::Start) {
            return self.unreserve("Pending", message);
        }
        let message = "A reservation that this operator did not make was withdrawn, because it does not fit the quota, its nodes or its submitter's limits";
        self.events.push(Event::warning("ReservationWithdrawn", message));
        self.unreserve("Pending", message);
    }

    /// Retries the refused release of a reservation that is no longer charged. A stored eviction or an
    /// owner scaled to zero has its own release.
    pub(super) fn retry_release(&mut self, owner: &OwnerReport) {
        let has_its_own = self.is_true(keys::EVICTED) || owner.on_hold == Some(true);
        if let Some(message) = self.entry.refused(RefusedWrite::Release).filter(|_| !has_its_own) {
            self.unreserve("Pending", message);
        }
    }

    pub(super) fn unreserve(&mut self, reason: &str, message: &str) {
        self.status.admission = None;
        self.reset_checks();
        self.set(keys::QUOTA_RESERVED, false, reason, message);
        if let Some(admitted) = self.true_condition(keys::ADMITTED) {
            let past = self.status.accumulated_past_execution_time_seconds;
            let total = self.execution_time(past, Some(admitted.last_transition_time.0));
            self.status.accumulated_past_execution_time_seconds = Some(total);
            let unchecked = self.status.admission_checks.is_empty();
            let reason = if unchecked { "NoReservation" } else { "NoReservationUnsatisfiedChecks" };
            self.set(keys::ADMITTED, false, reason, NO_RESERVATION);
        }
        self.raise_urgency(Urgency::Urgent);
    }
}
