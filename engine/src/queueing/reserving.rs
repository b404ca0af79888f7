//! Quota that a Workload holds, and the counters, ledgers and accounts that it is charged to.

use std::mem;
use std::sync::Arc;

use jiff::Timestamp;
use sluice_crds::{Admission, keys};

use crate::capacity::limits::{Charge, Identity};
use crate::capacity::quota::{Against, Usage};
use crate::model::conditions::whole_seconds;
use crate::model::ids::{QueueId, WorkloadId};
use crate::model::workload::Demand;
use crate::queueing::entry::{Entry, QueueState};
use crate::schedule::Assignment;
use crate::{Engine, ObjectKey};

#[derive(Debug)]
pub(crate) struct Reservation {
    pub(crate) queue: QueueId,
    /// What the Workload is charged.
    pub(crate) usage: Usage,
    /// On a slice, the part of its need that its predecessor is still charged for.
    pub(crate) credit: Option<Box<Usage>>,
    /// Who is charged for the `credit`, if that is for adopted pods.
    pub(crate) adopted_from: Option<Arc<Identity>>,
    /// The submitter whose accounts are charged.
    pub(crate) identity: Arc<Identity>,
    /// The reservation stands for leftover pods, and is not counted as a Workload.
    pub(crate) is_leftover: bool,
    pub(crate) admitted: bool,
    pub(crate) pods_ready: bool,
    pub(crate) since: Timestamp,
    /// When the Workload's eviction was decided.
    pub(crate) evicted_at: Option<Timestamp>,
    pub(crate) phase: ReservationPhase,
}

#[derive(Debug)]
pub(crate) enum ReservationPhase {
    /// Decided here, and not yet seen in the API server.
    Assumed(Box<Grant>),
    Confirmed,
    /// Written by somebody else, such as a former leader that was paused.
    Unverified,
    /// Written by somebody else, and beyond the quota or a limit.
    Withdrawn,
}

#[derive(Debug)]
pub(crate) struct Grant {
    pub(crate) demand: Arc<Demand>,
    pub(crate) assignment: Assignment,
}

impl Reservation {
    pub(crate) fn charge(&self) -> Charge<'_> {
        let is_slice = self.credit.is_some() && self.adopted_from.is_none();
        Charge { usage: &self.usage, is_workload: !is_slice && !self.is_leftover, is_held: false }
    }

    pub(crate) fn left_by(&self) -> Option<Arc<Identity>> {
        self.is_leftover.then(|| self.identity.clone())
    }

    pub(crate) fn full_usage(&self) -> Usage {
        self.usage.iter().chain(self.credit.iter().flat_map(|credit| credit.iter())).collect()
    }
}

impl Engine {
    /// The reservation under which the Workload's owner may run now.
    pub fn admission(&self, key: &ObjectKey) -> Option<&Admission> {
        let entry = self.entry(key)?;
        let reservation = entry.queue_state.reservation()?;
        let is_good = reservation.admitted
            && matches!(reservation.phase, ReservationPhase::Confirmed)
            && reservation.evicted_at.is_none();
        entry.record.reservation().filter(|_| is_good)
    }

    /// Charges an admission at once, ahead of its write.
    pub(crate) fn assume(&mut self, id: WorkloadId, queue: QueueId, grant: Grant) {
        let full =
            grant.assignment.pod_sets.iter().flat_map(|pod_set| pod_set.usage.iter()).collect();
        let mut reservation = Reservation {
            queue,
            usage: Usage::default(),
            credit: None,
            adopted_from: None,
            identity: self.workloads[id].record.identity.clone(),
            is_leftover: false,
            admitted: false,
            pods_ready: false,
            since: whole_seconds(self.now),
            evicted_at: None,
            phase: ReservationPhase::Assumed(Box::new(grant)),
        };
        self.charge_net(id, &mut reservation, full);
        self.move_to(id, QueueState::Reserved(reservation));
        self.touched.decided.push_back(id);
    }

    /// What the stored Workload holds. Finishing it frees its quota at once, and so does deactivating
    /// one whose owner somebody else stops.
    pub(crate) fn stored_reservation(&mut self, id: WorkloadId) -> Option<Reservation> {
        let entry @ Entry { record, real, .. } = &self.workloads[id];
        let is_held =
            (record.active || real.is_some()) && !record.is_finished() && !entry.is_released();
        let admission = record.reservation().filter(|_| is_held)?;
        for (resource, flavor) in admission.pod_set_assignments.iter().flat_map(|it| &it.flavors) {
            self.names.resources.intern(resource);
            self.names.flavors.intern(flavor);
        }
        let stored = self.stored_usage(record, admission);
        let queue = self.queue_id(&admission.cluster_queue.clone().unwrap_or_default());
        let entry = &self.workloads[id];
        let record = &entry.record;
        let admitted = record.true_condition(keys::ADMITTED).is_some();
        let pods_ready = record.true_condition(keys::PODS_READY).is_some();
        let time_of =
            |kind| record.true_condition(kind).map(|condition| condition.last_transition_time.0);
        let since = time_of(keys::QUOTA_RESERVED)?;
        let evicted_at = time_of(keys::EVICTED)
            .or(entry.preemption.as_ref().map(|preemption| preemption.decided))
            .or(entry.too_large().map(|too_large| too_large.decided))
            .or((!record.active).then(|| whole_seconds(self.now)))
            .or(record.leftover.and_then(|mark| mark.leaving_since));
        let is_leftover = record.leftover.is_some();
        let known = is_leftover
            || entry.queue_state.reservation().is_some_and(|old| {
                old.queue == queue
                    && old.full_usage().covers(&stored)
                    && matches!(
                        old.phase,
                        ReservationPhase::Assumed(_) | ReservationPhase::Confirmed
                    )
            });
        let usage = self.real_usage(entry, queue).unwrap_or(stored);
        let phase = if known || evicted_at.is_some() || !self.started {
            ReservationPhase::Confirmed
        } else {
            ReservationPhase::Unverified
        };
        let mut reservation = Reservation {
            queue,
            usage: Usage::default(),
            credit: None,
            adopted_from: None,
            identity: self.workloads[id].record.identity.clone(),
            is_leftover,
            admitted,
            pods_ready,
            since,
            evicted_at,
            phase,
        };
        self.charge_net(id, &mut reservation, usage);
        Some(reservation)
    }

    /// The last operator may have given this quota to others, if it could not store the release.
    fn unverify_unstarted(&mut self) {
        let is_stopped = |entry: &Entry| entry.real.as_ref().is_some_and(|it| it.pods.is_stopped);
        for id in self.workloads.ids_where(is_stopped) {
            if let QueueState::Reserved(held) = &mut self.workloads[id].queue_state
                && held.admitted
                && held.evicted_at.is_none()
            {
                held.phase = ReservationPhase::Unverified;
                self.unverified.push(id);
            }
        }
    }

    pub(crate) fn verify_reservations(&mut self) {
        if !self.started {
            self.unverify_unstarted();
        }
        let late = mem::take(&mut self.unverified);
        // Each reservation is judged against those accepted before it, so all are released first.
        let is_unverified = |queue_state: &mut QueueState| {
            queue_state
                .reservation()
                .is_some_and(|r| matches!(r.phase, ReservationPhase::Unverified))
        };
        let mut pending = Vec::new();
        for id in late {
            if self.workloads.get_mut(id).is_some_and(|entry| is_unverified(&mut entry.queue_state))
                && let QueueState::Reserved(reservation) = self.leave_state(id)
            {
                pending.push((id, reservation));
            }
        }
        for (id, mut reservation) in pending {
            let tree_position = self.queues[reservation.queue].tree_position;
            let fits = tree_position.is_some_and(|tree_position| {
                self.trees.all[tree_position.tree].capacity.fits(
                    Against::Actual,
                    tree_position.node,
                    &reservation.usage,
                )
            }) && self.is_within_limits(&reservation);
            reservation.phase =
                if fits { ReservationPhase::Confirmed } else { ReservationPhase::Withdrawn };
            self.enter_state(id, QueueState::Reserved(reservation));
        }
    }

    /// Charges a reservation to every counter, ledger and account (`sign` 1), or releases it (`sign` -1).
    pub(crate) fn charge_reservation(
        &mut self,
        id: WorkloadId,
        reservation: &Reservation,
        sign: i32,
    ) {
        let Reservation { usage, admitted, .. } = reservation;
        let queue = &mut self.queues[reservation.queue];
        let local_queue = &mut self.local_queues[self.workloads[id].local_queue];
        let count = if reservation.is_leftover { 0 } else { sign };
        for counters in [&mut queue.counters, &mut local_queue.counters] {
            counters.reserved.apply(usage, sign, count);
            if *admitted {
                counters.admitted.apply(usage, sign, count);
            }
        }
        if sign > 0 {
            queue.holders.insert(id);
        } else {
            queue.holders.swap_remove(&id);
        }
        if let Some(tree_position) = queue.tree_position {
            let is_promised = self.workloads[id].promised_to.is_some();
            let capacity = &mut self.trees.all[tree_position.tree].capacity;
            capacity.reserve(tree_position.node, usage, is_promised, sign);
        }
        self.charge_submitter(reservation.queue, &reservation.identity, reservation.charge(), sign);
        self.charge_adopted(reservation, sign);
        if !reservation.pods_ready {
            self.readiness.unready += sign;
        }
        self.rank_local_queue(self.workloads[id].local_queue);
    }
}
