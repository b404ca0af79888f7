//! How long each Workload is taken to run: by its time limit, or else by its submitter's recent work.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use sluice_crds::keys;

use super::{Entry, View};
use crate::model::{Length, Name, QueueId, SLICE_REPLACED, WorkloadRecord, after};

/// Beyond so many users, the half that finished nothing for longest is forgotten.
const MAX_USERS: usize = 20_000;
/// Work that runs this long past its time limit is no longer taken to be stopping.
const OVERRUN: Duration = Duration::from_mins(5);

/// The last two runs of each user, the later first.
#[derive(Clone, Debug, Default)]
pub(super) struct History(HashMap<Name, [Option<Run>; 2]>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    finished: Timestamp,
    uid: Name,
    length: Duration,
}

/// When a reservation is expected to be given back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    pub(crate) at: Timestamp,
    /// It is no later, but for a grace period.
    pub(crate) is_certain: bool,
}

impl History {
    /// May be told of a Workload any number of times.
    pub(super) fn learn(&mut self, record: &WorkloadRecord) -> Option<()> {
        let finished = record
            .true_condition(keys::FINISHED)
            .filter(|it| it.reason != SLICE_REPLACED && !record.is_serving)?;
        let finished = finished.last_transition_time.0;
        let length = finished.duration_since(record.true_since(keys::ADMITTED)?).try_into().ok()?;
        if self.0.len() >= MAX_USERS {
            let mut lasts = Vec::from_iter(self.0.values().map(|runs| runs[0].clone()));
            let median = lasts.select_nth_unstable(MAX_USERS / 2).1.take();
            self.0.retain(|_, runs| runs[0] > median);
        }
        let run = Some(Run { finished, uid: record.uid.clone(), length });
        let runs = self.0.entry(record.user().into()).or_default();
        if run > runs[1] && run != runs[0] {
            runs[1] = run;
            runs.sort_by(|a, b| b.cmp(a));
        }
        Some(())
    }

    fn predict(&self, user: &str) -> Option<Duration> {
        let runs = self.0.get(user)?.iter().flatten();
        let mean = runs
            .clone()
            .map(|it| it.length.as_secs())
            .sum::<u64>()
            .checked_div(runs.count() as u64)?;
        Some(Duration::from_secs(mean.max(1)))
    }
}

impl View<'_> {
    pub(crate) fn length(self, entry: &Entry, queue: QueueId) -> Length {
        let record = &entry.record;
        let limit = record.time_left(self.catalog.queues[queue].max_runtime());
        match limit {
            _ if record.leftover.is_some() || record.is_unseen() => Length::Unknown,
            Some(limit) => Length::Limit(limit),
            None if record.is_serving => Length::Endless,
            None => self.history.predict(record.user()).map_or(Length::Unknown, Length::Predicted),
        }
    }

    /// For a Workload that holds quota, or for which quota is held. Work that has outrun a prediction is expected to take
    /// twice as long, and so on. Past a time limit, it is the overrun that is doubled.
    pub(crate) fn expected_end(self, entry: &Entry, queue: QueueId) -> Option<End> {
        if entry.evicted_at().is_some() {
            return Some(End { at: self.now, is_certain: true });
        }
        let (length, admitted) =
            (self.length(entry, queue), entry.record.true_since(keys::ADMITTED));
        let has_checks =
            || self.catalog.queues[queue].config.iter().any(|it| it.checks().next().is_some());
        let start =
            admitted.or_else(|| entry.reservation().filter(|_| !has_checks()).map(|it| it.since));
        let (is_started, mut start) = (start.is_some(), start.unwrap_or(self.now));
        let mut expected = length.expected()?.max(Duration::from_secs(1));
        if length.limit().is_some() {
            (start, expected) = (after(start, expected), OVERRUN);
            if after(start, OVERRUN) > self.now {
                return Some(End { at: start.max(self.now), is_certain: is_started });
            }
        }
        while after(start, expected) <= self.now && self.now < Timestamp::MAX {
            expected = expected.saturating_mul(2);
        }
        Some(End { at: after(start, expected), is_certain: false })
    }

    /// When the Workload is stopped for its time limit, and that limit.
    pub(crate) fn execution_deadline(self, entry: &Entry) -> Option<(Timestamp, Duration)> {
        let queue = entry.reservation().filter(|it| !it.is_leftover && !entry.record.is_unseen());
        entry
            .record
            .execution_deadline(queue.and_then(|it| self.catalog.queues[it.queue].max_runtime()))
    }

    /// Until when the Workload is not preempted, if its queue has a `minRuntime`. Growing does not start that anew.
    pub(crate) fn min_runtime_end(self, entry: &Entry) -> Option<Timestamp> {
        let (held, record) =
            (entry.reservation().filter(|it| it.evicted_at.is_none())?, &entry.record);
        let least = self.catalog.queues[held.queue].min_runtime()?;
        let past =
            if record.replaces.is_some() { record.past_execution_time() } else { Duration::ZERO };
        Some(after(
            record.true_since(keys::ADMITTED).unwrap_or(held.since),
            least.saturating_sub(past),
        ))
    }

    /// The priority that a holder has against preemption. A label that was raised after admission is capped too.
    pub(crate) fn holder_priority(self, entry: &Entry) -> i32 {
        entry
            .reservation()
            .map_or(entry.record.priority, |it| self.priority_in(it.queue, &entry.record))
    }

    pub(super) fn priority_in(self, queue: QueueId, record: &WorkloadRecord) -> i32 {
        let policy = self.catalog.queues[queue].policy.as_ref().filter(|_| !record.is_unseen());
        let most = policy.and_then(|it| it.max_priority(&record.identity));
        most.map_or(record.priority, |most| record.priority.min(most))
    }
}
