//! How fast the dashboard serves its pages, and what open pages cost admission.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_e2e::Dashboard;
use sluice_e2e::harness::{cluster_queue, workload};

use crate::api::{CLUSTER_QUEUES, NAMESPACE, WORKLOADS, for_each};
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure};
use crate::testbed::Testbed;

const QUEUES: usize = 10;
const OPEN_PAGES: usize = 20;
/// As in `dashboard.js`.
const REFRESH: Duration = Duration::from_secs(3);
const TRIES: usize = 5;

/// Every queue is full and has a line. One after the other is given room for all, with and without the dashboard in turn.
pub(crate) async fn run(testbed: &mut Testbed, binary: &Path, count: usize) -> Result<Vec<Figure>> {
    testbed.start_with_queues((0..QUEUES).map(|n| queue(n, 1))).await?;
    eprintln!("  submitting {count} Workloads");
    let limit = json!({"maximumExecutionTimeSeconds": 3600});
    let manifest =
        |n| workload(&format!("w-{n}"), &format!("q-{}", n % QUEUES)).cpu("1").spec(limit.clone());
    for_each(0..count, async |n| testbed.api.create(WORKLOADS, manifest(n)).await).await?;
    testbed.wait_for_rest().await?;
    let before = admit(testbed, 0..2, count).await?;

    eprintln!("  opening the pages");
    let (kubectl, log) =
        (testbed.sandbox.kubectl(NAMESPACE)?, testbed.sandbox.state().join("dashboard.log"));
    let dashboard = Dashboard::start(binary, kubectl.kubeconfig(), &[], &log).await?;
    testbed.wait_for_rest().await?;
    let last = format!("/workloads/{NAMESPACE}/w-{}", count - 1);
    let pages = [
        ("overview", "/"),
        ("queue", "/queues/q-9"),
        ("list", "/workloads"),
        ("search", "/workloads?q=w-1"),
        ("Workload", &last),
        ("nodes", "/nodes"),
        ("usage", "/usage"),
    ];
    let mut figures = Vec::new();
    for (name, path) in pages {
        let mut slowest = Duration::ZERO;
        for _ in 0..TRIES {
            slowest = slowest.max(load(&dashboard, path).await?);
        }
        figures.push(
            figure(format!("The {name} page, ms"), slowest.as_secs_f64() * 1e3).at_most(300.0),
        );
    }
    // A dashboard does not share cores with the control plane. What it asks of the API server still counts.
    dashboard.yield_cpu()?;
    let watch = async |path| -> Result<()> {
        loop {
            load(&dashboard, path).await?;
            tokio::time::sleep(REFRESH).await;
        }
    };
    let watched = tokio::select! {
        rate = admit(testbed, 2..6, count) => rate?,
        Err(error) = try_join_all(pages.iter().cycle().take(OPEN_PAGES).map(|it| watch(it.1))) => return Err(error),
    };
    figures.push(figure("The dashboard's peak memory, MiB", peak_mebibytes(dashboard.pid())?));
    drop(dashboard);
    let alone = (before + admit(testbed, 6..8, count).await?) / 2.0;
    figures.push(
        figure("Admissions with 20 open pages over those with no dashboard", watched / alone)
            .at_least(0.9),
    );
    Ok(figures)
}

fn queue(number: usize, cpu: usize) -> Value {
    cluster_queue(&format!("q-{number}")).cpu(&cpu.to_string()).into()
}

async fn load(dashboard: &Dashboard, path: &str) -> Result<Duration> {
    let (start, token) = (Instant::now(), format!("Bearer {}", dashboard.secret()));
    let (status, page) = dashboard.request("GET", path, &[("authorization", &token)]).await?;
    ensure!(status == 200, "{path} gives {status}: {page}");
    Ok(start.elapsed())
}

/// Returns the admissions a second.
async fn admit(testbed: &Testbed, queues: std::ops::Range<usize>, count: usize) -> Result<f64> {
    let (each, mut watch) = (count / QUEUES, testbed.api.watch(WORKLOADS).await?);
    let (start, waiting, mut admitted) =
        (Instant::now(), queues.len() * (each - 1), HashSet::new());
    for_each(queues, async |n| {
        testbed.api.patch(CLUSTER_QUEUES, &format!("q-{n}"), &queue(n, each)).await
    })
    .await?;
    while admitted.len() < waiting {
        let workload = watch.next().await?;
        if workload.is("Admitted") {
            admitted.insert(workload.metadata.name);
        }
    }
    let rate = waiting as f64 / start.elapsed().as_secs_f64();
    testbed.wait_for_rest().await.map(|_| rate)
}
