//! Growing in place: a slice is a Workload that replaces a running one of the same owner.
//!
//! While both exist the slice keeps the flavors of its predecessor and is charged only the
//! difference. Once it is admitted the predecessor finishes, and the slice is charged in full.

use std::sync::Arc;

use sluice_crds::PodSetAssignment;

use crate::capacity::limits::Identity;
use crate::capacity::quota::{FlavorResource, Usage};
use crate::capacity::reservation::{Reservation, ReservationPhase};
use crate::model::ids::{FlavorId, QueueId, ResourceId, WorkloadId};
use crate::queueing::entry::{Entry, QueueState};
use crate::{Engine, ObjectKey};

/// What a waiting slice starts from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Base {
    pub(crate) predecessor: WorkloadId,
    pub(crate) usage: Usage,
    /// The submitter who left the pods, if the predecessor stands for adopted pods.
    pub(crate) left_by: Option<Arc<Identity>>,
    /// The pairs that each pod set of the slice already runs on.
    pairs: Vec<Vec<FlavorResource>>,
}

impl Base {
    /// The flavor that the pod set must keep for these resources, if it has one.
    pub(crate) fn flavor(&self, pod_set: usize, resources: &[ResourceId]) -> Option<FlavorId> {
        self.pairs[pod_set]
            .iter()
            .find(|pair| resources.contains(&pair.resource))
            .map(|pair| pair.flavor)
    }
}

impl Engine {
    /// Whether the last [`schedule`](Self::schedule) left the Workload pending, with no preemption
    /// under way for it. A slice that was left pending may do better by asking for less.
    pub fn was_passed_over(&self, key: &ObjectKey) -> bool {
        self.entry(key).is_some_and(|entry| {
            matches!(entry.queue_state, QueueState::Waiting { .. }) && entry.hold.is_none()
        })
    }

    /// The unfinished Workload that this one says it replaces, if they have the same owner. Or else
    /// the stand-in for the pods that its owner has adopted.
    pub(crate) fn predecessor(&self, entry: &Entry) -> Option<(WorkloadId, &Entry)> {
        let id = *self.workload_ids.get(entry.builds_on()?)?;
        let other = &self.workloads[id];
        let has_same_owner = entry.adopted.is_some()
            || (other.record.job_uid.is_some() && other.record.job_uid == entry.record.job_uid);
        (has_same_owner && !other.record.is_finished()).then_some((id, other))
    }

    /// The reservation that a slice in `queue` builds on. It goes to one slice, and never along a chain.
    pub(crate) fn base_reservation(
        &self,
        entry: &Entry,
        queue: QueueId,
    ) -> Option<(WorkloadId, &Reservation)> {
        let (id, predecessor) =
            self.predecessor(entry).filter(|(_, other)| self.predecessor(other).is_none())?;
        let reservation =
            predecessor.queue_state.reservation().filter(|held| held.queue == queue)?;
        (self.successor(&predecessor.record.key)?.record.key == entry.record.key)
            .then_some((id, reservation))
    }

    /// Whether the Workload is a slice that has nothing to build on for now.
    pub(crate) fn lacks_base(&self, entry: &Entry, queue: QueueId) -> bool {
        let is_sound = |(_, held): (_, &Reservation)| {
            held.evicted_at.is_none() && matches!(held.phase, ReservationPhase::Confirmed)
        };
        entry.adopted.is_none()
            && self.predecessor(entry).is_some()
            && !self.base_reservation(entry, queue).is_some_and(is_sound)
    }

    /// The admitted slice that takes over from this Workload.
    pub(crate) fn admitted_successor(&self, entry: &Entry) -> Option<&Entry> {
        let admitted_successor = self
            .successor(&entry.record.key)
            .filter(|admitted_successor| !admitted_successor.record.deleting)?;
        self.admission(&admitted_successor.record.key)
            .and(admitted_successor.queue_state.reservation()?.credit.as_ref())
            .map(|_| admitted_successor)
    }

    pub(crate) fn base(&self, entry: &Entry, queue: QueueId) -> Option<Base> {
        let (predecessor, reservation) = self.base_reservation(entry, queue)?;
        let running = &self.workloads[predecessor].record;
        let assignments = &running.reservation()?.pod_set_assignments;
        // A pod set with no pods was given the first flavor that matched, however full.
        let has_pods =
            |name: &str| running.pod_sets().iter().any(|it| *it.name == *name && it.count > 0);
        let pairs_of = |assignment: &PodSetAssignment| {
            let pair = |(resource, flavor): (&String, &String)| {
                Some(FlavorResource {
                    flavor: self.names.flavors.find(flavor)?,
                    resource: self.names.resources.find(resource)?,
                })
            };
            assignment.flavors.iter().filter_map(pair).collect()
        };
        let pairs = entry.record.pod_sets().iter().map(|pod_set| {
            assignments
                .iter()
                .find(|assignment| assignment.name == *pod_set.name && has_pods(&pod_set.name))
                .map(pairs_of)
                .unwrap_or_default()
        });
        Some(Base {
            predecessor,
            usage: reservation.usage.clone(),
            left_by: reservation.left_by(),
            pairs: pairs.collect(),
        })
    }

    /// Sets what a reservation for `full` is charged, given what its predecessor already pays for.
    pub(crate) fn charge_net(&self, id: WorkloadId, reservation: &mut Reservation, full: Usage) {
        let base =
            self.base_reservation(&self.workloads[id], reservation.queue).map(|(_, held)| held);
        let paid = base.map(|held| &held.usage);
        reservation.adopted_from = base.and_then(Reservation::left_by);
        reservation.credit = paid.map(|paid| {
            Box::new(full.iter().map(|(pair, amount)| (pair, amount.min(paid.get(pair)))).collect())
        });
        reservation.usage = match paid {
            Some(paid) => {
                full.iter().map(|(pair, amount)| (pair, (amount - paid.get(pair)).max(0))).collect()
            }
            None => full,
        };
    }

    pub(crate) fn index_slice(&mut self, id: WorkloadId) {
        if let Some(predecessor) = self.workloads[id].builds_on() {
            self.slices.entry(predecessor.clone()).or_default().push(id);
        }
    }

    pub(crate) fn unindex_slice(&mut self, id: WorkloadId, predecessor: &ObjectKey) {
        if let Some(slices) = self.slices.get_mut(predecessor) {
            slices.retain(|&slice| slice != id);
            if slices.is_empty() {
                self.slices.remove(predecessor);
            }
        }
    }

    /// Call after a Workload, or a slice that names it, has changed or gone.
    pub(crate) fn relink_slices(&mut self, predecessor: &ObjectKey) {
        for id in self.slices.get(predecessor).cloned().unwrap_or_default() {
            self.recharge(id);
            self.touched.workloads.extend(self.workload_ids.get(predecessor));
        }
    }

    /// Works out again what a Workload is charged, or asks for, on top of its predecessor.
    pub(crate) fn recharge(&mut self, id: WorkloadId) {
        if self.workloads[id].queue_state.reservation().is_some()
            && let QueueState::Reserved(mut reservation) = self.leave_state(id)
        {
            let full = reservation.full_usage();
            self.charge_net(id, &mut reservation, full);
            self.enter_state(id, QueueState::Reserved(reservation));
        }
        self.review(id);
    }

    fn successor(&self, predecessor: &ObjectKey) -> Option<&Entry> {
        let slices = self.slices.get(predecessor)?.iter().map(|&id| &self.workloads[id]);
        slices
            .filter(|slice| self.predecessor(slice).is_some())
            .find(|slice| !slice.record.is_finished())
    }
}
