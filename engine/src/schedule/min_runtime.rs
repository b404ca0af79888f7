//! When a preemptor that `minRuntime` holds off can have its victims.
//!
//! It is protected until then. Otherwise new work, each with a minimum runtime of its own, could put that off for ever.

use jiff::Timestamp;

use super::cycle::TreeRun;
use super::protection::Protection;
use super::scan::{Attempt, Positions, Scan};
use crate::capacity::Room;
use crate::model::{Demand, QueueId, WorkloadId};
use crate::queueing::{QueueClass, Rank};

impl TreeRun<'_> {
    /// The first time at which the class could preempt its way in, if nothing else changes.
    pub(super) fn end_of_min_runtime(
        &mut self,
        (queue, class): QueueClass,
        demand: &Demand,
    ) -> Option<Timestamp> {
        let rank = self.view().queues[queue].pending_queue.class(class).first()?.clone();
        let end = self.first_chance(queue, &rank, demand)?;
        self.queueing.retry_at(queue, end);
        if self.queueing.await_min_runtime(queue, &rank) {
            self.backfill.protections = None;
        }
        Some(end)
    }

    /// `None` if time no longer helps the Workload, or is no longer needed.
    pub(super) fn protect_preemptor(
        &mut self,
        queue: QueueId,
        id: WorkloadId,
    ) -> Option<Protection> {
        let (_, rank, demand) =
            self.view().waiting(self.view().workloads.get(id).filter(|it| it.hold.is_none())?)?;
        let (rank, demand, now) = (rank.clone(), demand.clone(), self.view().now);
        let is_due = self.attempt_at(now, queue, &rank, &demand).is_some();
        let start = self.first_chance(queue, &rank, &demand).filter(|_| !is_due)?;
        let attempt = self.attempt_at(start, queue, &rank, &demand)?;
        Protection::of_preemptor(self.queueing, id, queue, start, attempt)
    }

    /// `None` unless the attempt succeeds.
    fn attempt_at(
        &self,
        time: Timestamp,
        queue: QueueId,
        rank: &Rank,
        demand: &Demand,
    ) -> Option<Attempt> {
        let (view, capacity) = (self.view(), self.queueing.capacity());
        capacity.allowance(view.catalog, queue, demand).ok()?;
        // The ledger itself has the claim of this very Workload, while it is a blocked head.
        let mut ledger = capacity.forecast(self.tree);
        let scan = Scan::on_forecast(self.queueing, queue, demand, &mut ledger, Room::Available)?;
        Some(scan.preempting(view, rank, time).judge(&Positions::new())).filter(Attempt::is_solved)
    }

    fn first_chance(&mut self, queue: QueueId, rank: &Rank, demand: &Demand) -> Option<Timestamp> {
        let view = self.queueing.view();
        view.catalog.queues[queue].config.as_ref().filter(|it| it.may_preempt())?;
        let ends = self.min_runtime_ends.take().unwrap_or_else(|| {
            let queues = self.queueing.capacity().tree(self.tree).queues().map(|(_, queue)| queue);
            let holders = queues
                .filter(|&it| view.catalog.queues[it].min_runtime().is_some())
                .flat_map(|it| &view.queues[it].holders);
            let ends = holders.filter_map(|&id| view.min_runtime_end(&view.workloads[id]));
            let mut ends = Vec::from_iter(ends.filter(|end| *end > view.now));
            ends.sort_unstable();
            ends.dedup();
            ends
        });
        let fails_at = |&time: &Timestamp| self.attempt_at(time, queue, rank, demand).is_none();
        let last = ends.last().filter(|last| !fails_at(last));
        let end = last.map(|last| *ends.get(ends.partition_point(fails_at)).unwrap_or(last));
        self.min_runtime_ends = Some(ends);
        end
    }
}
