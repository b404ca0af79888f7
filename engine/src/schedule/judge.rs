//! One attempt for one Workload: flavors, then victims, then fewer pods.

use jiff::Timestamp;

use super::preempt::Search;
use super::scan::{Attempt, Positions, Scan};
use crate::capacity::{Against, Forecast, Room, TreePosition, Trial};
use crate::catalog::TopologyUse;
use crate::model::{Assignment, Demand, NodeUsage, PODS, QueueId, QuotaNodeId};
use crate::queueing::{Queueing, Rank, View};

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
        let (view, trial) = queueing.trial(tree, against);
        let room = if against == Against::Planned { Room::Available } else { Room::Actual };
        let scan = Self::on_trial(view, id, node, demand, trial, room)?;
        let scan = Self { cap, ..scan };
        Some(match preemptor {
            Some(rank) => scan.preempting(view, rank, view.now),
            None => scan,
        })
    }

    /// Also looks for victims, among the work that has had its minimum runtime at that time.
    pub(super) fn preempting(self, view: View<'a>, rank: &'a Rank, at: Timestamp) -> Self {
        let predecessor = self.demand.base.as_ref().map(|base| base.predecessor);
        Self {
            search: Some(Search {
                view,
                config: self.queue,
                node: self.node,
                rank,
                predecessor,
                at,
                rivals: None,
            }),
            ..self
        }
    }

    /// Looks for free quota in a copy of the ledger, also for a submitter who is at a limit now.
    pub(super) fn on_forecast(
        queueing: &'a Queueing,
        id: QueueId,
        demand: &'a Demand,
        ledger: &'a mut Forecast,
        room: Room,
    ) -> Option<Self> {
        let (view, node) = (queueing.view(), queueing.capacity().position(id)?.node);
        let cap = queueing.capacity().allowance(view.catalog, id, demand).unwrap_or_default();
        Some(Self { cap, ..Self::on_trial(view, id, node, demand, ledger.trial(), room)? })
    }

    fn on_trial(
        view: View<'a>,
        id: QueueId,
        node: QuotaNodeId,
        demand: &'a Demand,
        trial: Trial<'a>,
        room: Room,
    ) -> Option<Self> {
        let View { catalog, nodes, .. } = view;
        let queue = catalog.queues[id].active()?;
        Some(Self {
            catalog,
            queue,
            node,
            pods: catalog.names.resources.find(PODS).filter(|&pods| queue.covers(pods)),
            demand,
            cap: None,
            trial,
            search: None,
            topology: catalog.queues[id].topology,
            nodes,
            room,
            freed: NodeUsage::none(),
            kept_for_others: NodeUsage::none(),
            excluded: Vec::new(),
        })
    }

    /// Flavors that fit as many pods as can be had.
    pub(super) fn fit_partly(mut self) -> Option<Assignment> {
        self.judge(&Positions::new()).assignment.filter(Assignment::fits)
    }

    /// Preempting for the full count comes before shrinking.
    /// The causes and positions are always those of the full count.
    pub(super) fn judge(&mut self, from: &Positions) -> Attempt {
        let attempt = self.attempt(from, None);
        if attempt.is_solved() {
            return attempt;
        }
        self.shrink(from, attempt)
    }

    /// `reduced` gives one pod set, by index, a smaller count.
    pub(super) fn attempt(&mut self, from: &Positions, reduced: Option<(usize, i32)>) -> Attempt {
        if self.topology != TopologyUse::None
            && self.demand.shape.pod_sets.iter().any(|it| self.is_placed(it))
        {
            return self.attempt_on_nodes(reduced);
        }
        let mut attempt = self.run(from, reduced);
        if let Some(Assignment { usage, contested, .. }) =
            attempt.assignment.as_ref().filter(|it| !it.fits())
            && let Some(solution) =
                self.search.as_ref().and_then(|it| it.run(&mut self.trial, usage, contested, None))
        {
            attempt.victims = solution.victims;
        }
        attempt
    }

    /// Partial admission: a binary search for the fewest pods to leave out.
    fn shrink(&mut self, from: &Positions, mut best: Attempt) -> Attempt {
        let Some((index, least)) = self.demand.shrinkable() else { return best };
        let full = self.cap.map_or(self.demand.pod_sets[index].count, |(_, most)| most);
        let (mut low, mut high) = (0, full - least + 1);
        while low < high {
            let left_out = low.midpoint(high);
            let attempt = self.attempt(from, Some((index, full - left_out)));
            best.waits_for_nodes |= attempt.waits_for_nodes;
            if attempt.is_solved() {
                (high, best.assignment, best.victims) =
                    (left_out, attempt.assignment, attempt.victims);
            } else {
                low = left_out + 1;
            }
        }
        best
    }
}
