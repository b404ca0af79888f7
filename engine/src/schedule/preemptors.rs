//! Preemptors are tried first in a tree in which quota was freed.

use std::collections::BTreeSet;

use super::cycle::TreeRun;
use super::scan::{Positions, Scan};
use crate::capacity::{Against, Room};
use crate::model::{Assignment, Demand, Grant, QueueId, WorkloadId};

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
        let held_places = held.as_ref().and_then(|grant| grant.assignment.on_nodes.clone());
        let held = held
            .filter(|grant| grant.demand == demand)
            .map(|grant| grant.assignment)
            .filter(|held| cap.is_none_or(|(index, most)| held.pod_sets[index].count <= most));
        // Quota and nodes that have become free elsewhere are preferred to waiting for the victims.
        let free = Scan::new(self.queueing, queue, None, &demand, Against::Actual)
            .map(|scan| Scan { room: Room::Available, ..scan }.attempt(&Positions::new(), None))
            .and_then(|attempt| {
                attempt.assignment.filter(|it| it.fits() && !it.must_wait_for_nodes())
            });
        let assignment = (free.filter(|it| self.fits(Against::Planned, queue, &it.usage)))
            .or_else(|| self.still_held(queue, &demand, held?))
            .or_else(|| {
                Scan::new(self.queueing, queue, None, &demand, Against::Planned)?.fit_partly()
            })?;
        let has_places =
            assignment.node_usage().is_none_or(|it| self.view().nodes.has_room(it, Room::Actual));
        if held_places.is_some_and(|held| assignment.node_usage() != Some(&held.usage)) {
            self.queueing.wake_node_waiters();
        }
        let grant = Grant { demand, assignment };
        if has_places
            && self.fits(Against::Actual, queue, &grant.assignment.usage)
            && !self.queueing.pause_if_blocked(self.tree, &rank)
        {
            self.admit(queue, id, grant);
        } else {
            if grant.assignment.on_nodes.is_some() {
                self.queueing.wait_for_nodes(queue);
            }
            self.queueing.set_held_grant(id, Some(grant));
            self.worklist().inadmissible.insert(queue);
        }
        Some(())
    }

    /// What was held, if it can still be had. Its places are chosen afresh once there is room for the pods,
    /// and whenever a node has changed.
    fn still_held(
        &mut self,
        queue: QueueId,
        demand: &Demand,
        held: Assignment,
    ) -> Option<Assignment> {
        self.fits(Against::Planned, queue, &held.usage).then_some(())?;
        let Some(places) = &held.on_nodes else { return Some(held) };
        let scan = Scan::new(self.queueing, queue, None, demand, Against::Planned)?;
        let is_valid = places.version == scan.nodes.version()
            && scan.nodes.has_room(&places.usage, Room::Planned);
        let fresh = scan.placed_again(&held).filter(|it| !is_valid || !it.must_wait_for_nodes());
        fresh.or(is_valid.then_some(held))
    }
}
