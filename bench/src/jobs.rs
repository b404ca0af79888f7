//! Jobs pass one at a time through a queue with room for one.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use sluice_e2e::harness::{cluster_queue, job};

use crate::api::{JOBS, ObjectView, Watch};
use crate::bare::Bare;
use crate::report::{Figure, figure, median};
use crate::testbed::Testbed;

pub(crate) async fn run(testbed: &mut Testbed, bare: &Bare, count: usize) -> Result<Vec<Figure>> {
    let before = testbed.start_with_queues([cluster_queue("q").cpu("1").into()]).await?;
    let mut watch = testbed.api.watch(JOBS).await?;

    eprintln!("  starting {count} Jobs in an empty queue");
    let start = median(&starts(testbed, &mut watch, count).await?);
    let between = testbed.wait_for_rest().await?;
    eprintln!("  handing over {count} times");
    let handover = median(&handovers(testbed, &mut watch, count).await?);
    let after = testbed.wait_for_rest().await?;

    // The driver only creates Jobs, and Kubernetes writes only their status.
    let is_operators = |write: &str| write.contains("workloads") || write == "PATCH jobs";
    let unhindered = between.since(&before, is_operators) / count as f64;
    let waiting = (after.since(&between, is_operators) - unhindered) / count as f64;
    Ok(vec![
        figure("Start, ms", start * 1e3),
        figure("Start over a bare write", start / bare.seconds_alone).at_most(5.0),
        figure("Handover, ms", handover * 1e3),
        figure("Handover over a bare write", handover / bare.seconds_alone).at_most(6.0),
        figure("Writes for a Job that starts at once", unhindered).at_most(6.0),
        figure("Writes for a Job that waits", waiting).at_most(6.0),
    ])
}

async fn submit(testbed: &Testbed, name: &str) -> Result<()> {
    testbed.api.create(JOBS, job(name, "q").cpu("1").run_for("500ms")).await.map(drop)
}

fn has_succeeded(job: &ObjectView) -> bool {
    job.is("SuccessCriteriaMet") || job.is("Complete")
}

/// The next change to a Job with this name prefix. Skips late changes to earlier Jobs.
async fn next_of(watch: &mut Watch, prefix: &str) -> Result<ObjectView> {
    loop {
        let job = watch.next().await?;
        if job.metadata.name.starts_with(prefix) {
            return Ok(job);
        }
    }
}

/// The seconds from sending each Job to seeing it unsuspended.
async fn starts(testbed: &Testbed, watch: &mut Watch, count: usize) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for name in (0..count).map(|n| format!("alone-{n}")) {
        let sent = Instant::now();
        submit(testbed, &name).await?;
        ensure!(next_of(watch, &name).await?.spec.suspend, "{name} was not queued");
        while next_of(watch, &name).await?.spec.suspend {}
        times.push(sent.elapsed().as_secs_f64());
        while !next_of(watch, &name).await?.is("Complete") {}
        testbed.wait_for_rest().await?;
    }
    Ok(times)
}

/// The seconds from seeing each Job succeed to seeing the next unsuspended.
async fn handovers(testbed: &Testbed, watch: &mut Watch, count: usize) -> Result<Vec<f64>> {
    for n in 0..=count {
        submit(testbed, &format!("in-line-{n}")).await?;
    }
    let (mut started, mut succeeded) = (HashSet::new(), HashSet::new());
    let (mut times, mut freed) = (Vec::new(), None::<Instant>);
    while succeeded.len() <= count {
        let job = next_of(watch, "in-line-").await?;
        let name = &job.metadata.name;
        if !job.spec.suspend && started.insert(name.clone()) {
            ensure!(started.len() == succeeded.len() + 1, "{name} started beside another Job");
            times.extend(freed.map(|it| it.elapsed().as_secs_f64()));
        }
        if has_succeeded(&job) && succeeded.insert(name.clone()) {
            freed = Some(Instant::now());
        }
    }
    Ok(times)
}
