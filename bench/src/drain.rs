//! Held queues in which everything fits are released at once. Then the operator is restarted.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::harness::{cluster_queue, workload};

use crate::api::{CLUSTER_QUEUES, WORKLOADS, for_each};
use crate::bare::Bare;
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure};
use crate::rig::Rig;

const QUEUES: usize = 10;

pub(crate) async fn run(
    rig: &mut Rig,
    bare: &Bare,
    count: usize,
    most_mebibytes: f64,
) -> Result<Vec<Figure>> {
    let each = count / QUEUES;
    let held = |n| cluster_queue(&queue(n)).cohort("all").cpu(&each.to_string());
    let queues = (0..QUEUES).map(|n| held(n).spec(json!({"stopPolicy": "Hold"})).into());
    let (writes, cpu_time) = (rig.open(queues).await?, rig.cpu_time()?);

    eprintln!("  submitting {count} Workloads");
    let manifest = |n| workload(&format!("w-{n}"), &queue(n % QUEUES)).cpu("1");
    for_each(0..count, async |n| rig.api.create(WORKLOADS, manifest(n)).await).await?;
    rig.rest().await?;

    eprintln!("  releasing the queues");
    let rate = count as f64 / release(rig, count).await?;
    let cpu_share = rig.cpu_share_since(&cpu_time)?;
    let drained = rig.rest().await?;
    ensure_full(rig, each).await?;
    let memory = peak_mebibytes(rig.operator.pid()?)?;

    eprintln!("  restarting the operator");
    rig.operator.terminate().await?;
    rig.operator.start().await?;
    let rewrites = rig.rest().await?.since(&drained, is_to_queueing);
    ensure!(rewrites == 0.0, "a restart made {rewrites} writes to Workloads and queues");
    let memory_after_restart = peak_mebibytes(rig.operator.pid()?)?;

    let status_writes = drained.since(&writes, |it| it.ends_with("workloads/status"));
    let events = drained.since(&writes, |it| it == "POST events");
    Ok(vec![
        figure("Admissions a second", rate),
        figure("Admissions over bare writes", rate / bare.writes_a_second).at_least(0.8),
        figure("Status writes for each Workload", status_writes / count as f64),
        figure("Events for each Workload", events / count as f64),
        figure("CPU time over the API server's", cpu_share).at_most(0.07),
        figure("Peak memory, MiB", memory).at_most(most_mebibytes),
        figure("Peak memory after a restart, MiB", memory_after_restart).at_most(most_mebibytes),
    ])
}

fn queue(n: usize) -> String {
    format!("q-{n}")
}

fn is_to_queueing(write: &str) -> bool {
    write.contains("workloads") || write.contains("queues")
}

/// Returns the seconds until all `count` are admitted.
async fn release(rig: &Rig, count: usize) -> Result<f64> {
    let mut watch = rig.api.watch(WORKLOADS).await?;
    let (start, patch) = (Instant::now(), json!({"spec": {"stopPolicy": "None"}}));
    for_each(0..QUEUES, async |n| rig.api.patch(CLUSTER_QUEUES, &queue(n), &patch).await).await?;
    let mut admitted = HashSet::new();
    while admitted.len() < count {
        let workload = watch.next().await?;
        if workload.is("Admitted") {
            admitted.insert(workload.metadata.name);
        }
    }
    Ok(start.elapsed().as_secs_f64())
}

async fn ensure_full(rig: &Rig, each: usize) -> Result<()> {
    for name in (0..QUEUES).map(queue) {
        let stored = rig.api.get(&format!("{CLUSTER_QUEUES}/{name}")).await?;
        let status = &serde_json::from_str::<Value>(&stored)?["status"];
        let is_full = status["admittedWorkloads"] == each && status["pendingWorkloads"] == 0;
        ensure!(is_full, "{name} should run {each} Workloads, and reports {status}");
    }
    Ok(())
}
