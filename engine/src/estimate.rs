//! When waiting Workloads will start: a copy of the engine is played forward, with no new work.
//!
//! In the replay each Workload runs for its expected length, admission checks pass at once, and pods start and stop at once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use sluice_crds::{CheckState, keys};

use crate::model::{Length, ObjectKey, Wait, WorkloadRecord, after, whole_seconds};
use crate::queueing::{Entry, QueueState, Queueing, Subject};
use crate::schedule::{Protection, run_cycles};
use crate::status::{self, OwnerReport, Urgency, WorkloadChange};

const HORIZON: Duration = Duration::from_hours(366 * 24);
/// Judgements and statuses, which take a few seconds together.
const MAX_WORK: u64 = 1_000_000;

/// Its fields are part of the JSON of `sluice explain` and `sluice list`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ExpectedStart {
    #[serde(rename = "expectedStart")]
    pub time: Option<Timestamp>,
    #[serde(rename = "expectedStartKind")]
    pub kind: Option<Certainty>,
    /// Why a waiting Workload has no time.
    #[serde(rename = "expectedStartReason")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Certainty {
    Promise,
    Guess,
}

impl ExpectedStart {
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::default() }
    }

    fn at(time: Timestamp, kind: Certainty) -> Self {
        Self { time: Some(whole_seconds(time)), kind: Some(kind), reason: None }
    }
}

struct Replay {
    queueing: Queueing,
    now: Timestamp,
    /// The Workloads that are asked about, and have yet to start.
    awaited: HashSet<ObjectKey>,
    starts: HashMap<ObjectKey, ExpectedStart>,
    ends: BTreeSet<(Timestamp, ObjectKey)>,
    end_of: HashMap<ObjectKey, Timestamp>,
    work: u64,
}

/// Has an entry for each of the Workloads that is pending.
pub(crate) fn expected_starts<'a>(
    queueing: &Queueing,
    keys: impl IntoIterator<Item = &'a ObjectKey>,
) -> HashMap<ObjectKey, ExpectedStart> {
    let view = queueing.view();
    let is_pending = |it: &Entry| it.record.reservation().is_none() && !it.record.is_finished();
    let awaited = HashSet::from_iter(
        keys.into_iter().filter(|key| view.workloads.find(key).is_some_and(is_pending)).cloned(),
    );
    if awaited.is_empty() {
        return HashMap::new();
    }
    let (starts, ends, end_of) = Default::default();
    let mut starts = Replay {
        queueing: queueing.clone(),
        now: view.now,
        awaited,
        starts,
        ends,
        end_of,
        work: 0,
    }
    .run();
    for queue in queueing.protecting() {
        let key = view.queues[queue]
            .front
            .protected
            .and_then(|id| Some(&view.workloads.get(id)?.record.key));
        // The replay knows of work of a higher priority that waits already.
        if let Some(expected) = key.and_then(|key| starts.get_mut(key))
            && let Some(promise) =
                Protection::all_of(queueing, queue).into_iter().next().filter(|it| it.is_promise)
            && expected.time.is_some_and(|time| time <= promise.start)
        {
            *expected = ExpectedStart::at(promise.start, Certainty::Promise);
        }
    }
    starts
}

impl Replay {
    fn run(mut self) -> HashMap<ObjectKey, ExpectedStart> {
        let horizon = after(self.now, HORIZON);
        self.remove_pods(self.queueing.view().nodes.leaving_pods());
        let mut due = Vec::from_iter(
            self.queueing.view().workloads.iter().map(|(_, it)| it.record.key.clone()),
        );
        while !self.awaited.is_empty() && self.work < MAX_WORK {
            due.extend(self.decide());
            if due.drain(..).filter(|key| self.follow(key).is_some()).count() > 0 {
                continue;
            }
            let Some(next) = self.next_time().filter(|it| *it <= horizon) else { break };
            self.now = next;
            self.queueing.accounting_mut().set_time(next);
            while let Some((_, key)) = self.ends.first().filter(|(end, _)| *end <= next).cloned() {
                self.set_end(&key, None);
                self.remove_pods_of(&key);
                self.queueing.remove_workload(&key);
            }
        }
        for key in &self.awaited {
            self.starts.insert(key.clone(), ExpectedStart::unknown(self.why_not(key)));
        }
        self.starts
    }

    /// Returns the Workloads that were touched.
    fn decide(&mut self) -> Vec<ObjectKey> {
        self.queueing.advance(self.now);
        self.work += 1 + run_cycles(&mut self.queueing, &|| false).judgements;
        let touched = std::iter::from_fn(|| self.queueing.poll_touched());
        touched
            .filter_map(|it| if let Subject::Workload(key) = it { Some(key) } else { None })
            .collect()
    }

    /// Stores what the engine wants of the Workload. `None` if that is nothing.
    fn follow(&mut self, key: &ObjectKey) -> Option<()> {
        self.work += 1;
        if self.queueing.view().workloads.find(key)?.evicted_at().is_some() {
            self.remove_pods_of(key);
        }
        let view = self.queueing.view();
        let entry = view.workloads.find(key)?;
        let (record, held) = (&entry.record, entry.reservation());
        let runs = held.is_some_and(|it| it.evicted_at.is_none());
        if runs && self.awaited.remove(key) {
            self.starts.insert(key.clone(), ExpectedStart::at(self.now, Certainty::Guess));
        }
        let has_end =
            |queue| entry.evicted_at().is_some() || view.length(entry, queue) != Length::Unknown;
        let is_stand_in = record.leftover.is_some() || record.is_unseen();
        let end = held
            .filter(|it| (runs || is_stand_in) && has_end(it.queue))
            .and_then(|it| view.expected_end(entry, it.queue));
        let owner = OwnerReport {
            stopped: !runs,
            pods_ready: Some(runs && record.is_true(keys::ADMITTED)).filter(|it| *it),
            ..OwnerReport::default()
        };
        let update = status::workload_update(view, entry, &owner)
            .filter(|it| !is_stand_in && (runs || it.urgency < Urgency::Background));
        let new = match update.map(|it| it.change) {
            Some(WorkloadChange::Status(mut status)) => {
                status
                    .admission_checks
                    .iter_mut()
                    .filter(|_| runs)
                    .for_each(|check| check.state = CheckState::Ready);
                Some(WorkloadRecord { status: status.into(), ..record.clone() })
            }
            Some(WorkloadChange::Deactivate) => {
                Some(WorkloadRecord { active: false, ..record.clone() })
            }
            _ if runs
                && record
                    .status
                    .admission_checks
                    .iter()
                    .any(|it| it.state == CheckState::Pending) =>
            {
                let mut record = record.clone();
                Arc::make_mut(&mut record.status)
                    .admission_checks
                    .iter_mut()
                    .for_each(|check| check.state = CheckState::Ready);
                Some(record)
            }
            _ => None,
        };
        self.set_end(key, end.map(|it| it.at));
        self.queueing.set_workload(WorkloadRecord {
            version: format!("replay-{}", self.work).into(),
            ..new?
        });
        Some(())
    }

    /// A pod that stayed would keep its room on a node for ever.
    fn remove_pods_of(&mut self, key: &ObjectKey) {
        let view = self.queueing.view();
        let pods =
            view.workloads.find(key).map(|it| view.nodes.pod_keys_of(&it.record.first_slice()));
        self.remove_pods(pods.unwrap_or_default());
    }

    fn remove_pods(&mut self, pods: Vec<ObjectKey>) {
        pods.iter().for_each(|pod| self.queueing.set_node_pod(pod, None));
    }

    fn set_end(&mut self, key: &ObjectKey, end: Option<Timestamp>) {
        if let Some(old) = self.end_of.remove(key) {
            self.ends.remove(&(old, key.clone()));
        }
        self.end_of.extend(end.map(|end| (key.clone(), end)));
        self.ends.extend(end.map(|end| (end, key.clone())));
    }

    /// Timers that repeat for ever, such as that of sampling, do not keep the replay going.
    fn next_time(&self) -> Option<Timestamp> {
        let end = self.ends.first().map(|(end, _)| *end);
        let next = [end, self.queueing.next_retry(), self.queueing.next_workload_timer()]
            .into_iter()
            .flatten()
            .min()?;
        Some(
            self.queueing
                .next_deadline()
                .filter(|it| *it > self.now)
                .map_or(next, |it| it.min(next))
                .max(self.now),
        )
    }

    fn why_not(&self, key: &ObjectKey) -> String {
        let view = self.queueing.view();
        let entry = view.workloads.find(key);
        let is_in_line =
            entry.is_some_and(|it| matches!(it.queue_state, QueueState::Waiting { .. }));
        let waits_for_others = |wait: &Wait| {
            wait.is_for_held_quota()
                || matches!(wait, Wait::Behind(_) | Wait::WouldDelay(_) | Wait::QuotaClaimed)
        };
        match entry.and_then(|it| view.wait(it)) {
            _ if is_in_line && self.work >= MAX_WORK => "too much work is ahead of it to play through".into(),
            Some(wait) if waits_for_others(&wait) && !self.ends.is_empty() => "it does not start within a year".into(),
            Some(wait) if waits_for_others(&wait) && view.workloads.iter().any(|(_, it)| it.reservation().is_some()) => {
                "it waits for work whose end is not known, since that has no time limit and nothing to predict it from".into()
            }
            Some(wait) => format!("time alone does not let it start: {}", wait.message(&view.catalog.names)),
            None => "it is not in line".into(),
        }
    }
}
