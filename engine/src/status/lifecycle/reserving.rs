//! Writing a reservation, and taking one away.

use sluice_crds::keys;

use super::{Draft, Event, OwnerReport, Urgency};
use crate::capacity::reservation::Grant;
use crate::model::ids::QueueId;

const NO_RESERVATION: &str = "The workload has no reservation";

impl Draft<'_> {
    pub(super) fn reserve(&mut self, queue: QueueId, grant: &Grant) {
        let name = &self.engine.queues[queue].name;
        let message = format!("Quota reserved in ClusterQueue {name}");
        let waited = self.seconds_since(self.record.waiting_since());
        self.events.push(Event::normal(
            keys::QUOTA_RESERVED,
            format!("{message}, after waiting {waited}s"),
        ));
        self.clear_stale_conditions();
        self.report_if_ungated();
        self.status.admission =
            Some(grant.assignment.to_admission(name, &grant.demand, &self.engine.names));
        self.status.resource_requests.clear();
        self.set(keys::QUOTA_RESERVED, true, keys::QUOTA_RESERVED, &message);
        for kind in [keys::EVICTED, keys::PREEMPTED] {
            if let Some(past) = self.true_condition(kind) {
                self.set(
                    kind,
                    false,
                    keys::QUOTA_RESERVED,
                    &format!("Previously: {}", past.message),
                );
            }
        }
        self.list_checks(queue);
        self.admit_if_cleared();
        self.raise_urgency(Urgency::Urgent);
    }

    pub(super) fn admit(&mut self) {
        let queue =
            self.status.admission.as_ref().and_then(|admission| admission.cluster_queue.as_deref());
        self.events.push(Event::normal(
            keys::ADMITTED,
            format!("Admitted by ClusterQueue {}", queue.unwrap_or_default()),
        ));
        self.inherit();
        self.set(keys::ADMITTED, true, keys::ADMITTED, "The workload is admitted");
        self.raise_urgency(Urgency::Urgent);
    }

    /// An outside owner may have released the Workload without turning every condition off.
    pub(super) fn clear_stale_conditions(&mut self) {
        if self
            .true_condition(keys::ADMITTED)
            .or(self.true_condition(keys::QUOTA_RESERVED))
            .is_some()
        {
            let message = self
                .false_condition(keys::QUOTA_RESERVED)
                .map_or(NO_RESERVATION.into(), |released| released.message.clone());
            self.unreserve("Pending", &message);
        }
    }

    pub(super) fn withdraw(&mut self) {
        if let Some(message) = self.entry.refused_start() {
            return self.unreserve("Pending", message);
        }
        let message = "A reservation that this operator did not make was withdrawn, because it does not fit the quota or its submitter's limits";
        self.events.push(Event::warning("ReservationWithdrawn", message));
        self.unreserve("Pending", message);
    }

    /// Retries the refused release of a reservation that is no longer charged. A stored eviction or an
    /// owner scaled to zero has its own release.
    pub(super) fn retry_release(&mut self, owner: &OwnerReport) {
        let has_its_own =
            self.true_condition(keys::EVICTED).is_some() || owner.on_hold == Some(true);
        if let Some(message) = self.entry.refused_release().filter(|_| !has_its_own) {
            self.unreserve("Pending", message);
        }
    }

    pub(super) fn unreserve(&mut self, reason: &str, message: &str) {
        self.status.admission = None;
        self.reset_checks();
        self.set(keys::QUOTA_RESERVED, false, reason, message);
        if let Some(admitted) = self.true_condition(keys::ADMITTED) {
            let ran = i32::try_from(self.seconds_since(admitted.last_transition_time.0))
                .unwrap_or(i32::MAX);
            let past = self.status.accumulated_past_execution_time_seconds.get_or_insert(0);
            *past = past.saturating_add(ran);
            let reason = if self.status.admission_checks.is_empty() {
                "NoReservation"
            } else {
                "NoReservationUnsatisfiedChecks"
            };
            self.set(keys::ADMITTED, false, reason, NO_RESERVATION);
        }
        self.raise_urgency(Urgency::Urgent);
    }
}
