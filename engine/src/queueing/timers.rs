//! What is due for a Workload or a queue at a time of its own, with no change to any object.

use std::mem;
use std::time::Duration;

use jiff::Timestamp;
use sluice_crds::keys;

use super::{Entry, Queueing};
use crate::model::{QueueId, WorkloadId, after};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimerKind {
    /// The quota that is held for a preemptor is held no longer.
    HoldExpiry,
    /// The pause after a write that the API server refused is over.
    RefusalEnd,
    /// The back-off after an eviction is over.
    BackoffEnd,
    /// `maximumExecutionTimeSeconds`, or the queue's `maxRuntime`, is used up.
    TimeLimit,
    /// The pods must be ready.
    PodsReady,
    /// The Workload, or its owner, is to be deleted.
    Retention,
}

/// The time of an owner's last progress is in its report and not in the Workload, so no timer can be
/// set for it. A Workload that is spared for its progress is looked at again this often.
const REVIEW: Duration = Duration::from_mins(1);

pub(super) type Timer = (Timestamp, TimerKind);

impl Queueing {
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let others = [self.next_sample, self.node_deadline(), self.accounting.next_deadline()];
        [self.next_workload_timer(), self.next_retry()].into_iter().chain(others).flatten().min()
    }

    pub(crate) fn next_workload_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(due, ..)| due)
    }

    /// When the passing of time alone may next let waiting work start.
    pub(crate) fn next_retry(&self) -> Option<Timestamp> {
        self.retries.first().map(|&(due, _)| due)
    }

    /// Has the queue's tree tried again at that time, or earlier.
    pub(crate) fn retry_at(&mut self, queue: QueueId, due: Timestamp) {
        if due > self.now && self.queues[queue].retry.is_none_or(|it| due < it) {
            if let Some(later) = self.queues[queue].retry.replace(due) {
                self.retries.remove(&(later, queue));
            }
            self.retries.insert((due, queue));
        }
    }

    pub(super) fn run_timers(&mut self) {
        while let Some(&(due, queue)) = self.retries.first().filter(|(due, _)| *due <= self.now) {
            self.retries.remove(&(due, queue));
            self.queues[queue].retry = None;
            self.wake(queue);
            self.notify(queue);
        }
        while let Some(queue) = self.accounting.take_due() {
            self.touched.usage.insert(queue);
        }
        while let Some(&(_, id, kind)) = self.timers.first().filter(|(due, ..)| *due <= self.now) {
            if kind == TimerKind::HoldExpiry {
                self.end_hold(id);
            }
            // The review has the status worked out again, and replaces the timer.
            self.review(id);
        }
    }

    /// The earliest of the Workload's timers that is still to come.
    pub(super) fn next_timer(&self, id: WorkloadId) -> Option<Timer> {
        let (Entry { record, refusal, hold, .. }, now) = (&self.workloads[id], self.now);
        let settings = &self.catalog.settings;
        let pods_ready = settings.pods_ready.filter(|_| !record.is_finished()).and_then(|policy| {
            let (due, _) = record.pods_ready_deadline(&record.status, &policy)?;
            let is_reported = record.condition(keys::PODS_READY).is_some();
            let is_spared = policy.is_implicit && is_reported && due <= now;
            Some(if is_spared { after(now, REVIEW) } else { due })
        });
        let timers = [
            (hold.as_ref().map(|hold| hold.until), TimerKind::HoldExpiry),
            (refusal.as_ref().map(|refusal| refusal.until(record)), TimerKind::RefusalEnd),
            (record.requeue_at(), TimerKind::BackoffEnd),
            (
                self.view().execution_deadline(&self.workloads[id]).map(|(due, _)| due),
                TimerKind::TimeLimit,
            ),
            (pods_ready, TimerKind::PodsReady),
            (record.retention_deadline(settings), TimerKind::Retention),
        ];
        timers.into_iter().filter_map(|(due, kind)| Some((due.filter(|it| *it > now)?, kind))).min()
    }

    pub(super) fn set_timer(&mut self, id: WorkloadId, timer: Option<Timer>) {
        if let Some((due, kind)) = mem::replace(&mut self.workloads[id].timer, timer) {
            self.timers.remove(&(due, id, kind));
        }
        self.timers.extend(timer.map(|(due, kind)| (due, id, kind)));
    }
}
