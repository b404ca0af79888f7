//! The baseline: admissions from a client that decides nothing, with no operator and no webhooks.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::harness::workload;

use crate::api::{Api, WORKLOADS, condition, for_each};
use crate::report::{Figure, figure, median};

pub(crate) struct Bare {
    pub(crate) writes_a_second: f64,
    /// The median, for a write that is sent alone.
    pub(crate) seconds_alone: f64,
}

impl Bare {
    /// Its own figures, and then those that were measured against it.
    pub(crate) fn with(&self, figures: Vec<Figure>) -> Vec<Figure> {
        let own = [
            figure("Bare writes a second", self.writes_a_second),
            figure("A bare write alone, ms", self.seconds_alone * 1e3),
        ];
        own.into_iter().chain(figures).collect()
    }
}

/// Leaves no Workload behind.
pub(crate) async fn measure(api: &Api, count: usize) -> Result<Bare> {
    eprintln!("  timing {count} bare writes");
    let create =
        async |n| api.create(WORKLOADS, workload(&format!("bare-{n}"), "q").cpu("1")).await;
    let stored = for_each(0..count + count / 10, create).await?;
    let (together, alone) = stored.split_at(count);

    // These writes also warm the API server up.
    let mut times = Vec::new();
    for workload in alone {
        let start = Instant::now();
        api.patch_status(workload, admitted()).await?;
        times.push(start.elapsed().as_secs_f64());
    }
    let start = Instant::now();
    for_each(together, async |workload| api.patch_status(workload, admitted()).await).await?;
    let writes_a_second = count as f64 / start.elapsed().as_secs_f64();

    for_each(&stored, async |workload| api.delete(WORKLOADS, &workload.name).await).await?;
    Ok(Bare { writes_a_second, seconds_alone: median(&times) })
}

fn admitted() -> Value {
    let assignment = json!({
        "name": "main",
        "count": 1,
        "flavors": {"cpu": "default"},
        "resourceUsage": {"cpu": "1"},
    });
    json!({
        "admission": {"clusterQueue": "q", "podSetAssignments": [assignment]},
        "conditions": [
            condition("QuotaReserved", true, "QuotaReserved", "Quota reserved in ClusterQueue q"),
            condition("Admitted", true, "Admitted", "The workload is admitted"),
        ],
    })
}
