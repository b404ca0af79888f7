//! The Workloads of a queue that go before shorter work, and for which room is kept.

use sluice_crds::keys;

use super::{Entry, QueueState, Queueing, Rank, View};
use crate::model::{PROTECTED, QueueId, Wait, WorkloadId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Front {
    /// The oldest Workload of the highest priority that could ever fit.
    pub(crate) first: Option<WorkloadId>,
    /// It was first once it had waited `protectAfter`. Only a higher priority takes this from it.
    pub(crate) protected: Option<WorkloadId>,
}

impl Front {
    pub(super) fn has(self, id: WorkloadId) -> bool {
        [self.first, self.protected].contains(&Some(id))
    }
}

impl View<'_> {
    pub(crate) fn is_protected(self, entry: &Entry) -> bool {
        matches!(&entry.queue_state, QueueState::Waiting { queue, rank, .. } if self.queues[*queue].front.protected == Some(rank.workload))
    }
}

impl Queueing {
    pub(crate) fn set_front(&mut self, queue: QueueId, new: Front) {
        let old = self.replace_front(queue, new);
        if old != new {
            let concerned =
                [old.first, old.protected, new.first, new.protected].into_iter().flatten();
            self.review_all(concerned.filter(|&id| self.workloads.get(id).is_some()).collect());
        }
    }

    /// For a Workload that no longer waits.
    pub(super) fn leave_front(&mut self, queue: QueueId, id: WorkloadId) {
        let Front { first, protected } = self.queues[queue].front;
        let [first, protected] = [first, protected].map(|it| it.filter(|it| *it != id));
        self.replace_front(queue, Front { first, protected });
        if self.awaiting_min_runtime.get(&queue) == Some(&id) {
            self.awaiting_min_runtime.remove(&queue);
            self.wake(queue);
        }
    }

    /// Returns whether the Workload has become the queue's first preemptor that waits for a minimum runtime.
    pub(crate) fn await_min_runtime(&mut self, queue: QueueId, rank: &Rank) -> bool {
        let view = self.view();
        let known = self.awaiting_min_runtime.get(&queue).and_then(|&id| view.workloads.get(id));
        let known = known.filter(|it| matches!(view.wait(it), Some(Wait::MinRuntime(_))));
        let is_first = known
            .and_then(|it| view.waiting(it))
            .is_none_or(|(_, it, _)| rank.priority_and_age() < it.priority_and_age());
        is_first && self.awaiting_min_runtime.insert(queue, rank.workload) != Some(rank.workload)
    }

    pub(crate) fn awaiting_min_runtime(&self) -> impl Iterator<Item = (QueueId, WorkloadId)> {
        self.awaiting_min_runtime.iter().map(|(queue, id)| (*queue, *id))
    }

    /// Finds whom the last operator protected, by the message that it stored.
    pub(super) fn restore_protection(&mut self) {
        let says_so = |it: &Entry| {
            it.record
                .condition(keys::QUOTA_RESERVED)
                .is_some_and(|it| it.message.starts_with(PROTECTED))
        };
        for id in self.workloads.ids_where(says_so) {
            if let QueueState::Waiting { queue, .. } = self.workloads[id].queue_state {
                self.set_front(queue, Front { first: None, protected: Some(id) });
            }
        }
    }

    fn replace_front(&mut self, queue: QueueId, new: Front) -> Front {
        let old = std::mem::replace(&mut self.queues[queue].front, new);
        if old.protected != new.protected {
            match new.protected {
                Some(_) => self.protecting.insert(queue),
                None => self.protecting.remove(&queue),
            };
            old.protected.iter().for_each(|_| self.wake(queue));
        }
        old
    }

    /// The queues that have a protected Workload.
    pub(crate) fn protecting(&self) -> impl Iterator<Item = QueueId> {
        self.protecting.iter().copied()
    }
}
