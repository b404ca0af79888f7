//! How long the jobs of one queue waited, all together and by size.

use std::time::Duration;

use serde::Serialize;

use super::Seconds;
use crate::simulation::Run;

/// A job that runs for less counts as running this long, or the shortest jobs would decide the mean.
const LEAST_RUN: Duration = Duration::from_secs(10);
/// Each with the part of the queue's quota that its jobs need more than.
const SIZES: [(&str, f64); 3] = [("wide", 0.5), ("medium", 0.125), ("narrow", -1.0)];

/// The times are over the jobs that started.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waits {
    pub started: usize,
    pub never_started: usize,
    pub mean_wait: Option<Seconds>,
    pub median_wait: Option<Seconds>,
    pub p90_wait: Option<Seconds>,
    pub p99_wait: Option<Seconds>,
    pub max_wait: Option<Seconds>,
    /// The mean, over the jobs that finished, of the time from arrival to end over the time of the run.
    pub slowdown: Option<f64>,
    /// How far the expected starts were from the real ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median_estimate_error: Option<Seconds>,
}

#[derive(Serialize)]
pub struct SizeRow {
    pub size: &'static str,
    #[serde(flatten)]
    pub waits: Waits,
}

impl Waits {
    pub(super) fn of(runs: &[&Run]) -> Self {
        let waits = sorted(runs.iter().filter_map(|run| Some(run.admitted? - run.job.arrival)));
        let errors =
            sorted(runs.iter().filter_map(|run| Some(run.admitted?.abs_diff(run.expected_start?))));
        let slowdowns = Vec::from_iter(runs.iter().filter_map(|run| {
            let length = run.finished?.saturating_sub(run.last_start?).max(LEAST_RUN);
            Some(run.finished?.saturating_sub(run.job.arrival).div_duration_f64(length).max(1.0))
        }));
        Self {
            started: waits.len(),
            never_started: runs.len() - waits.len(),
            mean_wait: waits.iter().sum::<Duration>().checked_div(waits.len() as u32).map(Seconds),
            median_wait: percentile(&waits, 50),
            p90_wait: percentile(&waits, 90),
            p99_wait: percentile(&waits, 99),
            max_wait: percentile(&waits, 100),
            slowdown: (!slowdowns.is_empty())
                .then(|| slowdowns.iter().sum::<f64>() / slowdowns.len() as f64),
            median_estimate_error: percentile(&errors, 50),
        }
    }
}

/// From narrow to wide, for the sizes that any job has.
pub(super) fn by_size(runs: &[&Run]) -> Vec<SizeRow> {
    let size_of = |run: &Run| Some(SIZES.iter().find(|(_, least)| run.size > Some(*least))?.0);
    let rows = SIZES.iter().rev().map(|&(size, _)| {
        let runs = Vec::from_iter(runs.iter().copied().filter(|run| size_of(run) == Some(size)));
        SizeRow { size, waits: Waits::of(&runs) }
    });
    rows.filter(|row| row.waits.started > 0).collect()
}

fn sorted(times: impl Iterator<Item = Duration>) -> Vec<Duration> {
    let mut times = Vec::from_iter(times);
    times.sort_unstable();
    times
}

/// The least value that at least so many percent of the values do not exceed.
fn percentile(sorted: &[Duration], percent: usize) -> Option<Seconds> {
    sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?).copied().map(Seconds)
}
