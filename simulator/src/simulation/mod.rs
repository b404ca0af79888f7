//! Plays the scenario in virtual time, and records what the operator makes of it.

mod kubernetes;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;
use sluice_controllers::memory::{Api, Operator};
use sluice_controllers::model::Task;
use sluice_crds::{AssignedDomain, ClusterQueue, keys};
use sluice_engine::{Engine, Name, ObjectKey, WorkloadRecord, format_duration};

use super::objects::Skipped;
use super::progress;
use super::scenario::{Job, NOT_QUEUED, Scenario};
use super::uids::index_of;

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
    /// The job's last topology assignment, by pod set.
    pub(super) places: BTreeMap<String, Vec<AssignedDomain>>,
    /// The operator's last warning about the job.
    warning: Option<String>,
    /// The job's latest Workload.
    workload: Option<ObjectKey>,
    /// Counts the job's starts, to tell the current run's events from an earlier run's.
    starts: usize,
    is_running: bool,
    /// The job's objects have been deleted, as it finished or as its pods were evicted.
    is_deleted: bool,
}

pub(super) struct Queue {
    object: ClusterQueue,
    pub(super) series: Vec<Series>,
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
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    /// The tasks of Workloads that wait for the next round.
    next_round: IndexSet<Task>,
    /// The ClusterQueues whose use may have changed in this instant.
    touched_queues: IndexSet<Name>,
    outcome: Outcome,
}

pub(super) fn run(Scenario { mut api, mut operator, jobs, skipped }: Scenario) -> Outcome {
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
    let mut simulation =
        Simulation { api, operator, now, events, next_round, touched_queues, outcome };
    while let Some(now) = simulation.next_time() {
        simulation.now = now;
        simulation.api.now = Timestamp::UNIX_EPOCH.checked_add(now).unwrap_or(Timestamp::MAX);
        bar.set_message(format_duration(now.as_secs_f64()));
        while let Some(event) = simulation.take_due() {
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
        Self { series: series.collect(), object }
    }

    fn sample(&mut self, engine: &Engine, now: f64) {
        let status = engine.cluster_queue_status(&self.object).unwrap_or_default();
        for series in &mut self.series {
            let flavor = status.flavors_reservation.iter().find(|it| it.name == series.flavor);
            let usage =
                flavor.and_then(|it| it.resources.iter().find(|it| it.name == series.resource));
            let used = usage.map_or(0.0, |it| it.total.to_f64());
            if series.steps.last().is_none_or(|&(_, last)| last != used) {
                series.steps.push((now, used));
            }
        }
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

    /// The operator's own timers alone do not keep time going, since it may sample usage for ever.
    fn next_time(&mut self) -> Option<Duration> {
        let event = self.next_event()?;
        let timer = self.operator.cache().deadline().map(|due| due.as_duration().unsigned_abs());
        Some(timer.filter(|&due| due > self.now).map_or(event, |due| due.min(event)))
    }

    fn handle_event(&mut self, event: Event) {
        // The engine learns of jobs in the order of their events, however many steps each kind takes.
        if !matches!(event, Event::Arrive { object: 1.., .. }) {
            self.settle();
        }
        match event {
            Event::Arrive { job, object } if !self.outcome.runs[job].is_deleted => {
                // A pod group arrives with the member that completes it.
                if let run @ Run { workload: None, .. } = &mut self.outcome.runs[job] {
                    run.job.arrival = self.now;
                }
                self.create(job, object);
            }
            Event::Finish { job, .. } => {
                self.outcome.runs[job].finished = Some(self.now);
                self.delete(job);
            }
            Event::Arrive { .. } | Event::TimeLimit { .. } => {}
        }
    }

    /// Plays rounds until nothing changes. In each, the engine decides and every Workload takes one step.
    fn run_until_idle(&mut self) {
        self.settle();
        loop {
            let version = self.api.version();
            self.operator.decide();
            let mut tasks: IndexSet<_> = self.operator.take_tasks().into_iter().collect();
            tasks.extend(self.next_round.drain(..));
            tasks.into_iter().for_each(|task| self.reconcile(task));
            self.settle();
            if self.api.version() == version {
                break;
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
        let version = self.api.version();
        match &task {
            Task::ClusterQueue(name) => _ = self.touched_queues.insert(name.clone()),
            Task::LocalQueue(_) | Task::Cohort(_) => {}
            _ => self.operator.reconcile(&mut self.api, &task),
        }
        if let Some((run, workload)) = self.subject_of(&task)
            && run.job.kind == "Workload"
            && self.api.version() == version
        {
            self.report_on_own_workload(&workload.key.clone(), run.is_running);
        }
        for (subject, event) in self.operator.events.drain(..) {
            let Some(job) = index_of(&subject.uid) else { continue };
            let run = &mut self.outcome.runs[job];
            if event.reason == keys::PREEMPTED {
                (run.preemptions, self.outcome.end) = (run.preemptions + 1, self.now);
            } else if event.is_warning || run.workload.is_none() {
                run.warning = Some(event.message);
            }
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
            let (engine, start) = (self.operator.cache().engine(), run.starts);
            let limit =
                run.workload.as_ref().and_then(|it| engine.workload(it)?.max_execution_seconds);
            let limit = limit.map(|it| Duration::from_secs(it.unsigned_abs().into()));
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
