//! What a simulation found.

mod waits;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::{Serialize, Serializer};
use sluice_crds::AssignedDomain;

pub use self::waits::{SizeRow, Waits};
use super::simulation::{Outcome, Run, Series};

#[derive(Serialize)]
pub struct Report<'a> {
    pub duration: Seconds,
    pub workloads: Vec<WorkloadRow<'a>>,
    pub queues: Vec<QueueRow<'a>>,
    pub skipped: Vec<SkippedRow<'a>>,
}

#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadRow<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub kind: &'a str,
    pub queue: &'a str,
    pub cluster_queue: Option<&'a str>,
    pub submitted: Seconds,
    pub admitted: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<Seconds>,
    pub finished: Option<Seconds>,
    pub preemptions: u32,
    pub reason: Option<&'a str>,
    /// By pod set.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub places: &'a BTreeMap<String, Vec<AssignedDomain>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueRow<'a> {
    pub name: &'a str,
    pub workloads: usize,
    pub preemptions: u32,
    #[serde(flatten)]
    pub waits: Waits,
    pub sizes: Vec<SizeRow>,
    pub resources: Vec<ResourceRow<'a>>,
}

/// In the resource's own unit, such as cores or bytes.
#[derive(Serialize)]
pub struct ResourceRow<'a> {
    pub flavor: &'a str,
    pub resource: &'a str,
    pub quota: f64,
    pub mean: f64,
    pub peak: f64,
}

#[derive(Serialize)]
pub struct SkippedRow<'a> {
    pub kind: &'a str,
    pub count: usize,
    pub reason: &'static str,
}

impl Serialize for Seconds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_millis() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.0.as_millis() as f64 / 1e3),
        }
    }
}

impl<'a> Report<'a> {
    pub(super) fn new(outcome: &'a Outcome) -> Self {
        let mut by_queue = HashMap::<_, Vec<_>>::new();
        for run in &outcome.runs {
            by_queue.entry(run.cluster_queue.as_ref()).or_default().push(run);
        }
        let end = outcome.end.as_secs_f64();
        let queues = outcome.queues.iter().map(|(name, queue)| {
            let runs = by_queue.remove(&Some(name)).unwrap_or_default();
            QueueRow {
                name,
                workloads: runs.len(),
                preemptions: runs.iter().map(|run| run.preemptions).sum(),
                waits: Waits::of(&runs),
                sizes: waits::by_size(&runs),
                resources: queue.series.iter().map(|it| ResourceRow::new(it, end)).collect(),
            }
        });
        let skipped = outcome.skipped.0.iter();
        let skipped = skipped.map(|((kind, reason), &count)| SkippedRow { kind, count, reason });
        Self {
            duration: Seconds(outcome.end),
            workloads: outcome.runs.iter().map(WorkloadRow::new).collect(),
            queues: queues.collect(),
            skipped: skipped.collect(),
        }
    }
}

impl<'a> WorkloadRow<'a> {
    fn new(run: &'a Run) -> Self {
        Self {
            places: &run.places,
            name: &run.job.name,
            namespace: &run.job.namespace,
            kind: &run.job.kind,
            queue: &run.job.queue,
            cluster_queue: run.cluster_queue.as_deref(),
            submitted: Seconds(run.job.arrival),
            admitted: run.admitted.map(Seconds),
            expected_start: run.expected_start.map(Seconds),
            finished: run.finished.map(Seconds),
            preemptions: run.preemptions,
            reason: run.reason.as_deref(),
        }
    }
}

impl<'a> ResourceRow<'a> {
    fn new(series: &'a Series, end: f64) -> Self {
        let ends = series.steps.iter().skip(1).map(|step| step.0).chain([end]);
        let area: f64 =
            series.steps.iter().zip(ends).map(|((from, used), to)| used * (to - from)).sum();
        let peak = series.steps.iter().map(|step| step.1).fold(0.0, f64::max);
        let mean = if end > 0.0 { area / end } else { peak };
        Self { flavor: &series.flavor, resource: &series.resource, quota: series.quota, mean, peak }
    }
}
