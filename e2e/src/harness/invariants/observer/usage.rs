//! The observer's own sum of CPU-seconds, to hold the UsageRecords against.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use crate::harness::invariants::amount::{Amount, UNIT};
use crate::harness::invariants::snapshot::{items, text};

const TOLERANCE: f64 = 0.02;
/// In CPU-seconds, for one round of faults. A replica that is paused or cut off counts what it last saw. The errors of
/// the rounds are independent, so their sum grows with the root of their number, and only a long run evens them out.
const LEAST_TOLERANCE: f64 = 100.0;

/// For each ClusterQueue, each time at which the CPU that it holds changed, and to what.
#[derive(Default)]
pub(super) struct UsageLog(BTreeMap<String, Vec<(Timestamp, Amount)>>);

impl UsageLog {
    pub(super) fn note(&mut self, now: Timestamp, held: &BTreeMap<&str, Amount>) {
        held.keys().for_each(|queue| _ = self.0.entry((*queue).to_owned()).or_default());
        for (queue, steps) in &mut self.0 {
            steps.push((now, held.get(queue.as_str()).copied().unwrap_or(0)));
        }
    }

    /// The recorded and the observed CPU-seconds, each queue's up to the end of its records.
    pub(super) fn totals(&self, records: &[Value]) -> Result<[f64; 2]> {
        let (mut recorded, mut observed) = (0.0, 0.0);
        for (queue, steps) in &self.0 {
            let specs =
                records.iter().map(|it| &it["spec"]).filter(|it| it["clusterQueue"] == **queue);
            let until =
                specs.clone().filter_map(|it| text(&it["until"]).parse::<Timestamp>().ok()).max();
            let until = until.with_context(|| format!("{queue} has no record"))?;
            let rows = specs.flat_map(|it| items(&it["users"]));
            recorded += rows.filter_map(|it| it["seconds"]["cpu"].as_f64()).sum::<f64>();
            let ends = steps.iter().skip(1).map(|(time, _)| *time).chain([until]);
            for ((from, amount), to) in steps.iter().zip(ends) {
                let seconds = from.duration_until(to.min(until)).as_secs_f64().max(0.0);
                observed += seconds * *amount as f64 / UNIT as f64;
            }
        }
        Ok([recorded, observed])
    }
}

pub(super) fn check([recorded, observed]: [f64; 2], rounds: usize) -> Result<()> {
    let least = LEAST_TOLERANCE * (rounds.max(1) as f64).sqrt();
    println!("{recorded:.0} CPU-seconds are recorded, and {observed:.0} were observed");
    ensure!(
        (recorded - observed).abs() < (TOLERANCE * observed).max(least),
        "{recorded} CPU-seconds are recorded, and {observed} were observed"
    );
    Ok(())
}
