//! Plays the scenario in virtual time, and records what the operator makes of it.

mod kubernetes;
mod workloads;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;
use sluice_controllers::memory::{Api, Operator};
use sluice_controllers::model::Task;
use sluice_crds::{AssignedDomain, ClusterQueue, Quantity, keys};
use sluice_engine::{Engine, Name, ObjectKey, WorkloadRecord, format_duration};

use super::objects::Skipped;
use super::progress;
use super::scenario::{Job, NOT_QUEUED, Scenario};
use super::uids::index_of;

/// Jobs that never end could be tried again, or take turns, for ever. So time stops this long after the last arrival or end.
const LAST_RETRY: Duration = Duration::from_hours(32 * 24);

pub(super) struct Outcome {
    /// The time of the last change.
    pub(super) end: Duration,
    pub(super) runs: Vec<Run>,
    pub(super) queues: BTreeMap<String, Queue>,
    pub(super) skipped: Skipped,
}

/// What became of a job.
#[derive(Default)]
pub(super) struct Run {
    pub(super) job: Job,
    pub(super) cluster_queue: Option<String>,
    /// When the job was first admitted.
    pub(super) admitted: Option<Duration>,
    pub(super) finished: Option<Duration>,
    pub(super) preemptions: u32,
    /// Why the job neither has finished nor is running at the end.
    pub(super) reason: Option<String>,
    /// When it was expected to start, once it had arrived and had to wait.
    pub(super) expected_start: Option<Duration>,
    /// The largest part that it was given of its ClusterQueue's quota of any resource.
    pub(super) size: Option<f64>,
    /// When the run began that finished.
    pub(super) last_start: Option<Duration>,
    /// The job's last topology assignment, by pod set.
    pub(super) places: BTreeMap<String, Vec<AssignedDomain>>,
    /// The operator's last warning about the job.
    warning: Option<String>,
    /// The job's latest Workload.
    workload: Option<ObjectKey>,
    /// Counts the job's starts, to tell the current run's events from an earlier run's.
    starts: usize,
    is_running: bool,
    /// See [`workloads`].
    is_in_engine_alone: bool,
    /// The job's objects have been deleted, as it finished or as its pods were evicted.
    is_deleted: bool,
}

pub(super) struct Queue {
    object: ClusterQueue,
    pub(super) series: Vec<Series>,
    /// As [`Series::steps`], for the number of Workloads that wait.
    pub(super) waiting: Vec<(f64, f64)>,
}

/// The use of one resource of one flavor.
pub(super) struct Series {
    pub(super) flavor: String,
    pub(super) resource: String,
    pub(super) quota: f64,
    /// Each time in seconds at which the use changes, with what it then becomes.
    pub(super) steps: Vec<(f64, f64)>,
}

/// Events at the same instant are handled in this order, and then the engine schedules.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// The job has run for its length, unless it has been stopped since that start.
    Finish { job: usize, start: usize },
    /// Keeps time going until the engine's own timer has fired.
    TimeLimit { job: usize, start: usize },
    /// One of the job's objects is submitted.
    Arrive { job: usize, object: usize },
}

struct Simulation {
    api: Api,
    operator: Operator,
    now: Duration,
    /// Counts the changes to Workloads that the API server does not have.
    engine_writes: u64,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    /// The tasks of Workloads that wait for the next round.
    next_round: IndexSet<Task>,
    /// The ClusterQueues whose use may have changed in this instant.
    touched_queues: IndexSet<Name>,
    /// The Workloads that are new in this instant, if estimates are wanted.
    to_estimate: Option<Vec<ObjectKey>>,
    /// The operator's retries keep time going until then.
    horizon: Duration,
    outcome: Outcome,
}

pub(super) fn run(
    Scenario { mut api, mut operator, jobs, running, skipped }: Scenario,
    estimates: bool,
) -> Outcome {
    let mut events = BinaryHeap::new();
    for (job, Job { objects, .. }) in jobs.iter().enumerate() {
        let arrivals = objects.values().enumerate();
        events.extend(arrivals.map(|(object, it)| Reverse((it.0, Event::Arrive { job, object }))));
    }
    let bar = progress("Playing", events.len() + jobs.len());
    let runs = jobs.into_iter().map(|job| Run { job, ..Run::default() }).collect();
    let queues = api.all("ClusterQueue").filter_map(|it| ClusterQueue::deserialize(it).ok());
    let queues = queues.map(|it| (it.name_any(), Queue::new(it))).collect();
    let outcome = Outcome { end: Duration::ZERO, runs, queues, skipped };
    operator.observe(&mut api);
    operator.decide();
    let (now, next_round, touched_queues) = Default::default();
    let (to_estimate, horizon) = (estimates.then(Vec::new), LAST_RETRY);
    let mut simulation = Simulation {
        api,
        operator,
        now,
        engine_writes: 0,
        events,
        next_round,
        touched_queues,
        to_estimate,
        horizon,
        outcome,
    };
    while let Some(now) = simulation.next_time() {
        simulation.now = now;
        simulation.api.now = Timestamp::UNIX_EPOCH.checked_add(now).unwrap_or(Timestamp::MAX);
        bar.set_message(format_duration(now.as_secs_f64()));
        while let Some(event) = simulation.take_due() {
            // What ran takes its quota again before anything that waited is judged.
            if running > 0 && event == (Event::Arrive { job: running, object: 0 }) {
                simulation.run_until_idle();
            }
            simulation.handle_event(event);
            bar.inc(1);
        }
        simulation.run_until_idle();
    }
    simulation.into_outcome()
}

impl Queue {
    fn new(object: ClusterQueue) -> Self {
        let flavors = object.spec.resource_groups.iter().flat_map(|group| &group.flavors);
        let series = flavors.flat_map(|flavor| {
            flavor.resources.iter().map(|it| Series {
                flavor: flavor.name.clone(),
                resource: it.name.clone(),
                quota: it.nominal_quota.to_f64(),
                steps: vec![(0.0, 0.0)],
            })
        });
        Self { series: series.collect(), waiting: vec![(0.0, 0.0)], object }
    }

    /// Of the nominal quota in all flavors. It is zero where there is none.
    fn largest_part<'a>(&self, amounts: impl Iterator<Item = (&'a str, Quantity)>) -> f64 {
        let parts = amounts.map(|(resource, amount)| {
            let quota: f64 =
                self.series.iter().filter(|it| it.resource == resource).map(|it| it.quota).sum();
            if quota > 0.0 { amount.to_f64() / quota } else { 0.0 }
        });
        parts.fold(0.0, f64::max)
    }

    fn sample(&mut self, engine: &Engine, now: f64) {
        let status = engine.cluster_queue_status(&self.object).unwrap_or_default();
        for series in &mut self.series {
            let flavor = status.flavors_reservation.iter().find(|it| it.name == series.flavor);
            let usage =
                flavor.and_then(|it| it.resources.iter().find(|it| it.name == series.resource));
            record(&mut series.steps, now, usage.map_or(0.0, |it| it.total.to_f64()));
        }
        record(&mut self.waiting, now, status.pending_workloads.into());
    }
}

fn record(steps: &mut Vec<(f64, f64)>, now: f64, value: f64) {
    if steps.last().is_none_or(|&(_, last)| last != value) {
        steps.push((now, value));
    }
}

impl Simulation {
    /// The time of the next event. Discards the events of a run that has been stopped.
    fn next_event(&mut self) -> Option<Duration> {
        loop {
            let &Reverse((time, event)) = self.events.peek()?;
            let runs = &self.outcome.runs;
            match event {
                Event::Finish { job, start } | Event::TimeLimit { job, start }
                    if !runs[job].is_running || start != runs[job].starts =>
                {
                    self.events.pop()
                }
                _ => return Some(time),
            };
        }
    }

    fn take_due(&mut self) -> Option<Event> {
        self.next_event().filter(|&time| time <= self.now)?;
        self.events.pop().map(|Reverse((_, event))| event)
    }

    /// Of the operator's own timers only a retry keeps time going, since it may sample usage for ever.
    fn next_time(&mut self) -> Option<Duration> {
        let retry =
            self.operator.cache().engine().next_retry().map(|due| due.as_duration().unsigned_abs());
        let event =
            self.next_event().or(retry.filter(|due| (self.now..=self.horizon).contains(due)))?;
        let timer = self.operator.cache().deadline().map(|due| due.as_duration().unsigned_abs());
        Some(timer.filter(|&due| due > self.now).map_or(event, |due| due.min(event)))
    }

    fn handle_event(&mut self, event: Event) {
        // The engine learns of jobs in the order of their events, however many steps each kind takes.
        if !matches!(event, Event::Arrive { object: 1.., .. }) {
            self.settle();
        }
        self.horizon = self.now.saturating_add(LAST_RETRY);
        match event {
            Event::Arrive { job, object } if !self.outcome.runs[job].is_deleted => {
                // A pod group arrives with the member that completes it.
                if let run @ Run { workload: None, .. } = &mut self.outcome.runs[job] {
                    run.job.arrival = self.now;
                }
                self.submit_to_engine(job).or_else(|| self.create(job, object));
            }
            Event::Finish { job, .. } => {
                self.outcome.runs[job].finished = Some(self.now);
                self.delete(job);
                if self.outcome.runs[job].is_in_engine_alone {
                    self.step_in_engine(job);
                }
            }
            Event::Arrive { .. } | Event::TimeLimit { .. } => {}
        }
    }

    /// Plays rounds until nothing changes. In each, the engine decides and every Workload takes one step.
    fn run_until_idle(&mut self) {
        self.settle();
        loop {
            let before = (self.api.version(), self.engine_writes);
            self.operator.decide();
            let mut tasks: IndexSet<_> = self.operator.take_tasks().into_iter().collect();
            tasks.extend(self.next_round.drain(..));
            tasks.into_iter().for_each(|task| self.reconcile(task));
            self.settle();
            if (self.api.version(), self.engine_writes) == before {
                break;
            }
        }
        let new = self.to_estimate.as_mut().map(std::mem::take).unwrap_or_default();
        let engine = self.operator.cache().engine();
        for (key, expected) in engine.expected_starts(&new) {
            if let Some(job) = engine.workload(&key).and_then(|it| index_of(&it.uid)) {
                self.outcome.runs[job].expected_start =
                    expected.time.map(|it| it.as_duration().unsigned_abs());
            }
        }
        for name in self.touched_queues.drain(..) {
            if let Some(queue) = self.outcome.queues.get_mut(&*name) {
                queue.sample(self.operator.cache().engine(), self.now.as_secs_f64());
            }
        }
    }

    /// Brings all jobs to rest between two rounds. So the engine judges together all that an instant brings,
    /// however many writes each kind needs to be queued or stopped.
    /// Only the Workload of a job that has ended, by its deletion or its time limit, does not wait for the next round.
    fn settle(&mut self) {
        loop {
            let changes = self.operator.observe(&mut self.api);
            changes.iter().for_each(|key| _ = self.react_to(key));
            // A task must not be planned while the operator has yet to see an answer to a change.
            let tasks = if changes.is_empty() { self.operator.take_tasks() } else { continue };
            if tasks.is_empty() {
                return;
            }
            for task in tasks {
                match self.subject_of(&task) {
                    Some((run, workload)) if workload.active && !run.is_deleted => {
                        _ = self.next_round.insert(task)
                    }
                    _ => self.reconcile(task),
                }
            }
        }
    }

    /// `None` unless the task is about a Workload.
    fn subject_of(&self, task: &Task) -> Option<(&Run, &WorkloadRecord)> {
        let Task::Workload(key) = task else { return None };
        let workload = self.operator.cache().engine().workload(key)?;
        Some((self.outcome.runs.get(index_of(&workload.uid)?)?, workload))
    }

    /// A queue's status is not written. Its use is sampled once the instant is over.
    fn reconcile(&mut self, task: Task) {
        let subject = self.subject_of(&task).filter(|(run, _)| run.is_in_engine_alone);
        match (&task, subject.and_then(|(_, workload)| index_of(&workload.uid))) {
            (_, Some(job)) => _ = self.step_in_engine(job),
            (Task::ClusterQueue(name), _) => _ = self.touched_queues.insert(name.clone()),
            (Task::LocalQueue(_) | Task::Cohort(_), _) => {}
            _ => self.operator.reconcile(&mut self.api, &task),
        }
        for (subject, event) in std::mem::take(&mut self.operator.events) {
            if let Some(job) = index_of(&subject.uid) {
                self.take_event(job, event);
            }
        }
    }

    fn take_event(&mut self, job: usize, event: sluice_engine::Event) {
        let run = &mut self.outcome.runs[job];
        if event.reason == keys::PREEMPTED {
            (run.preemptions, self.outcome.end) = (run.preemptions + 1, self.now);
        } else if event.is_warning || run.workload.is_none() {
            run.warning = Some(event.message);
        }
    }

    /// Records a start or a stop. A restarted job runs for its whole length again.
    fn set_running(&mut self, job: usize, is_running: bool) {
        let run = &mut self.outcome.runs[job];
        if std::mem::replace(&mut run.is_running, is_running) == is_running {
            return;
        }
        self.outcome.end = self.now;
        if is_running {
            (run.starts, run.reason) = (run.starts + 1, None);
            run.admitted.get_or_insert(self.now);
            run.last_start = Some(self.now);
            let (engine, start) = (self.operator.cache().engine(), run.starts);
            let deadline = run.workload.as_ref().and_then(|it| engine.execution_deadline(it));
            let limit = deadline.map(|it| it.as_duration().unsigned_abs().saturating_sub(self.now));
            let queue = run.cluster_queue.as_ref().and_then(|name| self.outcome.queues.get(name));
            run.size = run
                .workload
                .as_ref()
                .zip(queue)
                .map(|(key, queue)| queue.largest_part(engine.charge(key)));
            let finish = (run.job.length, Event::Finish { job, start });
            for (delay, event) in [finish, (limit, Event::TimeLimit { job, start })] {
                self.events.extend(delay.map(|it| Reverse((self.now.saturating_add(it), event))));
            }
        }
    }

    fn into_outcome(self) -> Outcome {
        let (engine, mut outcome) = (self.operator.cache().engine(), self.outcome);
        outcome
            .runs
            .iter_mut()
            .for_each(|run| run.job.kind.truncate(run.job.kind.find('.').unwrap_or(usize::MAX)));
        // The operator gives all that it queues a Workload, or a warning that says why not.
        for run in outcome.runs.extract_if(.., |it| it.workload.is_none() && it.warning.is_none()) {
            outcome.skipped.add(&run.job.kind, NOT_QUEUED);
        }
        for run in &mut outcome.runs {
            outcome.end = outcome.end.max(run.job.arrival);
            let workload = run.workload.as_ref().and_then(|key| engine.workload(key));
            let deactivated = workload.filter(|it| !it.active).map(|_| "It is deactivated".into());
            run.reason = (run.reason.take())
                .or_else(|| engine.reason_for_waiting(&workload?.key))
                .or(deactivated)
                .or(run.warning.take().filter(|_| run.admitted.is_none()))
                .or(run.job.refusal.take());
        }
        outcome
    }
}
