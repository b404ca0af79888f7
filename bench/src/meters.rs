//! What the kernel and the API server have counted.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};

/// User and system time, in clock ticks.
pub(crate) fn cpu_ticks(pid: i32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("a process has no name")?;
    after_name.split(' ').skip(11).take(2).map(|ticks| Ok(ticks.parse::<f64>()?)).sum()
}

pub(crate) fn peak_mebibytes(pid: i32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the kernel reports no peak memory")?.trim().parse::<f64>()? / 1024.0)
}

/// Requests to change something, by verb and resource: `PATCH workloads/status`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Writes(BTreeMap<String, f64>);

impl Writes {
    /// Leaves out dry runs, and the Lease that the API server keeps for itself.
    pub(crate) fn parse(metrics: &str) -> Result<Self> {
        let mut writes = Self::default();
        for series in metrics.lines().filter_map(|it| it.strip_prefix("apiserver_request_total{")) {
            let (labels, count) = series.rsplit_once("} ").context("a series has no value")?;
            let labels: BTreeMap<_, _> =
                labels.split(',').filter_map(|label| label.split_once('=')).collect();
            let label = |name| labels.get(name).map_or("", |value| value.trim_matches('"'));
            let is_write = ["POST", "PUT", "PATCH", "APPLY", "DELETE"].contains(&label("verb"));
            if is_write && label("dry_run").is_empty() && label("resource") != "leases" {
                let key =
                    format!("{} {}/{}", label("verb"), label("resource"), label("subresource"));
                *writes.0.entry(key.trim_end_matches('/').to_owned()).or_default() +=
                    count.parse::<f64>()?;
            }
        }
        Ok(writes)
    }

    /// How many more writes there are than in `earlier`, of the verbs and resources that are `chosen`.
    pub(crate) fn since(&self, earlier: &Self, chosen: impl Fn(&str) -> bool) -> f64 {
        let total = |writes: &Self| -> f64 {
            writes.0.iter().filter(|(key, _)| chosen(key)).map(|(_, count)| count).sum()
        };
        total(self) - total(earlier)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refused_writes_count_and_reads_and_dry_runs_do_not() {
        let series = |code, dry_run, verb, count| {
            format!(
                "apiserver_request_total{{code=\"{code}\",dry_run=\"{dry_run}\",resource=\"jobs\",\
                 subresource=\"status\",verb=\"{verb}\"}} {count}\n"
            )
        };
        let metrics = [
            series(200, "", "PATCH", "1e+03"),
            series(409, "", "PATCH", "2"),
            series(200, "All", "PATCH", "4"),
            series(200, "", "GET", "8"),
        ];
        let expected = [("PATCH jobs/status".to_owned(), 1002.0)];
        assert_eq!(Writes::parse(&metrics.concat()).unwrap(), Writes(expected.into()));
    }
}
