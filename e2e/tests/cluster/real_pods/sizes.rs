//! A pod that differs from its estimate is charged what it requests.

use anyhow::{Context, Result, ensure};

use serde_json::Value;
use sluice_e2e::harness::*;

use super::work::{Kind, Order};
use super::{create_queue, every_kind, set_quota, side_by_side};

#[test]
fn an_injected_sidecar_is_charged_and_work_that_it_does_not_fit_waits_at_its_real_size()
-> Result<()> {
    every_kind().run(async |cluster| {
        cluster.create(flavor("default")).await?;
        let _injector = cluster.sidecar_injector("100m").await?;
        let recording = cluster.record().await?;
        let fitting = Kind::ALL.map(|kind| the_difference_fits(cluster, &recording, kind));
        let tight = job("tight-job", "tight-job").cpu("1").pods(2).into();
        tokio::try_join!(side_by_side(fitting), nothing_can_run(cluster, tight, 2, "2200m"))
            .map(drop)
    })
}

async fn the_difference_fits(cluster: &Cluster, recording: &Recording, kind: Kind) -> Result<()> {
    let name = &format!("roomy-{kind:?}").to_lowercase();
    let queue = create_queue(cluster, name, "3").await?;
    let work = Order { kind, name, grace: None }.run(cluster).await?;
    let (real, missing) = if kind.has_one_pod() { ("2100m", "100m") } else { ("2200m", "200m") };
    queue.wait_for_reserved(real).await?;
    let next = cluster.create(workload(&format!("after-{name}"), name).cpu("1")).await?;
    next.wait_until_waiting(&format!("{missing} more needed")).await?;

    cluster.wait_for_rest().await?;
    let created = recording.created(name).await?;
    ensure!(created.len() == work.pods.len(), "pods are restarted: {created:?}");
    side_by_side(work.owners.iter().map(Object::delete)).await?;
    next.wait_for_condition("Admitted", "True").await?;
    queue.wait_for_reserved("1").await
}

/// The work's estimate is all of a queue of 2 CPUs.
async fn nothing_can_run(
    cluster: &Cluster,
    manifest: Value,
    pods: usize,
    real_size: &str,
) -> Result<()> {
    let name = manifest["metadata"]["name"].as_str().context("it has no name")?;
    let queue = create_queue(cluster, name, "2").await?;
    let owner = cluster.create(manifest.clone()).await?;
    owner.wait_for_event("SuccessfulCreate").await?;
    let next = cluster.create(workload(&format!("after-{name}"), name).cpu("2")).await?;
    next.wait_for_condition("Admitted", "True").await?;
    owner.wait_for_running_pods(0).await?;

    next.delete().await?;
    queue.wait_for_reserved("0").await?;
    queue.wait_for_field("/status/pendingWorkloads", 1).await?;
    set_quota(&queue, real_size).await?;
    owner.wait_for_running_pods(pods).await?;
    queue.wait_for_reserved(real_size).await
}
