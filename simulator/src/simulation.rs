//! Simulates the API server and the jobs, for the engine. Every write succeeds, and every pod starts and
//! stops, at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use sluice_crds::{CheckState, ClusterQueue, keys};
use sluice_engine::{
    Engine, ObjectKey, OwnerReport, Subject, Urgency, WorkloadChange, WorkloadRecord,
    format_duration,
};

use super::progress;
use super::scenario::Job;

pub(super) struct Outcome {
    /// The time of the last change.
    pub(super) end: Duration,
    pub(super) runs: Vec<Run>,
    pub(super) queues: BTreeMap<String, Queue>,
}

/// What became of a job.
pub(super) struct Run {
    pub(super) job: Job,
    pub(super) cluster_queue: Option<String>,
    /// When the job was first admitted.
    pub(super) admitted: Option<Duration>,
    pub(super) finished: Option<Duration>,
    pub(super) preemptions: u32,
    /// Why the job neither has finished nor is running at the end.
    pub(super) reason: Option<String>,
    /// Counts the job's starts, to tell the current run's events from an earlier run's.
    starts: u32,
    is_running: bool,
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
    Finish {
        start: u32,
    },
    /// Keeps time going until the engine's own timer has fired.
    TimeLimit {
        start: u32,
    },
    Arrive,
}

struct Simulation {
    engine: Engine,
    now: Duration,
    events: BinaryHeap<Reverse<(Duration, Event, usize)>>,
    version: u64,
    outcome: Outcome,
}

pub(super) fn run(engine: Engine, queues: Vec<ClusterQueue>, jobs: Vec<Job>) -> Outcome {
    let bar = progress("Playing", jobs.len() * 2);
    let events = jobs
        .iter()
        .enumerate()
        .map(|(index, job)| Reverse((job.arrival, Event::Arrive, index)))
        .collect();
    let runs = jobs.into_iter().map(Run::new).collect();
    let queues = queues.into_iter().map(|it| (it.name_any(), Queue::new(it))).collect();
    let outcome = Outcome { end: Duration::ZERO, runs, queues };
    let mut simulation = Simulation { engine, now: Duration::ZERO, events, version: 0, outcome };
    loop {
        while let Some((event, index)) = simulation.take_due() {
            simulation.handle_event(event, index);
            bar.inc(1);
        }
        simulation.run_until_idle();
        let Some(next) = simulation.next_time() else { break };
        simulation.now = next;
        bar.set_message(format_duration(next.as_secs_f64()));
    }
    simulation.into_outcome()
}

impl Run {
    fn new(job: Job) -> Self {
        Self {
            job,
            cluster_queue: None,
            admitted: None,
            finished: None,
            preemptions: 0,
            reason: None,
            starts: 0,
            is_running: false,
        }
    }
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
            let usage = flavor
                .into_iter()
                .flat_map(|it| &it.resources)
                .find(|it| it.name == series.resource);
            let used = usage.map_or(0.0, |it| it.total.to_f64());
            if series.steps.last().is_none_or(|&(_, last)| last != used) {
                series.steps.push((now, used));
            }
        }
    }
}

impl Simulation {
    /// A Workload is named after its job's index, so that nothing else has to map one to the other.
    fn key(&self, index: usize) -> ObjectKey {
        self.outcome.runs[index].job.key.sibling(&index.to_string())
    }

    fn time(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH.checked_add(self.now).unwrap_or(Timestamp::MAX)
    }

    /// The time of the next event. Discards the events of a run that has been stopped.
    fn next_event(&mut self) -> Option<Duration> {
        loop {
            let &Reverse((time, event, index)) = self.events.peek()?;
            let run = &self.outcome.runs[index];
            match event {
                Event::Finish { start } | Event::TimeLimit { start }
                    if !run.is_running || start != run.starts =>
                {
                    self.events.pop()
                }
                _ => return Some(time),
            };
        }
    }

    fn take_due(&mut self) -> Option<(Event, usize)> {
        self.next_event().filter(|&time| time <= self.now)?;
        self.events.pop().map(|Reverse((_, event, index))| (event, index))
    }

    /// The engine's own timers alone do not keep time going, since it may sample usage for ever.
    fn next_time(&mut self) -> Option<Duration> {
        let event = self.next_event()?;
        let timer = self.engine.poll_deadline().map(|due| due.as_duration().unsigned_abs());
        Some(timer.filter(|&due| due > self.now).map_or(event, |due| due.min(event)))
    }

    fn handle_event(&mut self, event: Event, index: usize) {
        self.outcome.end = self.now;
        match event {
            Event::Arrive => self.create(index),
            Event::Finish { .. } => {
                self.engine.remove_workload(&self.key(index));
                let run = &mut self.outcome.runs[index];
                (run.finished, run.is_running) = (Some(self.now), false);
            }
            Event::TimeLimit { .. } => {}
        }
    }

    fn create(&mut self, index: usize) {
        match self.outcome.runs[index].job.workload() {
            Ok(mut workload) => {
                let (key, metadata) = (self.key(index), &mut workload.metadata);
                (metadata.namespace, metadata.name) =
                    (Some(key.namespace.to_string()), Some(key.name.to_string()));
                (metadata.uid, metadata.creation_timestamp) =
                    (Some(format!("{index:09}")), Some(Time(self.time())));
                self.store(WorkloadRecord::new(workload));
            }
            Err(why) => self.outcome.runs[index].reason = Some(why),
        }
    }

    fn store(&mut self, mut record: WorkloadRecord) {
        self.version += 1;
        record.version = self.version.to_string().into();
        self.engine.set_workload(record);
    }

    fn run_until_idle(&mut self) {
        let mut queues = IndexSet::new();
        loop {
            self.engine.schedule(self.time());
            let mut workloads = IndexSet::new();
            while let Some(subject) = self.engine.poll_touched() {
                match subject {
                    Subject::Workload(key) => workloads.extend(key.name.parse::<usize>()),
                    Subject::ClusterQueue(name) => queues.extend([name]),
                    Subject::LocalQueue(_) | Subject::Cohort(_) => {}
                }
            }
            if workloads.into_iter().filter_map(|index| self.write(index)).count() == 0 {
                break;
            }
        }
        for name in queues {
            if let Some(queue) = self.outcome.queues.get_mut(&*name) {
                queue.sample(&self.engine, self.now.as_secs_f64());
            }
        }
    }

    /// Stores what the engine wants of the Workload, unless that only says why it waits.
    fn write(&mut self, index: usize) -> Option<()> {
        let (key, is_running) = (self.key(index), self.outcome.runs[index].is_running);
        let report = OwnerReport {
            stopped: !is_running,
            pods_ready: Some(is_running),
            ..OwnerReport::default()
        };
        let update = self
            .engine
            .workload_update(&key, &report)
            .filter(|it| it.urgency < Urgency::Background)?;
        let mut record = self.engine.workload(&key)?.clone();
        let was_evicted =
            record.true_condition(keys::EVICTED).is_some() && record.reservation().is_some();
        match update.change {
            WorkloadChange::Status(status) => record.status = *status,
            WorkloadChange::Deactivate => record.active = false,
            WorkloadChange::AddRequests(_)
            | WorkloadChange::Delete
            | WorkloadChange::DeleteOwner => return None,
        }
        let eviction = record.true_condition(keys::EVICTED).cloned();
        if record.reservation().is_some() && eviction.is_none() {
            record.status.admission_checks.iter_mut().for_each(|it| it.state = CheckState::Ready);
            if !is_running && record.true_condition(keys::ADMITTED).is_some() {
                self.start(index, &record);
            }
        }
        self.store(record);
        if let Some(eviction) = eviction.filter(|_| !was_evicted) {
            self.evict(index, &eviction.reason, &eviction.message);
        }
        Some(())
    }

    /// A restarted job runs for its whole length again.
    fn start(&mut self, index: usize, record: &WorkloadRecord) {
        let run = &mut self.outcome.runs[index];
        (run.is_running, run.starts, run.reason) = (true, run.starts + 1, None);
        run.admitted.get_or_insert(self.now);
        run.cluster_queue = record.reservation().and_then(|it| it.cluster_queue.clone());
        let past = record.status.accumulated_past_execution_time_seconds.unwrap_or(0);
        let limit = record
            .max_execution_seconds
            .map(|most| Duration::from_secs((most - past).max(0).unsigned_abs().into()));
        let start = run.starts;
        for (delay, event) in
            [(run.job.length, Event::Finish { start }), (limit, Event::TimeLimit { start })]
        {
            self.events
                .extend(delay.map(|delay| Reverse((self.now.saturating_add(delay), event, index))));
        }
        self.outcome.end = self.now;
    }

    /// A pod is stopped by being deleted. Only a Deployment makes another.
    fn evict(&mut self, index: usize, reason: &str, message: &str) {
        let (key, run) = (self.key(index), &mut self.outcome.runs[index]);
        let (was_running, is_preempted) =
            (std::mem::take(&mut run.is_running), reason == keys::PREEMPTED);
        run.preemptions += u32::from(is_preempted);
        run.reason = (!is_preempted).then(|| message.to_owned());
        self.outcome.end = self.now;
        match run.job.kind.as_str() {
            "Pod" | "PodGroup" if was_running => {
                run.reason = Some(format!(
                    "Evicted ({reason}), which deletes a pod, and nothing makes it again"
                ));
                self.engine.remove_workload(&key);
            }
            "Deployment" if was_running && is_preempted => {
                self.engine.remove_workload(&key);
                self.create(index);
            }
            _ => {}
        }
    }

    fn into_outcome(mut self) -> Outcome {
        for index in 0..self.outcome.runs.len() {
            let key = self.key(index);
            let run = &mut self.outcome.runs[index];
            run.cluster_queue = run
                .cluster_queue
                .take()
                .or_else(|| self.engine.cluster_queue_of(&key).map(str::to_owned));
            let inactive = || {
                self.engine
                    .workload(&key)
                    .filter(|it| !it.active)
                    .map(|_| "It is deactivated".to_owned())
            };
            run.reason = run
                .reason
                .take()
                .or_else(|| self.engine.reason_for_waiting(&key))
                .or_else(inactive);
        }
        self.outcome
    }
}
