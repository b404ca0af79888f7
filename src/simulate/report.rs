//! What a simulation found, for people and for programs.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Serialize, Serializer};
use sluice_crds::Quantity;

use super::objects::Skipped;
use super::simulation::{Outcome, Run, Series};
use crate::terminal::{Table, format_duration, plain};

/// A table of jobs that would be longer is cut short.
const MAX_ROWS: usize = 40;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    duration: Seconds,
    workloads: Vec<WorkloadRow<'a>>,
    queues: Vec<QueueRow<'a>>,
    skipped: Vec<SkippedRow>,
}

#[derive(Clone, Copy)]
struct Seconds(Duration);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadRow<'a> {
    name: &'a str,
    namespace: &'a str,
    kind: &'a str,
    queue: &'a str,
    cluster_queue: Option<&'a str>,
    submitted: Seconds,
    admitted: Option<Seconds>,
    finished: Option<Seconds>,
    preemptions: u32,
    reason: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct QueueRow<'a> {
    name: &'a str,
    workloads: usize,
    started: usize,
    preemptions: u32,
    mean_wait: Option<Seconds>,
    max_wait: Option<Seconds>,
    resources: Vec<Use<'a>>,
}

/// In the resource's own unit, such as cores or bytes.
#[derive(Serialize)]
struct Use<'a> {
    flavor: &'a str,
    resource: &'a str,
    quota: f64,
    mean: f64,
    peak: f64,
}

#[derive(Serialize)]
struct SkippedRow {
    kind: String,
    count: usize,
    reason: &'static str,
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
    pub(super) fn new(outcome: &'a Outcome, skipped: Skipped) -> Self {
        let mut by_queue = HashMap::<_, Vec<_>>::new();
        for run in &outcome.runs {
            by_queue.entry(run.cluster_queue.as_ref()).or_default().push(run);
        }
        let queues = outcome.queues.iter().map(|(name, queue)| {
            let runs = by_queue.remove(&Some(name)).unwrap_or_default();
            let waits: Vec<_> =
                runs.iter().filter_map(|run| Some(run.admitted? - run.job.arrival)).collect();
            QueueRow {
                name,
                workloads: runs.len(),
                started: waits.len(),
                preemptions: runs.iter().map(|run| run.preemptions).sum(),
                mean_wait: waits
                    .iter()
                    .sum::<Duration>()
                    .checked_div(waits.len() as u32)
                    .map(Seconds),
                max_wait: waits.into_iter().max().map(Seconds),
                resources: queue
                    .series
                    .iter()
                    .map(|it| Use::new(it, outcome.end.as_secs_f64()))
                    .collect(),
            }
        });
        Self {
            duration: Seconds(outcome.end),
            workloads: outcome.runs.iter().map(WorkloadRow::new).collect(),
            queues: queues.collect(),
            skipped: skipped
                .0
                .into_iter()
                .map(|((kind, reason), count)| SkippedRow { kind, count, reason })
                .collect(),
        }
    }

    pub(super) fn text(&self) -> String {
        let count =
            |test: fn(&&WorkloadRow<'_>) -> bool| self.workloads.iter().filter(test).count();
        let mut summary = format!(
            "{} jobs in {}: {} finished, {} never started\n",
            self.workloads.len(),
            time(Some(self.duration)),
            count(|it| it.finished.is_some()),
            count(|it| it.admitted.is_none()),
        );
        for SkippedRow { kind, count, reason } in &self.skipped {
            summary += &format!("Skipped {count} {}: {reason}\n", plain(kind));
        }
        let timeline = jobs_table(
            &["QUEUE", "SUBMITTED", "ADMITTED", "FINISHED", "PREEMPTIONS"],
            self.workloads.iter(),
            |it| {
                vec![
                    it.queue.to_owned(),
                    time(Some(it.submitted)),
                    time(it.admitted),
                    time(it.finished),
                    it.preemptions.to_string(),
                ]
            },
        );
        let stuck = jobs_table(
            &["NEVER", "WHY"],
            self.workloads.iter().filter(|it| it.reason.is_some()),
            |it| {
                let never = if it.admitted.is_some() { "finishes" } else { "starts" };
                vec![never.to_owned(), it.reason.unwrap_or_default().to_owned()]
            },
        );
        [timeline, self.queues_table(), stuck, Some(summary)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn queues_table(&self) -> Option<String> {
        let mut table = Table::new(&[
            "CLUSTERQUEUE",
            "JOBS",
            "STARTED",
            "MEAN WAIT",
            "MAX WAIT",
            "PREEMPTIONS",
            "FLAVOR",
            "RESOURCE",
            "QUOTA",
            "PEAK",
            "MEAN USE",
        ]);
        for queue in &self.queues {
            let mut own = [
                queue.name.to_owned(),
                queue.workloads.to_string(),
                queue.started.to_string(),
                time(queue.mean_wait),
                time(queue.max_wait),
                queue.preemptions.to_string(),
            ];
            let lines = queue.resources.iter().map(Use::cells);
            for cells in lines.chain(queue.resources.is_empty().then(Default::default)) {
                table.styled_row(std::mem::take(&mut own).iter().chain(&cells).map(|it| plain(it)));
            }
        }
        (!self.queues.is_empty()).then(|| table.text())
    }
}

impl<'a> WorkloadRow<'a> {
    fn new(run: &'a Run) -> Self {
        Self {
            name: &run.job.key.name,
            namespace: &run.job.key.namespace,
            kind: &run.job.kind,
            queue: &run.job.queue,
            cluster_queue: run.cluster_queue.as_deref(),
            submitted: Seconds(run.job.arrival),
            admitted: run.admitted.map(Seconds),
            finished: run.finished.map(Seconds),
            preemptions: run.preemptions,
            reason: run.reason.as_deref(),
        }
    }
}

impl<'a> Use<'a> {
    fn new(series: &'a Series, end: f64) -> Self {
        let ends = series.steps.iter().skip(1).map(|step| step.0).chain([end]);
        let area: f64 =
            series.steps.iter().zip(ends).map(|((from, used), to)| used * (to - from)).sum();
        let peak = series.steps.iter().map(|step| step.1).fold(0.0, f64::max);
        let mean = if end > 0.0 { area / end } else { peak };
        Self { flavor: &series.flavor, resource: &series.resource, quota: series.quota, mean, peak }
    }

    fn cells(&self) -> [String; 5] {
        let quantity = |units: f64| {
            let amount = (units * Quantity::from_units(1).amount_of(self.resource) as f64).round();
            Quantity::from_amount(self.resource, amount as i128).to_string()
        };
        let share = if self.quota > 0.0 {
            format!("{:.0}%", self.mean / self.quota * 100.0)
        } else {
            "-".into()
        };
        [
            self.flavor.to_owned(),
            self.resource.to_owned(),
            quantity(self.quota),
            quantity(self.peak),
            share,
        ]
    }
}

fn jobs_table<'a>(
    headings: &[&str],
    rows: impl Iterator<Item = &'a WorkloadRow<'a>>,
    cells: impl Fn(&WorkloadRow<'_>) -> Vec<String>,
) -> Option<String> {
    let rows: Vec<_> = rows.collect();
    let mut table = Table::new(&[&["JOB"], headings].concat());
    for row in rows.iter().take(MAX_ROWS) {
        let name = format!("{} {}/{}", row.kind, row.namespace, row.name);
        table.styled_row([name].iter().chain(&cells(row)).map(|it| plain(it)));
    }
    let more = match rows.len().saturating_sub(MAX_ROWS) {
        0 => String::new(),
        more => format!("and {more} more, which -o json shows\n"),
    };
    (!rows.is_empty()).then(|| table.text() + &more)
}

fn time(seconds: Option<Seconds>) -> String {
    seconds.map_or("-".into(), |it| format_duration(it.0.as_secs_f64()))
}
