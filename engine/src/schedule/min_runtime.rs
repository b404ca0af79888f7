//! When a preemptor that `minRuntime` holds off can have its victims.

use jiff::Timestamp;

use super::cycle::TreeRun;
use super::scan::{Positions, Scan};
use crate::capacity::Against;
use crate::model::Demand;
use crate::queueing::QueueClass;

impl TreeRun<'_> {
    /// The first time at which the class could preempt its way in, if nothing else changes.
    pub(super) fn end_of_min_runtime(
        &mut self,
        (queue, class): QueueClass,
        demand: &Demand,
    ) -> Option<Timestamp> {
        let view = self.queueing.view();
        view.catalog.queues[queue].config.as_ref().filter(|it| it.may_preempt())?;
        let ends = self.min_runtime_ends.get_or_insert_with(|| {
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
        let (last, rank) =
            (*ends.last()?, view.queues[queue].pending_queue.class(class).first()?.clone());
        let mut is_solved_at = |time: Timestamp| {
            Scan::new(self.queueing, queue, Some(&rank), demand, Against::Planned).is_some_and(
                |mut scan| {
                    scan.search.iter_mut().for_each(|search| search.at = time);
                    scan.judge(&Positions::new()).is_solved()
                },
            )
        };
        is_solved_at(last).then_some(())?;
        let end =
            ends.get(ends.partition_point(|&time| !is_solved_at(time))).copied().unwrap_or(last);
        self.queueing.retry_at(queue, end);
        Some(end)
    }
}
