//! Preemptors are tried first in a tree in which quota was freed.

use std::collections::BTreeSet;

use super::cycle::TreeRun;
use super::scan::{Positions, Scan};
use crate::capacity::Against;
use crate::model::{Grant, QueueId, WorkloadId};

impl TreeRun<'_> {
    /// Admits each preemptor of these queues that now fits, and ends each hold that no longer can.
    pub(super) fn serve_preemptors(&mut self, queues: &BTreeSet<QueueId>) {
        let view = self.view();
        let mut preemptors: Vec<_> =
            queues.iter().flat_map(|&queue| &view.queues[queue].preemptors).copied().collect();
        preemptors.sort_by_key(|&id| view.workloads[id].hold.as_ref().map(|hold| hold.until));
        for id in preemptors {
            self.queueing.promise_victims(id, self.tree);
            if self.serve(id).is_none() {
                self.queueing.adopt_victims(id, self.tree);
                if self.serve(id).is_none() {
                    self.queueing.end_hold(id);
                    self.queueing.review(id);
                }
            }
        }
    }

    /// Returns `None` if the preemptor would not fit even with its victims gone, or is at a limit.
    fn serve(&mut self, id: WorkloadId) -> Option<()> {
        let (queue, rank, demand) = self.view().waiting(&self.view().workloads[id])?;
        let (rank, demand) = (rank.clone(), demand.clone());
        self.queueing.capacity().position(queue)?;
        let held = self.queueing.set_held_grant(id, None);
        let cap = self.queueing.capacity().allowance(self.view().catalog, queue, &demand).ok()?;
        let held = held
            .filter(|grant| grant.demand == demand)
            .map(|grant| grant.assignment)
            .filter(|held| cap.is_none_or(|(index, most)| held.pod_sets[index].count <= most));
        // Quota that has become free elsewhere is preferred to waiting for the victims.
        let free = Scan::new(self.queueing, queue, None, &demand, Against::Actual)
            .and_then(|mut scan| scan.run(&Positions::new(), None).assignment);
        let assignment = (free.into_iter().chain(held))
            .find(|assignment| self.fits(Against::Planned, queue, &assignment.usage))
            .or_else(|| {
                Scan::new(self.queueing, queue, None, &demand, Against::Planned)?.fit_partly()
            })?;
        let grant = Grant { demand, assignment };
        if self.fits(Against::Actual, queue, &grant.assignment.usage)
            && !self.queueing.pause_if_blocked(self.tree, &rank)
        {
            self.admit(queue, id, grant);
        } else {
            self.queueing.set_held_grant(id, Some(grant));
            self.worklist().inadmissible.insert(queue);
        }
        Some(())
    }
}
