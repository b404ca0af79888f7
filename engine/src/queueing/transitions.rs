//! Transitions of a Workload's [`QueueState`]: in a pending queue, holding quota, or neither.
//!
//! Every transition is an [`Queueing::leave_state`] and an [`Queueing::enter_state`], and nothing else changes a counter.

use std::mem;
use std::sync::Arc;

use sluice_crds::keys;

use super::chain::Chain;
use super::eligibility::Eligibility;
use super::{Entry, QueueState, Queueing, RefusedWrite};
use crate::capacity::{Reservation, ReservationPhase, SizeVerdict};
use crate::model::{ObjectKey, WorkloadId, WorkloadRecord};

impl Queueing {
    pub(crate) fn set_workload(&mut self, record: WorkloadRecord) {
        let (key, replaces) = (record.key.clone(), record.replaces.clone());
        self.store_workload(record);
        [Some(key), replaces].iter().flatten().for_each(|key| self.relink_slices(key));
    }

    fn store_workload(&mut self, mut record: WorkloadRecord) {
        self.history.learn(&record);
        record.gates.take_if(|_| !self.catalog.settings.features.reads_admission_gates);
        record.shape = self.shapes.share(record.shape);
        record.identity = self.identities.share(record.identity);
        record.queue_name = self.queue_names.share(record.queue_name);
        let status = Arc::make_mut(&mut record.status);
        status.admission = status.admission.take().map(|it| self.admissions.share(it));
        status.resource_requests = self.requests.share(status.resource_requests.clone());
        record.status = self.statuses.share(record.status);
        if let Some(id) = self.workloads.id(&record.key) {
            let old = &self.workloads[id].record;
            if old.uid == record.uid
                && old.queue_name == record.queue_name
                && old.replaces == record.replaces
                && old.first_slice == record.first_slice
            {
                return self.update_workload(id, record);
            }
            self.remove_workload(&record.key);
        }
        let local_queue = self.local_queue_id(record.key.sibling(&record.queue_name));
        let chain = record.recreated_by.as_ref().map(|it| self.replaced_chains.of(it, self.now));
        let id = self.workloads.insert(record.key.clone(), Entry::new(record, local_queue));
        self.workloads[id].chain = chain.unwrap_or_default();
        self.local_queues[local_queue].members.insert(id);
        self.index_slice(id);
        self.update_state(id);
    }

    pub(crate) fn remove_workload(&mut self, key: &ObjectKey) {
        let Some(id) = self.workloads.id(key) else { return };
        self.end_preempting(id);
        if let QueueState::Reserved(reservation) = self.leave_state(id) {
            self.wake(reservation.queue);
        }
        self.set_timer(id, None);
        let Some(entry) = self.workloads.remove(key) else { return };
        self.statuses.release(&entry.record.status);
        self.local_queues[entry.local_queue].members.swap_remove(&id);
        self.touched.local_queues.insert(entry.local_queue);
        if let Some(predecessor) = entry.builds_on() {
            self.unindex_slice(id, predecessor);
            self.relink_slices(predecessor);
        }
        self.relink_slices(key);
    }

    fn update_workload(&mut self, id: WorkloadId, mut record: WorkloadRecord) {
        let stored = &self.workloads[id].record;
        if stored.version == record.version {
            return;
        }
        // A hold is charged to the submitter, so it must end when the submitter changes.
        if stored.identity != record.identity {
            self.end_hold(id);
        }
        let entry = &mut self.workloads[id];
        record.key = entry.record.key.clone();
        let old = mem::replace(&mut entry.record, record);
        // A new size and new places are judged again, on what this version holds.
        entry.revision = None;
        if let Some(real) = &mut entry.real {
            real.verdict.take_if(|verdict| !matches!(verdict, SizeVerdict::TooLarge(_)));
        }
        self.statuses.release(&old.status);
        let entry = &self.workloads[id];
        let same_request = Arc::ptr_eq(&old.shape, &entry.record.shape)
            && old.priority == entry.record.priority
            && old.identity == entry.record.identity;
        let Some(held) = entry.reservation() else {
            // What is held for a preemptor must follow what it asks for.
            if let Some(hold) = entry.hold.as_ref().filter(|_| !same_request) {
                self.wake(hold.queue);
            }
            return self.update_state(id);
        };

        // An admission that lost a race with a harmless edit is still the right decision.
        let still_due = entry.grant().is_some()
            && same_request
            && entry.record.reservation().is_none()
            && self.catalog.queues[held.queue].active().is_some()
            && matches!(self.view().eligibility(entry), Eligibility::Eligible(queue) if queue == held.queue);
        if still_due {
            return self.review(id);
        }
        if old.priority != entry.record.priority {
            self.wake(held.queue);
        }
        self.update_state(id);
    }

    /// Looks again at a Workload that did not change itself. Only a newer version of a Workload can
    /// end its reservation, since until then a write may still land.
    pub(crate) fn review(&mut self, id: WorkloadId) {
        if self.workloads[id].reservation().is_some() {
            self.touch(id);
        } else {
            self.update_state(id);
        }
    }

    /// As [`Self::review`], after a change to the catalog.
    pub(super) fn review_all(&mut self, workloads: Vec<WorkloadId>) {
        for id in workloads {
            if self.workloads[id].reservation().is_none() {
                self.derive_state(id);
            }
            if self.workloads[id].reservation().is_none() {
                self.set_timer(id, self.next_timer(id));
                self.touched.waiting.insert(id);
            } else {
                self.touch(id);
            }
        }
    }

    pub(super) fn update_state(&mut self, id: WorkloadId) {
        self.derive_state(id);
        self.touch(id);
    }

    fn derive_state(&mut self, id: WorkloadId) {
        let entry = &mut self.workloads[id];
        let evicted = entry.record.true_condition(keys::EVICTED);
        if evicted.is_some_and(|evicted| evicted.reason != keys::PREEMPTED) {
            entry.chain = Chain::default();
        }
        let stored = self.stored_reservation(id);
        let held = self.workloads[id].reservation();
        let keeps_all = |old: &&Reservation| {
            stored.iter().any(|new| new.queue == old.queue && new.usage.covers(&old.usage))
        };
        let consumes = |new: &&Reservation| {
            let is_admitted_now = new.admitted && held.is_some_and(|old| !old.admitted);
            is_admitted_now && self.catalog.queues[new.queue].orders_by_usage()
        };
        let consumed = stored.as_ref().filter(consumes).map(|new| new.usage.clone());
        if let Some(old) = held.filter(|old| !keeps_all(old)) {
            self.wake(old.queue);
        }
        match (stored, self.view().eligibility(&self.workloads[id])) {
            (Some(reservation), _) => {
                if matches!(reservation.phase, ReservationPhase::Unverified) {
                    self.unverified.push(id);
                }
                self.workloads[id].refusal.take_if(|it| it.write == RefusedWrite::Reservation);
                self.move_to(id, QueueState::Reserved(reservation));
            }
            (None, Eligibility::Excluded(_)) => self.move_to(id, QueueState::Idle),
            (None, Eligibility::Deferred(at, _)) => self.move_to(id, QueueState::Deferred(at)),
            (None, Eligibility::Eligible(queue)) => self.enqueue(id, queue),
        }
        let entry = &mut self.workloads[id];
        if entry.reservation().is_none() {
            (entry.preemption, entry.promised_to, entry.revision) = (None, None, None);
            entry.real.iter_mut().for_each(|real| real.verdict = None);
        } else if entry.record.is_true(keys::EVICTED) {
            entry.preemption = None;
        }
        self.to_resize.extend(entry.real.as_ref().map(|_| id));
        if let Some(usage) = consumed.filter(|_| self.started) {
            self.consume(self.workloads[id].local_queue, &usage);
        }
    }

    /// For every state but `Waiting`.
    pub(super) fn move_to(&mut self, id: WorkloadId, queue_state: QueueState) {
        self.end_preempting(id);
        self.leave_state(id);
        self.enter_state(id, queue_state);
    }

    pub(super) fn leave_state(&mut self, id: WorkloadId) -> QueueState {
        let queue_state = mem::take(&mut self.workloads[id].queue_state);
        if let QueueState::Waiting { queue, class, rank } = &queue_state {
            self.queues[*queue].pending_queue.remove(*class, rank);
        }
        self.count(id, &queue_state, -1);
        queue_state
    }

    pub(super) fn enter_state(&mut self, id: WorkloadId, queue_state: QueueState) {
        self.count(id, &queue_state, 1);
        self.workloads[id].queue_state = queue_state;
    }

    fn count(&mut self, id: WorkloadId, queue_state: &QueueState, sign: i32) {
        let local_queue = self.workloads[id].local_queue;
        let queue = match queue_state {
            QueueState::Idle => return,
            QueueState::Reserved(reservation) => {
                self.charge_reservation(id, reservation, sign);
                reservation.queue
            }
            QueueState::Deferred(queue) | QueueState::Waiting { queue, .. } => {
                self.queues[*queue].pending += sign;
                self.local_queues[local_queue].pending += sign;
                *queue
            }
        };
        if matches!(queue_state, QueueState::Waiting { .. }) {
            self.notify(queue);
        }
        self.touched.queues.insert(queue);
        self.touched.local_queues.insert(local_queue);
    }

    fn touch(&mut self, id: WorkloadId) {
        self.set_timer(id, self.next_timer(id));
        self.touched.workloads.insert(id);
    }
}
