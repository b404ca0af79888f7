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
use crate::testbed::Testbed;

const QUEUES: usize = 10;

pub(crate) async fn run(
    testbed: &mut Testbed,
    bare: &Bare,
    count: usize,
    most_mebibytes: f64,
) -> Result<Vec<Figure>> {
    let each = count / QUEUES;
    let held = |n| cluster_queue(&queue(n)).cohort("all").cpu(&each.to_string());
    let queues = (0..QUEUES).map(|n| held(n).spec(json!({"stopPolicy": "Hold"})).into());
    let (writes, cpu_time) = (testbed.start_with_queues(queues).await?, testbed.cpu_time()?);

    eprintln!("  submitting {count} Workloads");
    let manifest = |n| workload(&format!("w-{n}"), &queue(n % QUEUES)).cpu("1");
    for_each(0..count, async |n| testbed.api.create(WORKLOADS, manifest(n)).await).await?;
    testbed.wait_for_rest().await?;

    eprintln!("  releasing the queues");
    let rate = count as f64 / release(testbed, count).await?;
    let cpu_share = testbed.cpu_share_since(&cpu_time)?;
    let drained = testbed.wait_for_rest().await?;
    ensure_full(testbed, each).await?;
    let memory = peak_mebibytes(testbed.operator.pid()?)?;

    eprintln!("  {rate:.0} admissions a second, {cpu_share:.3} of the CPU time, {memory:.0} MiB");
    eprintln!("  restarting the operator");
    testbed.operator.terminate().await?;
    testbed.operator.start().await?;
    let rewrites = testbed.wait_for_rest().await?.since(&drained, is_to_queueing);
    ensure!(rewrites == 0.0, "a restart made {rewrites} writes to Workloads and queues");
    let memory_after_restart = peak_mebibytes(testbed.operator.pid()?)?;

    let status_writes = drained.since(&writes, |it| it.ends_with("workloads/status"));
    let events = drained.since(&writes, |it| it == "POST events");
    let mut figures = vec![
        figure("Admissions a second", rate),
        figure("Admissions over bare writes", rate / bare.writes_a_second).at_least(0.8),
        figure("Status writes for each Workload", status_writes / count as f64),
        figure("Events for each Workload", events / count as f64),
        figure("CPU time over the API server's", cpu_share).at_most(0.07),
        figure("Peak memory, MiB", memory).at_most(most_mebibytes),
        figure("Peak memory after a restart, MiB", memory_after_restart).at_most(most_mebibytes),
    ];
    figures.extend(testbed.longest_turn(&["sluice.log"])?);
    Ok(figures)
}

fn queue(n: usize) -> String {
    format!("q-{n}")
}

fn is_to_queueing(write: &str) -> bool {
    write.contains("workloads") || write.contains("queues")
}

/// Returns the seconds until all `count` are admitted.
async fn release(testbed: &Testbed, count: usize) -> Result<f64> {
    let mut watch = testbed.api.watch(WORKLOADS).await?;
    let (start, patch) = (Instant::now(), json!({"spec": {"stopPolicy": "None"}}));
    for_each(0..QUEUES, async |n| testbed.api.patch(CLUSTER_QUEUES, &queue(n), &patch).await)
        .await?;
    let mut admitted = HashSet::new();
    while admitted.len() < count {
        let workload = watch.next().await?;
        if workload.is("Admitted") {
            admitted.insert(workload.metadata.name);
        }
    }
    Ok(start.elapsed().as_secs_f64())
}

async fn ensure_full(testbed: &Testbed, each: usize) -> Result<()> {
    for name in (0..QUEUES).map(queue) {
        let stored = testbed.api.get(&format!("{CLUSTER_QUEUES}/{name}")).await?;
        let status = &serde_json::from_str::<Value>(&stored)?["status"];
        let is_full = status["admittedWorkloads"] == each && status["pendingWorkloads"] == 0;
        ensure!(is_full, "{name} should run {each} Workloads, and reports {status}");
    }
    Ok(())
}
