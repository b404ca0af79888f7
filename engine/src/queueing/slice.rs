//! Growing in place: a slice is a Workload that replaces a running one of the same owner.
//!
//! While both exist the slice keeps the flavors of its predecessor and is charged only the
//! difference. Once it is admitted the predecessor finishes, and the slice is charged in full.

use super::{Entry, QueueState, Queueing, View};
use crate::capacity::Reservation;
use crate::model::{Base, ObjectKey, PodSetShape, QueueId, Usage, WorkloadId};

impl<'a> View<'a> {
    /// The unfinished Workload that this one says it replaces, if they have the same owner. Or else
    /// the stand-in for the pods that its owner has adopted.
    pub(crate) fn predecessor(self, entry: &Entry) -> Option<(WorkloadId, &'a Entry)> {
        let id = self.workloads.id(entry.builds_on()?)?;
        let other = &self.workloads[id];
        let has_same_owner = entry.adopted.is_some()
            || (other.record.job_uid.is_some() && other.record.job_uid == entry.record.job_uid);
        (has_same_owner && !other.record.is_finished()).then_some((id, other))
    }

    /// The reservation that a slice in `queue` builds on. It goes to one slice, and never along a chain.
    fn base_reservation(self, entry: &Entry, queue: QueueId) -> Option<&'a Reservation> {
        let (_, base) = self.predecessor(entry).filter(|(_, it)| self.predecessor(it).is_none())?;
        let reservation = base.reservation().filter(|held| held.queue == queue)?;
        (self.successor(&base.record.key)?.record.key == entry.record.key).then_some(reservation)
    }

    /// Whether the Workload is a slice that has nothing to build on for now.
    pub(super) fn lacks_base(self, entry: &Entry, queue: QueueId) -> bool {
        entry.adopted.is_none()
            && self.predecessor(entry).is_some()
            && !self.base_reservation(entry, queue).is_some_and(Reservation::is_sound)
    }

    /// The admitted slice that takes over from this Workload.
    pub(crate) fn admitted_successor(self, entry: &Entry) -> Option<&'a Entry> {
        let slice = self.successor(&entry.record.key).filter(|slice| !slice.record.deleting)?;
        (slice.admission().is_some() && slice.reservation()?.credit.is_some()).then_some(slice)
    }

    pub(super) fn base(self, entry: &Entry, queue: QueueId) -> Option<Base> {
        let (predecessor, holder @ Entry { record: running, .. }) = self.predecessor(entry)?;
        let reservation = self.base_reservation(entry, queue)?;
        let assignments = &running.reservation()?.pod_set_assignments;
        // A pod set with no pods was given the first flavor that matched, however full.
        let has_pods =
            |name: &str| running.pod_sets().iter().any(|it| *it.name == *name && it.count > 0);
        let names = &self.catalog.names;
        let pairs = entry.record.pod_sets().iter().map(|PodSetShape { name, .. }| {
            let given = assignments.iter().find(|it| it.name == **name && has_pods(name));
            let flavors = given.into_iter().flat_map(|it| &it.flavors);
            flavors.filter_map(|(resource, flavor)| names.find_pair(flavor, resource)).collect()
        });
        let (usage, left_by) = (reservation.usage.clone(), reservation.left_by());
        let on_nodes = self.base_on_nodes(entry, holder);
        Some(Base { predecessor, usage, left_by, pairs: pairs.collect(), on_nodes })
    }

    /// The holder's quota is about to pass to a slice, so evicting it would free nothing.
    pub(crate) fn is_handing_over(self, holder: &Entry) -> bool {
        let slices = self.slices.get(&holder.record.key).into_iter().flatten();
        let mut slices = slices.map(|&id| &self.workloads[id]);
        slices.any(|it| it.grant().is_some() || it.reservation().is_some_and(|held| held.admitted))
    }

    pub(super) fn has_reserved_slice(self, holder: &Entry) -> bool {
        self.successor(&holder.record.key).is_some_and(|slice| slice.reservation().is_some())
    }

    fn successor(self, predecessor: &ObjectKey) -> Option<&'a Entry> {
        let slices = self.slices.get(predecessor)?.iter().map(|&id| &self.workloads[id]);
        slices.filter(|it| self.predecessor(it).is_some()).find(|it| !it.record.is_finished())
    }
}

impl Queueing {
    /// Sets what a reservation for `full` is charged, given what its predecessor already pays for.
    pub(super) fn charge_net(
        &mut self,
        id: WorkloadId,
        held: Reservation,
        full: Usage,
    ) -> Reservation {
        let placements = self.placements(id, &held);
        let (view, entry) = (self.view(), &self.workloads[id]);
        let base = view.base_reservation(entry, held.queue);
        Reservation {
            on_nodes: view.node_charge(entry, placements, base),
            ..held.charged_for(full, base)
        }
    }

    pub(super) fn index_slice(&mut self, id: WorkloadId) {
        if let Some(predecessor) = self.workloads[id].builds_on() {
            self.slices.entry(predecessor.clone()).or_default().push(id);
        }
    }

    pub(super) fn unindex_slice(&mut self, id: WorkloadId, predecessor: &ObjectKey) {
        if let Some(slices) = self.slices.get_mut(predecessor) {
            slices.retain(|&slice| slice != id);
            if slices.is_empty() {
                self.slices.remove(predecessor);
            }
        }
    }

    /// Call after a Workload, or a slice that names it, has changed or gone.
    pub(super) fn relink_slices(&mut self, predecessor: &ObjectKey) {
        for id in self.slices.get(predecessor).cloned().unwrap_or_default() {
            self.recharge(id);
            self.touched.workloads.extend(self.workloads.id(predecessor));
        }
        self.check_places(predecessor);
    }

    /// Works out again what a Workload is charged, or asks for, on top of its predecessor.
    pub(super) fn recharge(&mut self, id: WorkloadId) {
        if self.workloads[id].reservation().is_some()
            && let QueueState::Reserved(held) = self.leave_state(id)
        {
            let full = held.full_usage();
            let held = self.charge_net(id, held, full);
            self.enter_state(id, QueueState::Reserved(held));
        }
        self.review(id);
    }
}
