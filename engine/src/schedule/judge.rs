//! One attempt for one Workload: flavors, then victims, then fewer pods.

use super::preempt::Search;
use super::scan::{Attempt, Positions, Scan};
use crate::capacity::{Against, TreePosition};
use crate::model::{Assignment, Demand, PODS, QueueId};
use crate::queueing::{Queueing, Rank, Victim, View};

impl<'a> Scan<'a> {
    /// Absent if the queue is inactive, or a limit forbids. With a `preemptor` it looks for victims too.
    pub(super) fn new(
        queueing: &'a mut Queueing,
        id: QueueId,
        preemptor: Option<&'a Rank>,
        demand: &'a Demand,
        against: Against,
    ) -> Option<Self> {
        let TreePosition { tree, node } = queueing.capacity().position(id)?;
        let cap = queueing.capacity().allowance(queueing.view().catalog, id, demand).ok()?;
        let (view @ View { catalog, .. }, trial) = queueing.trial(tree, against);
        let queue = catalog.queues[id].active()?;
        let predecessor = demand.base.as_ref().map(|base| base.predecessor);
        let search = preemptor.map(|rank| Search { view, config: queue, node, rank, predecessor });
        let pods = catalog.names.resources.find(PODS).filter(|&pods| queue.covers(pods));
        Some(Self { catalog, queue, node, pods, demand, cap, trial, search })
    }

    /// Flavors that fit as many pods as can be had.
    pub(super) fn fit_partly(mut self) -> Option<Assignment> {
        self.judge(&Positions::new()).assignment
    }

    /// Preempting for the full count comes before shrinking.
    /// The causes and positions are always those of the full count.
    pub(super) fn judge(&mut self, from: &Positions) -> Attempt {
        let mut attempt = self.run(from, None);
        if let Some(victims) = attempt.assignment.as_ref().and_then(|it| self.victims_for(it)) {
            attempt.victims = victims;
        } else if let Some((assignment, victims)) = self.shrink(from) {
            (attempt.assignment, attempt.victims) = (Some(assignment), victims);
        }
        attempt
    }

    /// The victims that the assignment needs, which is none if it fits. Absent if it cannot be had.
    fn victims_for(&mut self, assignment: &Assignment) -> Option<Vec<Victim>> {
        if assignment.fits() {
            return Some(Vec::new());
        }
        let Assignment { usage, contested, .. } = assignment;
        Some(self.search.as_ref()?.run(&mut self.trial, usage, contested)?.victims)
    }

    /// Partial admission: a binary search for the fewest pods to leave out.
    fn shrink(&mut self, from: &Positions) -> Option<(Assignment, Vec<Victim>)> {
        let (index, least) = self.demand.shrinkable()?;
        let full = self.cap.map_or(self.demand.pod_sets[index].count, |(_, most)| most);
        let (mut low, mut high, mut best) = (0, full - least + 1, None);
        while low < high {
            let left_out = low.midpoint(high);
            let assignment = self.run(from, Some((index, full - left_out))).assignment;
            match assignment.and_then(|it| self.victims_for(&it).map(|victims| (it, victims))) {
                Some(found) => (high, best) = (left_out, Some(found)),
                None => low = left_out + 1,
            }
        }
        best
    }
}
