//! The holders of one ClusterQueue, in the order in which a preemptor would take them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::{Queueing, View};
use crate::capacity::Reservation;
use crate::model::{Name, QueueId, WorkloadId};

/// The least is the first to go: it has the least claim, and the least work to lose.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seniority {
    pub(crate) priority: i32,
    since: Reverse<Timestamp>,
    uid: Name,
    pub(crate) workload: WorkloadId,
}

/// Built when the queue is first searched for victims, and kept up from then on.
#[derive(Clone, Debug, Default)]
pub(crate) struct EvictionOrder {
    /// Those that are evicted, and whose quota is promised to nobody.
    pub(crate) evicted: BTreeSet<Seniority>,
    pub(crate) running: BTreeSet<Seniority>,
    places: HashMap<WorkloadId, Seniority>,
}

impl EvictionOrder {
    pub(crate) fn lowest_priority(&self) -> Option<i32> {
        self.evicted.first().into_iter().chain(self.running.first()).map(|it| it.priority).min()
    }

    fn set(&mut self, id: WorkloadId, place: Option<(Seniority, bool)>) {
        if let Some(old) = self.places.remove(&id) {
            self.evicted.remove(&old);
            self.running.remove(&old);
        }
        if let Some((place, is_evicted)) = place {
            self.places.insert(id, place.clone());
            if is_evicted { &mut self.evicted } else { &mut self.running }.insert(place);
        }
    }
}

impl<'a> View<'a> {
    pub(crate) fn eviction_order(self, queue: QueueId) -> &'a EvictionOrder {
        self.queues[queue].eviction_order.get_or_init(|| {
            let mut order = Box::<EvictionOrder>::default();
            for &id in &self.queues[queue].holders {
                order.set(id, self.workloads[id].reservation().and_then(|it| self.place(id, it)));
            }
            order
        })
    }

    fn place(self, id: WorkloadId, held: &Reservation) -> Option<(Seniority, bool)> {
        let entry = Some(&self.workloads[id]).filter(|it| it.promised_to.is_none())?;
        let (priority, uid) =
            (self.priority_in(held.queue, &entry.record), entry.record.uid.clone());
        let place = Seniority { priority, since: Reverse(held.since), uid, workload: id };
        Some((place, held.evicted_at.is_some()))
    }
}

impl Queueing {
    /// To be called when a Workload comes to hold quota in the queue, or no longer does.
    pub(super) fn order_for_eviction(
        &mut self,
        id: WorkloadId,
        queue: QueueId,
        held: Option<&Reservation>,
    ) {
        if let Some(mut order) = self.queues[queue].eviction_order.take() {
            order.set(id, held.and_then(|it| self.view().place(id, it)));
            self.queues[queue].eviction_order = order.into();
        }
    }

    /// To be called when a holder is evicted, or promised to a preemptor, or no longer is.
    pub(super) fn reorder_for_eviction(&mut self, id: WorkloadId) {
        if let Some(held) = self.workloads[id].reservation().cloned() {
            self.order_for_eviction(id, held.queue, Some(&held));
        }
    }
}
