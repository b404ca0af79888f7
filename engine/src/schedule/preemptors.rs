//! Preemptors are tried first in a tree in which quota was freed.

use std::collections::BTreeSet;

use super::cycle::TreeRun;
use crate::capacity::quota::Against;
use crate::capacity::reservation::Grant;
use crate::model::ids::{QueueId, WorkloadId};
use crate::queueing::entry::QueueState;

impl TreeRun<'_> {
    /// Admits each preemptor of these queues that now fits, and ends each hold that no longer can.
    pub(super) fn serve_preemptors(&mut self, queues: &BTreeSet<QueueId>) {
        let engine = &*self.engine;
        let mut preemptors: Vec<_> =
            queues.iter().flat_map(|&queue| &engine.queues[queue].preemptors).copied().collect();
        preemptors.sort_by_key(|&id| engine.workloads[id].hold.as_ref().map(|hold| hold.until));
        for id in preemptors {
            self.engine.promise_victims(id, self.tree);
            if self.serve(id).is_some() {
                continue;
            }
            self.engine.adopt_victims(id, self.tree);
            if self.serve(id).is_none() {
                self.engine.end_hold(id);
                self.engine.review(id);
            }
        }
    }

    /// Returns `None` if the preemptor would not fit even with its victims gone, or is at a limit.
    fn serve(&mut self, id: WorkloadId) -> Option<()> {
        let QueueState::Waiting { queue, class, ref rank } = self.engine.workloads[id].queue_state
        else {
            return None;
        };
        let rank = rank.clone();
        let node = self.engine.queues[queue].tree_position?.node;
        let demand = self.engine.queues[queue].pending_queue.class(class).demand.clone().ok()?;
        let held = self.engine.set_held_grant(id, None);
        let cap = self.engine.allowance(queue, &demand).ok()?;
        let held = held
            .filter(|grant| grant.demand == demand)
            .map(|grant| grant.assignment)
            .filter(|held| cap.is_none_or(|(index, most)| held.pod_sets[index].count <= most));
        // Quota that has become free elsewhere is preferred to waiting for the victims.
        let free = self.engine.fit(queue, &demand, Against::Actual);
        let assignment = (free.into_iter().chain(held))
            .find(|assignment| {
                self.state().capacity.fits(Against::Planned, node, &assignment.usage)
            })
            .or_else(|| self.engine.fit_partly(queue, &demand, Against::Planned))?;
        let grant = Grant { demand, assignment };
        if self.state().capacity.fits(Against::Actual, node, &grant.assignment.usage)
            && !self.pause_if_blocked(&rank)
        {
            self.admit(queue, id, grant);
        } else {
            self.engine.set_held_grant(id, Some(grant));
            self.worklist().revisit_on_wake(queue);
        }
        Some(())
    }
}
