//! The scheduler's access to admissions, claims, worklists and verdicts.

use std::collections::{BTreeMap, BTreeSet};

use super::{PendingQueue, QueueState, Queueing, Worklist};
use crate::capacity::{Reservation, ReservationPhase, TreePosition};
use crate::model::{Assignment, ClassId, Grant, QueueId, TreeId, Usage, WorkloadId, whole_seconds};

impl Queueing {
    /// Charges an admission at once, ahead of its write.
    pub(crate) fn assume(&mut self, id: WorkloadId, queue: QueueId, tree: TreeId, grant: Grant) {
        let full = grant.assignment.pod_sets.iter().flat_map(|it| it.usage.iter()).collect();
        let (since, phase) = (whole_seconds(self.now), ReservationPhase::Assumed(Box::new(grant)));
        let reservation = Reservation::new(queue, &self.workloads[id].record, since, phase);
        let reservation = self.charge_net(id, reservation, full);
        self.move_to(id, QueueState::Reserved(reservation));
        self.touched.decided.push_back(id);
        if !self.readiness.served.insert(tree) {
            self.readiness.served = BTreeSet::from([tree]);
        }
    }

    pub(crate) fn claim(&mut self, position: TreePosition, usage: Usage) {
        self.capacity.claim(position, usage);
    }

    pub(crate) fn end_claims(&mut self, tree: TreeId) {
        self.capacity.end_claims(tree);
    }

    pub(crate) fn worklist(&mut self, tree: TreeId) -> &mut Worklist {
        &mut self.trees.worklists[tree]
    }

    pub(crate) fn claims(&self, tree: TreeId) -> &BTreeMap<QueueId, (ClassId, Assignment)> {
        &self.trees.worklists[tree].claims
    }

    /// For verdicts. Only a transition can add or remove a Workload.
    pub(crate) fn pending_queue(&mut self, queue: QueueId) -> &mut PendingQueue {
        &mut self.queues[queue].pending_queue
    }

    /// Call when nothing more can be tried in the queue.
    pub(crate) fn settle(&mut self, queue: QueueId) {
        let pending = &mut self.queues[queue].pending_queue;
        let changed = pending.settle().into_iter().filter(|_| !self.are_verdicts_unread);
        self.touched.waiting.extend(changed.flat_map(|id| pending.class(id).members()));
    }

    pub(crate) fn leave_verdicts_unread(&mut self) {
        self.are_verdicts_unread = true;
    }
}
