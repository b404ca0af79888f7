//! How a Workload comes by a reservation: by a decision here, or by what is stored.

use std::mem;

use sluice_crds::keys;

use super::{Entry, QueueState, Queueing};
use crate::capacity::{Reservation, ReservationPhase, real_usage, stored_usage};
use crate::model::{WorkloadId, whole_seconds};

impl Queueing {
    /// What the stored Workload holds. Finishing it frees its quota at once, and so does deactivating
    /// one whose owner somebody else stops.
    pub(super) fn stored_reservation(&mut self, id: WorkloadId) -> Option<Reservation> {
        let entry @ Entry { record, real, .. } = &self.workloads[id];
        let is_held =
            (record.active || real.is_some()) && !record.is_finished() && !entry.is_released();
        let admission = record.reservation().filter(|_| is_held)?;
        for (resource, flavor) in admission.pod_set_assignments.iter().flat_map(|it| &it.flavors) {
            self.catalog.names.intern_pair(flavor, resource);
        }
        let stored = stored_usage(&self.catalog.names, record, admission);
        let queue = self.queue_id(&admission.cluster_queue.clone().unwrap_or_default());
        let entry @ Entry { record, real, .. } = &self.workloads[id];
        let evicted_at = record
            .true_since(keys::EVICTED)
            .or(entry.preemption.as_ref().map(|preemption| preemption.decided))
            .or(entry.too_large().map(|too_large| too_large.decided))
            .or(entry.revision.as_ref().and_then(|revision| revision.evicted_at))
            .or((!record.active).then(|| whole_seconds(self.now)))
            .or(record.leftover.and_then(|mark| mark.leaving_since));
        let is_known = entry.reservation().is_some_and(|old| {
            old.queue == queue
                && old.full_usage().covers(&stored)
                && matches!(old.phase, ReservationPhase::Assumed(_) | ReservationPhase::Confirmed)
        });
        let is_leftover = record.leftover.is_some();
        let phase = if is_known || is_leftover || evicted_at.is_some() || !self.started {
            ReservationPhase::Confirmed
        } else {
            ReservationPhase::Unverified
        };
        let reservation = Reservation {
            is_leftover,
            admitted: record.is_true(keys::ADMITTED),
            pods_ready: record.is_true(keys::PODS_READY),
            evicted_at,
            ..Reservation::new(queue, record, record.true_since(keys::QUOTA_RESERVED)?, phase)
        };
        let full = real.as_ref().zip(entry.accepted()).map_or(stored, |(real, accepted)| {
            real_usage(&self.catalog, record, queue, accepted, &real.pods)
        });
        Some(self.charge_net(id, reservation, full))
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

    pub(super) fn verify_reservations(&mut self) {
        if !self.started {
            self.unverify_unstarted();
        }
        // Each reservation is judged against those accepted before it, so all are released first.
        let mut released = Vec::new();
        for id in mem::take(&mut self.unverified) {
            let held = self.workloads.get(id).and_then(Entry::reservation);
            if held.is_some_and(|held| matches!(held.phase, ReservationPhase::Unverified))
                && let QueueState::Reserved(held) = self.leave_state(id)
            {
                released.push((id, held));
            }
        }
        for (id, held) in released {
            let fits = self.capacity.has_room_for(&self.catalog, &held);
            let phase =
                if fits { ReservationPhase::Confirmed } else { ReservationPhase::Withdrawn };
            self.enter_state(id, QueueState::Reserved(Reservation { phase, ..held }));
        }
    }

    /// Charges a reservation (`sign` 1) or releases it (`sign` -1), and tells all that depends on it.
    pub(super) fn charge_reservation(&mut self, id: WorkloadId, held: &Reservation, sign: i32) {
        let Entry { local_queue, promised_to, .. } = self.workloads[id];
        self.capacity.charge(id, held, local_queue, promised_to.is_some(), sign);
        held.on_nodes.iter().for_each(|charge| self.track_places(id, charge, sign));
        if sign > 0 {
            self.queues[held.queue].holders.insert(id);
        } else {
            self.queues[held.queue].holders.swap_remove(&id);
        }
        self.order_for_eviction(id, held.queue, Some(held).filter(|_| sign > 0));
        self.accounts_moved(held.queue, &held.identity);
        self.count_usage(id, held, sign);
        if !held.pods_ready {
            self.readiness.unready += sign;
        }
        self.rank_local_queue(local_queue);
    }
}
