//! Workloads that stay out of the pending queue because the API server does not store what would let them run.

use std::time::Duration;

use jiff::Timestamp;

use crate::capacity::reservation::ReservationPhase;
use crate::model::ids::WorkloadId;
use crate::model::settings::after;
use crate::queueing::entry::{Entry, QueueState};
use crate::{Engine, Name, ObjectKey, OwnerReport, WorkloadRecord};

/// The pause doubles each time, since every attempt may cost somebody else a preemption.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LAST_PAUSE: Duration = Duration::from_hours(1);

#[derive(Debug)]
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
    pub(crate) fn until(&self, record: &WorkloadRecord) -> Timestamp {
        after(self.since, if self.is_unreported(record) { LAST_PAUSE } else { self.pause })
    }

    fn is_unreported(&self, record: &WorkloadRecord) -> bool {
        self.unreported.as_ref() == Some(&record.version)
    }
}

impl Entry {
    /// Why the Workload's reservation is being withdrawn, if that is for a start that was not stored.
    pub(crate) fn refused_start(&self) -> Option<&str> {
        Some(&self.unreported(RefusedWrite::Start)?.message)
    }

    /// Why the Workload's reservation is still stored, if it is no longer charged.
    pub(crate) fn refused_release(&self) -> Option<&str> {
        Some(&self.unreported(RefusedWrite::Release)?.message)
    }

    pub(crate) fn is_released(&self) -> bool {
        self.refused_release().is_some()
    }

    fn unreported(&self, write: RefusedWrite) -> Option<&Refusal> {
        self.refusal.as_deref().filter(|it| it.write == write && it.is_unreported(&self.record))
    }

    fn refuse(&mut self, message: String, write: RefusedWrite, now: Timestamp) {
        let pause = self.refusal.as_ref().map_or(FIRST_PAUSE, |it| LAST_PAUSE.min(it.pause * 2));
        let unreported = Some(self.record.version.clone());
        self.refusal = Some(Box::new(Refusal { since: now, pause, message, unreported, write }));
    }
}

impl Engine {
    /// Frees an admission of which no attempt over `version` was stored. Returns whether there was one.
    pub fn admission_refused(
        &mut self,
        key: &ObjectKey,
        version: &str,
        why: &str,
        now: Timestamp,
    ) -> bool {
        let is_assumed = |id: &WorkloadId| {
            let entry = &self.workloads[*id];
            *entry.record.version == *version && entry.queue_state.grant().is_some()
        };
        let Some(id) = self.workload_ids.get(key).copied().filter(is_assumed) else { return false };
        self.workloads[id].refuse(
            format!("The API server refused the reservation: {why}"),
            RefusedWrite::Reservation,
            now,
        );
        self.update_state(id);
        // The status may say so already, from the last time.
        if self.workload_update(key, &OwnerReport::default()).is_none() {
            self.workloads[id].refusal.iter_mut().for_each(|refusal| refusal.unreported = None);
            self.update_state(id);
        }
        true
    }

    /// Has the reservation withdrawn of a Workload under which nothing runs or can be started.
    /// Returns whether it was admitted.
    pub fn start_refused(&mut self, key: &ObjectKey, why: &str, now: Timestamp) -> bool {
        let id = self.workload_ids.get(key).filter(|_| self.admission(key).is_some());
        let Some(&id) = id else { return false };
        let entry = &mut self.workloads[id];
        entry.refuse(
            format!("It was admitted and could not be started: {why}"),
            RefusedWrite::Start,
            now,
        );
        if let QueueState::Reserved(reservation) = &mut entry.queue_state {
            reservation.phase = ReservationPhase::Withdrawn;
        }
        self.review(id);
        true
    }

    /// Frees a reservation whose end cannot be stored over `version`. Its owner must have stopped.
    /// A later operator checks it against the quota before it starts that owner again.
    pub fn release_refused(&mut self, key: &ObjectKey, version: &str, why: &str, now: Timestamp) {
        let Some(&id) = self.workload_ids.get(key) else { return };
        let entry = &mut self.workloads[id];
        if *entry.record.version == *version && entry.queue_state.reservation().is_some() {
            entry.refuse(
                format!("The API server refused its release: {why}"),
                RefusedWrite::Release,
                now,
            );
            self.update_state(id);
            self.relink_slices(key);
        }
    }

    /// Keeps every Workload of the namespace out of the pending queues, and frees the admissions that are not
    /// stored, but for those whose write `may_land`.
    pub fn defer_namespace(
        &mut self,
        namespace: &Name,
        message: String,
        may_land: &dyn Fn(&ObjectKey) -> bool,
    ) {
        self.deferred_namespaces.entry(namespace.clone()).or_insert(message);
        for id in self.workloads_in(namespace) {
            let Entry { queue_state, record, .. } = &self.workloads[id];
            if queue_state.reservation().is_none()
                || (queue_state.grant().is_some() && !may_land(&record.key))
            {
                self.update_state(id);
            }
        }
    }

    pub fn resume_namespace(&mut self, namespace: &str) {
        if self.deferred_namespaces.remove(namespace).is_some() {
            self.workloads_in(namespace).into_iter().for_each(|id| self.review(id));
        }
    }

    /// What keeps the Workload out of the pending queue, where the same refusal keeps its status from saying so.
    pub fn unstored_refusal(&self, key: &ObjectKey) -> Option<&str> {
        let message = self.deferred_namespaces.get(&key.namespace)?;
        matches!(self.entry(key)?.queue_state, QueueState::Deferred(_)).then_some(message)
    }

    pub(crate) fn refusal<'a>(&'a self, entry: &'a Entry) -> Option<&'a String> {
        let own = entry
            .refusal
            .as_ref()
            .filter(|it| it.until(&entry.record) > self.now || entry.is_released());
        own.map(|it| &it.message).or(self.deferred_namespaces.get(&entry.record.key.namespace))
    }

    fn workloads_in(&self, namespace: &str) -> Vec<WorkloadId> {
        let queues = self.local_queues.iter().filter(|(_, it)| *it.key.namespace == *namespace);
        queues.flat_map(|(_, it)| it.members.iter().copied()).collect()
    }
}
