//! Where each Workload stands: in a line, holding quota, or neither.
//!
//! Every move is a [`Engine::vacate`] and an [`Engine::occupy`], and nothing else changes a counter.

use std::cmp::Reverse;
use std::mem;
use std::sync::Arc;

use by_address::ByAddress;
use jiff::Timestamp;
use kube::core::SelectorExt;
use sluice_crds::{StopPolicy, keys};

use crate::hold::{Hold, Preemption};
use crate::ids::{ClassId, LocalQueueId, QueueId, WorkloadId};
use crate::lifecycle::{self, queued_since};
use crate::line::{ClassKey, Rank};
use crate::quota::Usage;
use crate::reservation::{Grant, Reservation, Standing, stored_usage};
use crate::wait::Wait;
use crate::workload::{Demand, Environment};
use crate::{Engine, ObjectKey, WorkloadRecord, conditions};

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) record: WorkloadRecord,
    pub(crate) local_queue: LocalQueueId,
    pub(crate) place: Place,
    pub(crate) refusal: Option<Box<Refusal>>,
    /// Set while it waits for its victims.
    pub(crate) hold: Option<Box<Hold>>,
    /// Set on a victim until its eviction is stored.
    pub(crate) preemption: Option<Box<Preemption>>,
    /// The preemptor that gets this reservation's quota.
    pub(crate) promised_to: Option<WorkloadId>,
    deadline: Option<Timestamp>,
}

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) until: Timestamp,
    pub(crate) pause: std::time::Duration,
    pub(crate) why: String,
}

#[derive(Debug, Default)]
pub(crate) enum Place {
    /// Asks for nothing, or has no queue to ask.
    #[default]
    Idle,
    /// Counts as pending, but may not be tried yet.
    Deferred(QueueId),
    Waiting {
        queue: QueueId,
        class: ClassId,
        rank: Rank,
    },
    Reserved(Reservation),
}

/// Where a Workload without a reservation belongs. The reason is absent where its status has one.
pub(crate) enum Eligibility {
    Excluded(Option<Wait>),
    Deferred(QueueId, Option<Wait>),
    Eligible(QueueId),
}

impl Place {
    pub(crate) fn reservation(&self) -> Option<&Reservation> {
        match self {
            Self::Reserved(reservation) => Some(reservation),
            _ => None,
        }
    }

    pub(crate) fn grant(&self) -> Option<&Grant> {
        match &self.reservation()?.standing {
            Standing::Assumed(grant) => Some(grant),
            _ => None,
        }
    }
}

impl Engine {
    pub fn set_workload(&mut self, record: WorkloadRecord) {
        let (key, replaces) = (record.key.clone(), record.replaces.clone());
        self.store_workload(record);
        [Some(key), replaces]
            .iter()
            .flatten()
            .for_each(|key| self.relink_slices(key));
    }

    fn store_workload(&mut self, mut record: WorkloadRecord) {
        record.shape = self.shapes.share(record.shape);
        if let Some(&id) = self.workload_ids.get(&record.key) {
            let old = &self.workloads[id].record;
            if old.uid == record.uid
                && old.queue_name == record.queue_name
                && old.replaces == record.replaces
            {
                return self.update_workload(id, record);
            }
            self.remove_workload(&record.key);
        }
        let local_queue = self.local_queue_id(record.key.sibling(&record.queue_name));
        let key = record.key.clone();
        let id = self.workloads.insert(Entry {
            record,
            local_queue,
            place: Place::Idle,
            refusal: None,
            hold: None,
            preemption: None,
            promised_to: None,
            deadline: None,
        });
        self.workload_ids.insert(key, id);
        self.local_queues[local_queue].members.insert(id);
        self.index_slice(id);
        self.relocate(id);
    }

    pub fn remove_workload(&mut self, key: &ObjectKey) {
        let Some(id) = self.workload_ids.remove(key) else {
            return;
        };
        self.give_up_turn(id);
        if let Place::Reserved(reservation) = self.vacate(id) {
            self.wake(reservation.queue);
        }
        self.set_deadline(id, None);
        let Entry {
            local_queue,
            record,
            ..
        } = self.workloads.remove(id);
        self.local_queues[local_queue].members.swap_remove(&id);
        self.touched.local_queues.insert(local_queue);
        if let Some(predecessor) = &record.replaces {
            self.unindex_slice(id, predecessor);
            self.relink_slices(predecessor);
        }
        self.relink_slices(key);
    }

    fn update_workload(&mut self, id: WorkloadId, mut record: WorkloadRecord) {
        let entry = &mut self.workloads[id];
        if entry.record.version == record.version {
            return;
        }
        record.key = entry.record.key.clone();
        let old = mem::replace(&mut entry.record, record);
        let entry = &self.workloads[id];
        let same_request =
            Arc::ptr_eq(&old.shape, &entry.record.shape) && old.priority == entry.record.priority;
        let Some(held) = entry.place.reservation() else {
            // What is held for a preemptor must follow what it asks for.
            if let Some(hold) = entry.hold.as_ref().filter(|_| !same_request) {
                self.wake(hold.queue);
            }
            return self.relocate(id);
        };

        // An admission that lost a race with a harmless edit is still the right decision.
        let still_due = entry.place.grant().is_some()
            && same_request
            && entry.record.reservation().is_none()
            && self.queues[held.queue].active().is_some()
            && matches!(self.eligibility(entry), Eligibility::Eligible(queue) if queue == held.queue);
        if still_due {
            return self.review(id);
        }
        if old.priority != entry.record.priority {
            self.wake(held.queue);
        }
        self.relocate(id);
    }

    /// Looks again at a Workload that did not change itself. Only a newer version of a Workload can
    /// end its reservation, since until then a write may still land.
    pub(crate) fn review(&mut self, id: WorkloadId) {
        if self.workloads[id].place.reservation().is_some() {
            self.touch(id);
        } else {
            self.relocate(id);
        }
    }

    pub(crate) fn relocate(&mut self, id: WorkloadId) {
        let stored = self.stored_reservation(id);
        let held = self.workloads[id].place.reservation();
        let keeps_all = |old: &&Reservation| {
            stored
                .as_ref()
                .is_some_and(|new| new.queue == old.queue && new.usage.covers(&old.usage))
        };
        let is_admitted_now =
            |new: &&Reservation| new.admitted && held.is_some_and(|old| !old.admitted);
        let consumed = stored
            .as_ref()
            .filter(is_admitted_now)
            .filter(|new| self.queues[new.queue].orders_by_usage());
        let consumed = consumed.map(|new| new.usage.clone());
        if let Some(old) = held.filter(|old| !keeps_all(old)) {
            self.wake(old.queue);
        }
        match (stored, self.eligibility(&self.workloads[id])) {
            (Some(reservation), _) => {
                if matches!(reservation.standing, Standing::Unverified) {
                    self.unverified.push(id);
                }
                self.workloads[id].refusal = None;
                self.move_to(id, Place::Reserved(reservation));
            }
            (None, Eligibility::Excluded(_)) => self.move_to(id, Place::Idle),
            (None, Eligibility::Deferred(queue, _)) => self.move_to(id, Place::Deferred(queue)),
            (None, Eligibility::Eligible(queue)) => self.join_line(id, queue),
        }
        let entry = &mut self.workloads[id];
        if entry.place.reservation().is_none() {
            (entry.preemption, entry.promised_to) = (None, None);
        } else if entry.record.holding(keys::EVICTED).is_some() {
            entry.preemption = None;
        }
        if let Some(usage) = consumed {
            self.consume(self.workloads[id].local_queue, &usage);
        }
        self.touch(id);
    }

    pub(crate) fn eligibility(&self, entry: &Entry) -> Eligibility {
        let record = &entry.record;
        let conditions = &record.status.conditions;
        let lacks_pods = record.holding(keys::WAITING_FOR_REPLACEMENT_PODS).is_some();

        if !record.active
            || record.deleting
            || record.is_finished()
            || record.is_on_hold()
            || lacks_pods
        {
            return Eligibility::Excluded(None);
        }
        if let Some(gates) = &record.gates {
            return Eligibility::Excluded(Some(Wait::Gated(gates.clone())));
        }
        let name = || record.queue_name.clone();
        let queue = match self.local_queues[entry.local_queue].config {
            None if record.queue_name.is_empty() => {
                return Eligibility::Excluded(Some(Wait::NoQueueName));
            }
            None => return Eligibility::Excluded(Some(Wait::NoLocalQueue(name()))),
            Some(config) if config.stop_policy != StopPolicy::None => {
                return Eligibility::Excluded(Some(Wait::LocalQueueStopped(name())));
            }
            Some(config) => config.queue,
        };
        let selector = self.queues[queue]
            .config
            .as_ref()
            .and_then(|config| config.namespaces.as_ref());
        let labels = self.catalog.namespace_labels.get(&record.key.namespace);

        if conditions::denied(conditions, keys::REQUEUED).is_some()
            || record.holding(keys::DEACTIVATION_TARGET).is_some()
            || record.requeue_at().is_some_and(|due| due > self.now)
        {
            Eligibility::Deferred(queue, None)
        } else if self.is_stranded(entry, queue) {
            Eligibility::Deferred(queue, Some(Wait::Stranded))
        } else if let Some(check) = record.failed_check() {
            Eligibility::Deferred(queue, Some(Wait::CheckFailed(check.name.clone())))
        } else if let Some(refusal) = entry
            .refusal
            .as_ref()
            .filter(|refusal| refusal.until > self.now)
        {
            Eligibility::Deferred(queue, Some(Wait::Refused(refusal.why.clone())))
        } else if !selector.is_some_and(|selector| {
            selector.selects_all() || labels.is_some_and(|l| selector.matches(l))
        }) {
            Eligibility::Deferred(queue, Some(Wait::NamespaceNotSelected))
        } else {
            Eligibility::Eligible(queue)
        }
    }

    pub(crate) fn leave_line(&mut self, id: WorkloadId) {
        if matches!(self.workloads[id].place, Place::Waiting { .. }) {
            self.vacate(id);
        }
    }

    /// For every place but one in line.
    pub(crate) fn move_to(&mut self, id: WorkloadId, place: Place) {
        self.give_up_turn(id);
        self.vacate(id);
        self.occupy(id, place);
    }

    pub(crate) fn vacate(&mut self, id: WorkloadId) -> Place {
        let place = mem::take(&mut self.workloads[id].place);
        if let Place::Waiting { queue, class, rank } = &place {
            self.queues[*queue].line.remove(*class, rank);
        }
        self.count(id, &place, -1);
        place
    }

    pub(crate) fn occupy(&mut self, id: WorkloadId, place: Place) {
        self.count(id, &place, 1);
        self.workloads[id].place = place;
    }

    fn count(&mut self, id: WorkloadId, place: &Place, sign: i32) {
        let local_queue = self.workloads[id].local_queue;
        let queue = match place {
            Place::Idle => return,
            Place::Reserved(reservation) => {
                self.book(id, reservation, sign);
                reservation.queue
            }
            Place::Deferred(queue) | Place::Waiting { queue, .. } => {
                self.queues[*queue].counters.pending += sign;
                self.local_queues[local_queue].counters.pending += sign;
                *queue
            }
        };
        if let (Place::Waiting { .. }, Some(seat)) = (place, self.queues[queue].seat) {
            self.trees.notify(seat, queue);
        }
        self.touched.queues.insert(queue);
        self.touched.local_queues.insert(local_queue);
    }

    fn join_line(&mut self, id: WorkloadId, queue: QueueId) {
        let entry = &self.workloads[id];
        if matches!(entry.place, Place::Waiting { queue: at, .. } if at != queue) {
            self.give_up_turn(id);
        } else if entry
            .hold
            .as_ref()
            .is_some_and(|hold| hold.until <= self.now)
        {
            self.end_hold(id);
        }
        let Entry {
            record,
            local_queue,
            place,
            hold,
            ..
        } = &self.workloads[id];
        let base = self.base(&self.workloads[id], queue);
        let key = ClassKey {
            shape: ByAddress(record.shape.clone()),
            priority: record.priority,
            local_queue: *local_queue,
            has_own_lane: self.queues[queue].orders_by_usage(),
            only_member: (hold.is_some() || base.is_some()).then_some(id),
        };
        let rank = Rank {
            is_sticky: Reverse(self.queues[queue].sticky == Some(id)),
            priority: Reverse(record.priority),
            since: queued_since(record, &self.settings),
            uid: record.uid.clone(),
            workload: id,
        };
        if let Place::Waiting {
            queue: at,
            class,
            rank: held,
        } = place
            && (*at, held) == (queue, &rank)
            && self.queues[queue].line.class(*class).key == key
            && self.queues[queue]
                .line
                .class(*class)
                .demand
                .as_ref()
                .ok()
                .is_none_or(|demand| demand.base == base)
        {
            return;
        }
        self.vacate(id);
        let record = &self.workloads[id].record;
        let environment = Environment {
            limit_ranges: self.catalog.limit_ranges.get(&record.key.namespace),
            overheads: &self.catalog.overheads,
            resources: &self.settings.resources,
        };
        let demand = || Demand::new(&record.shape, base, &environment, &mut self.names.resources);
        let class = self.queues[queue].line.insert(key, rank.clone(), demand);
        self.occupy(id, Place::Waiting { queue, class, rank });
    }

    /// What the stored Workload holds. Finishing or deactivating it frees its quota at once.
    fn stored_reservation(&mut self, id: WorkloadId) -> Option<Reservation> {
        let record = &self.workloads[id].record;
        let admission = record
            .reservation()
            .filter(|_| record.active && !record.is_finished())?;
        let usage = stored_usage(record, admission, &mut self.names);
        let admitted = record.holding(keys::ADMITTED).is_some();
        let pods_ready = record.holding(keys::PODS_READY).is_some();
        let time_of = |kind| {
            record
                .holding(kind)
                .map(|condition| condition.last_transition_time.0)
        };
        let since = time_of(keys::QUOTA_RESERVED)?;
        let evicted_at = time_of(keys::EVICTED).or(self.workloads[id]
            .preemption
            .as_ref()
            .map(|preemption| preemption.decided));
        let name = admission.cluster_queue.clone().unwrap_or_default();
        let queue = self.queue_id(&name);
        let known = self.workloads[id].place.reservation().is_some_and(|old| {
            old.queue == queue
                && old.full_usage().covers(&usage)
                && matches!(old.standing, Standing::Assumed(_) | Standing::Confirmed)
        });
        let standing = if known || evicted_at.is_some() || !self.started {
            Standing::Confirmed
        } else {
            Standing::Unverified
        };
        let mut reservation = Reservation {
            queue,
            usage: Usage::default(),
            credit: None,
            admitted,
            pods_ready,
            since,
            evicted_at,
            standing,
        };
        self.charge_net(id, &mut reservation, usage);
        Some(reservation)
    }

    pub(crate) fn wake(&mut self, queue: QueueId) {
        if let Some(seat) = self.queues[queue].seat {
            self.trees.wake(seat.tree);
        }
    }

    fn touch(&mut self, id: WorkloadId) {
        let entry = &self.workloads[id];
        let own = [
            entry.refusal.as_ref().map(|refusal| refusal.until),
            entry.hold.as_ref().map(|hold| hold.until),
        ];
        let deadlines = own
            .into_iter()
            .chain(lifecycle::deadlines(&entry.record, &self.settings))
            .flatten();
        self.set_deadline(id, deadlines.filter(|due| *due > self.now).min());
        self.touched.workloads.insert(id);
    }

    fn set_deadline(&mut self, id: WorkloadId, deadline: Option<Timestamp>) {
        if let Some(old) = mem::replace(&mut self.workloads[id].deadline, deadline) {
            self.timers.remove(&(old, id));
        }
        self.timers.extend(deadline.map(|due| (due, id)));
    }
}
