//! Workloads that stay out of the pending queue because the API server does not store what would let them run.

use std::time::Duration;

use jiff::Timestamp;

use super::{Entry, QueueState, Queueing, View};
use crate::capacity::ReservationPhase;
use crate::model::{Name, ObjectKey, WorkloadId, WorkloadRecord, after};

/// The pause doubles each time, since every attempt may cost somebody else a preemption.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LAST_PAUSE: Duration = Duration::from_hours(1);

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    since: Timestamp,
    pause: Duration,
    message: String,
    /// The version over which the message is to be written. That write needs no quota, and until it
    /// is stored there is no sign that a reservation would be.
    unreported: Option<Name>,
    pub(crate) write: RefusedWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RefusedWrite {
    Reservation,
    /// The start of the owner, under a reservation that was stored.
    Start,
    /// The end of a reservation that was stored.
    Release,
}

impl Refusal {
    pub(super) fn until(&self, record: &WorkloadRecord) -> Timestamp {
        after(self.since, if self.is_unreported(record) { LAST_PAUSE } else { self.pause })
    }

    fn is_unreported(&self, record: &WorkloadRecord) -> bool {
        self.unreported.as_ref() == Some(&record.version)
    }
}

impl Entry {
    /// The message of such a refusal, while the status does not have it.
    pub(crate) fn refused(&self, write: RefusedWrite) -> Option<&str> {
        let refusal = self.refusal.as_ref().filter(|refusal| refusal.write == write)?;
        refusal.is_unreported(&self.record).then_some(&refusal.message)
    }

    /// Whether the Workload's reservation is still stored, and is no longer charged.
    pub(crate) fn is_released(&self) -> bool {
        self.refused(RefusedWrite::Release).is_some()
    }

    fn refuse(&mut self, message: String, write: RefusedWrite, now: Timestamp) {
        let pause = self.refusal.as_ref().map_or(FIRST_PAUSE, |it| LAST_PAUSE.min(it.pause * 2));
        let unreported = Some(self.record.version.clone());
        self.refusal = Some(Box::new(Refusal { since: now, pause, message, unreported, write }));
    }
}

impl Queueing {
    pub(crate) fn refuse_admission(
        &mut self,
        key: &ObjectKey,
        version: &str,
        why: &str,
        now: Timestamp,
    ) -> Option<WorkloadId> {
        let id = self.workloads.id(key)?;
        let entry = &mut self.workloads[id];
        entry.grant().filter(|_| *entry.record.version == *version)?;
        let message = format!("The API server refused the reservation: {why}");
        entry.refuse(message, RefusedWrite::Reservation, now);
        self.update_state(id);
        Some(id)
    }

    /// The Workload's status has the message of its refusal, so only the usual pause is left.
    pub(crate) fn set_refusal_reported(&mut self, id: WorkloadId) {
        self.workloads[id].refusal.iter_mut().for_each(|refusal| refusal.unreported = None);
        self.update_state(id);
    }

    pub(crate) fn refuse_start(&mut self, key: &ObjectKey, why: &str, now: Timestamp) -> bool {
        let id = self.workloads.id(key).filter(|&id| self.workloads[id].admission().is_some());
        let Some(id) = id else { return false };
        let entry = &mut self.workloads[id];
        let message = format!("It was admitted and could not be started: {why}");
        entry.refuse(message, RefusedWrite::Start, now);
        if let QueueState::Reserved(reservation) = &mut entry.queue_state {
            reservation.phase = ReservationPhase::Withdrawn;
        }
        self.review(id);
        true
    }

    pub(crate) fn refuse_release(
        &mut self,
        key: &ObjectKey,
        version: &str,
        why: &str,
        now: Timestamp,
    ) {
        let Some(id) = self.workloads.id(key) else { return };
        let entry = &mut self.workloads[id];
        if *entry.record.version == *version && entry.reservation().is_some() {
            let message = format!("The API server refused its release: {why}");
            entry.refuse(message, RefusedWrite::Release, now);
            self.update_state(id);
            self.relink_slices(key);
        }
    }

    pub(crate) fn defer_namespace(
        &mut self,
        namespace: &Name,
        message: String,
        may_land: &dyn Fn(&ObjectKey) -> bool,
    ) {
        self.deferred_namespaces.entry(namespace.clone()).or_insert(message);
        for id in self.workloads_in(namespace) {
            let entry = &self.workloads[id];
            let is_unstored = entry.grant().is_some() && !may_land(&entry.record.key);
            if entry.reservation().is_none() || is_unstored {
                self.update_state(id);
            }
        }
    }

    pub(crate) fn resume_namespace(&mut self, namespace: &str) {
        if self.deferred_namespaces.remove(namespace).is_some() {
            self.review_all(self.workloads_in(namespace));
        }
    }
}

impl<'a> View<'a> {
    pub(crate) fn unstored_refusal(self, key: &ObjectKey) -> Option<&'a str> {
        let message = self.deferred_namespaces.get(&key.namespace)?;
        matches!(self.workloads.find(key)?.queue_state, QueueState::Deferred(_)).then_some(message)
    }

    pub(super) fn refusal(self, entry: &'a Entry) -> Option<&'a String> {
        let own = entry.refusal.as_ref();
        let own = own.filter(|it| it.until(&entry.record) > self.now || entry.is_released());
        own.map(|it| &it.message).or(self.deferred_namespaces.get(&entry.record.key.namespace))
    }
}
