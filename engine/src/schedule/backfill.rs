//! Backfill: who is first in line and protected, and what may pass it.

use std::collections::HashMap;
use std::time::Duration;

use super::cycle::TreeRun;
use super::protection::{Passing, Protection, could_ever_fit};
use super::scan::Scan;
use crate::capacity::Room;
use crate::model::{Assignment, Delay, Demand, NodeUsage, QueueId, Wait, WorkloadId, after};
use crate::queueing::Front;

/// Work that is held back is looked at again no sooner than this, however overdue the work that it waits for.
const LEAST_PAUSE: Duration = Duration::from_mins(1);

/// What one run of a tree has worked out.
#[derive(Default)]
pub(super) struct Backfill {
    /// Worked out when some other Workload first fits.
    pub(super) protections: Option<Vec<Protection>>,
    could_ever_fit: HashMap<WorkloadId, bool>,
}

impl TreeRun<'_> {
    pub(super) fn choose_front(&mut self, queue: QueueId) {
        let (view, old) = (self.queueing.view(), self.queueing.view().queues[queue].front);
        let settings = &view.catalog.queues[queue];
        let Some(protect_after) = settings.protect_after().filter(|_| settings.active().is_some())
        else {
            return self.replace_front(queue, Front::default());
        };
        let mut may_start = |id: &WorkloadId| {
            let waiting = view
                .workloads
                .get(*id)
                .and_then(|it| view.waiting(it))
                .filter(|(at, ..)| *at == queue);
            waiting.is_some_and(|(_, _, demand)| {
                *self
                    .backfill
                    .could_ever_fit
                    .entry(*id)
                    .or_insert_with(|| could_ever_fit(self.queueing, queue, demand))
                    && self.spending.overspend(self.queueing, queue, *id, demand).is_none()
            })
        };
        let first = view.queues[queue].pending_queue.oldest().find(&mut may_start);
        let due = first.map(|id| after(view.workloads[id].record.waiting_since(), protect_after));
        let candidates = [first.filter(|_| due <= Some(view.now)), old.protected.filter(may_start)];
        let protected =
            candidates.into_iter().flatten().max_by_key(|&id| view.workloads[id].record.priority);
        due.into_iter().for_each(|due| self.queueing.retry_at(queue, due));
        self.replace_front(queue, Front { first, protected });
    }

    fn replace_front(&mut self, queue: QueueId, front: Front) {
        let old = self.view().queues[queue].front;
        if old.protected != front.protected {
            self.backfill.protections = None;
        }
        if old != front {
            self.rounds.retain(|(at, _), _| *at != queue);
            self.queueing.set_front(queue, front);
        }
    }

    /// `Ok(None)` if the Workload delays nobody as it is, or else other flavors or nodes with which it does not.
    pub(super) fn pass(
        &mut self,
        passing: Passing<'_>,
        demand: &Demand,
    ) -> Result<Option<Assignment>, Wait> {
        let Some(index) = self.delayed_by(passing) else { return Ok(None) };
        let protections = self.backfill.protections.as_deref().unwrap_or_default();
        let mut ledger = self.queueing.capacity().forecast(self.tree);
        let kept = Vec::from_iter(
            protections.iter().map(|it| it.set_aside(self.queueing, passing, &mut ledger)),
        );
        let kept =
            NodeUsage::of(kept.iter().flat_map(NodeUsage::iter).map(|(leaf, it)| (leaf, it, 1)));
        let other =
            Scan::on_forecast(self.queueing, passing.queue, demand, &mut ledger, Room::Available)
                .and_then(|scan| Scan { kept_for_others: &kept, ..scan }.fit_partly());
        let is_clear = |assignment: &Assignment| {
            !protections.iter().any(|it| {
                it.is_delayed_by(self.queueing, Passing { assignment, victims: &[], ..passing })
            })
        };
        if let Some(assignment) = other.filter(is_clear) {
            return Ok(Some(assignment));
        }
        let (Protection { workload, start, review_at, .. }, view) =
            (&protections[index], self.queueing.view());
        let delay = Delay {
            protected: view.workloads[*workload].record.key.clone(),
            start: *start,
            now: view.now,
        };
        let due = after(view.now, LEAST_PAUSE).max(*review_at);
        self.queueing.retry_at(passing.queue, due);
        Err(Wait::WouldDelay(delay.into()))
    }

    /// The index of the protection that has the earliest start among those that are delayed.
    pub(super) fn delayed_by(&mut self, passing: Passing<'_>) -> Option<usize> {
        let (queueing, tree) = (&*self.queueing, self.tree);
        let is_here = |queue: &QueueId| {
            queueing.capacity().position(*queue).is_some_and(|at| at.tree == tree)
        };
        let queues = Vec::from_iter(queueing.protecting().filter(is_here));
        let preemptors =
            Vec::from_iter(queueing.awaiting_min_runtime().filter(|(queue, _)| is_here(queue)));
        let protects_other = |&queue: &QueueId| {
            queueing.view().queues[queue].front.protected != Some(passing.workload)
        };
        if !queues.iter().any(protects_other)
            && preemptors.iter().all(|(_, id)| *id == passing.workload)
        {
            return None;
        }
        if self.backfill.protections.is_none() {
            let mut all =
                Vec::from_iter(queues.iter().flat_map(|&it| Protection::all_of(queueing, it)));
            all.extend(
                preemptors.into_iter().filter_map(|(queue, id)| self.protect_preemptor(queue, id)),
            );
            self.backfill.protections = Some(all);
        }
        let (queueing, protections) = (&*self.queueing, self.backfill.protections.as_ref()?);
        let delayed =
            protections.iter().enumerate().filter(|(_, it)| it.is_delayed_by(queueing, passing));
        delayed.min_by_key(|(_, it)| it.start).map(|(index, _)| index)
    }

    /// To be called before the Workload is admitted, or preempts.
    pub(super) fn take_in(&mut self, passing: Passing<'_>) {
        let queueing = &*self.queueing;
        self.backfill.protections.take_if(|all| {
            all.is_empty()
                || !passing.victims.is_empty()
                || !all.iter_mut().all(|it| it.admit(queueing, passing))
        });
    }
}
