//! One attempt for one Workload: flavors, then victims, then fewer pods.

use sluice_crds::config::QuotaCheckStrategy;

use super::Assignment;
use super::scan::{Attempt, Positions, Scan};
use crate::Engine;
use crate::capacity::quota::Against;
use crate::model::ids::QueueId;
use crate::model::workload::Demand;
use crate::queueing::pending_queue::Rank;
use crate::schedule::preempt::{Search, Victim};

#[derive(Debug, Default)]
pub(super) struct Judgement {
    /// The attempt's causes and positions are always those of the full count.
    pub(super) attempt: Attempt,
    /// Empty if the assignment fits, or if no eviction would help.
    pub(super) victims: Vec<Victim>,
}

impl Engine {
    pub(super) fn judge(
        &mut self,
        queue: QueueId,
        rank: &Rank,
        demand: &Demand,
        from: &Positions,
    ) -> Option<Judgement> {
        self.scan(queue, Some(rank), demand, Against::Planned, |scan| scan.judge(from))
    }

    /// Flavors that fit the full count, with no eviction.
    pub(super) fn fit(
        &mut self,
        queue: QueueId,
        demand: &Demand,
        against: Against,
    ) -> Option<Assignment> {
        self.scan(queue, None, demand, against, |scan| {
            scan.run(&Positions::new(), None).assignment
        })?
    }

    /// Flavors that fit as many pods as can be had, with no eviction.
    pub(super) fn fit_partly(
        &mut self,
        queue: QueueId,
        demand: &Demand,
        against: Against,
    ) -> Option<Assignment> {
        self.scan(queue, None, demand, against, |scan| {
            scan.judge(&Positions::new()).attempt.assignment
        })?
    }

    /// Runs a scan, if the queue is active and no limit forbids. With a `preemptor` it looks for victims too.
    pub(super) fn scan<T>(
        &mut self,
        queue: QueueId,
        preemptor: Option<&Rank>,
        demand: &Demand,
        against: Against,
        run: impl FnOnce(&mut Scan<'_>) -> T,
    ) -> Option<T> {
        let (config, tree_position) =
            (self.queues[queue].active()?, self.queues[queue].tree_position?);
        let cap = self.allowance(queue, demand).ok()?;
        let search = preemptor.map(|rank| Search {
            config,
            node: tree_position.node,
            priority: rank.priority.0,
            queued_since: rank.since,
            chain: self.workloads[rank.workload].chain,
            now: self.now,
            predecessor: demand.base.as_ref().map(|base| base.predecessor),
            settings: &self.settings,
            queues: &self.queues,
            workloads: &self.workloads,
            slices: &self.slices,
        });
        let tree = &mut self.trees.all[tree_position.tree];
        Some(run(&mut Scan {
            queue: config,
            node: tree_position.node,
            flavors: &self.catalog.flavors,
            pods: self.names.resources.find("pods").filter(|&pods| config.covers(pods)),
            ignores_uncovered: self.settings.resources.quota_check_strategy
                == QuotaCheckStrategy::IgnoreUndeclared,
            demand,
            cap,
            ledger: tree.capacity.trial(against),
            search,
        }))
    }
}

impl Scan<'_> {
    /// Preempting for the full count comes before shrinking.
    pub(super) fn judge(&mut self, from: &Positions) -> Judgement {
        let mut attempt = self.run(from, None);
        if let Some(victims) =
            attempt.assignment.as_ref().and_then(|assignment| self.victims_for(assignment))
        {
            return Judgement { attempt, victims };
        }
        let Some((assignment, victims)) = self.shrink(from) else {
            return Judgement { attempt, victims: Vec::new() };
        };
        attempt.assignment = Some(assignment);
        Judgement { attempt, victims }
    }

    /// The victims that the assignment needs, which is none if it fits. Absent if it cannot be had.
    fn victims_for(&mut self, assignment: &Assignment) -> Option<Vec<Victim>> {
        if assignment.fits() {
            return Some(Vec::new());
        }
        Some(
            self.search
                .as_ref()?
                .run(self.ledger, &assignment.usage, &assignment.contested)?
                .victims,
        )
    }

    /// Partial admission: a binary search for the fewest pods to leave out.
    fn shrink(&mut self, from: &Positions) -> Option<(Assignment, Vec<Victim>)> {
        let (index, least) = self.demand.shrinkable()?;
        let full = self.cap.map_or(self.demand.pod_sets[index].count, |(_, most)| most);
        let (mut low, mut high, mut best) = (0, full - least + 1, None);
        while low < high {
            let left_out = low.midpoint(high);
            let assignment = self.run(from, Some((index, full - left_out))).assignment;
            match assignment
                .and_then(|assignment| Some((self.victims_for(&assignment)?, assignment)))
            {
                Some((victims, assignment)) => {
                    (high, best) = (left_out, Some((assignment, victims)))
                }
                None => low = left_out + 1,
            }
        }
        best
    }
}
