//! What becomes of pods whose owner has gone, and of the Workloads that they are charged to.

use anyhow::{Result, ensure};
use futures::FutureExt;
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{Cluster, flavor, job, stateful_set};

use super::{create_queue, every_kind_and, side_by_side};

const UID: &str = "/metadata/uid";

#[test]
fn an_orphans_workload_outlasts_retention_and_a_set_keeps_its_own_at_zero() -> Result<()> {
    let retention = "objectRetentionPolicies: {workloads: {afterFinished: 0s}}";
    every_kind_and(retention).run(async |cluster| {
        cluster.create(flavor("default")).await?;
        side_by_side([
            a_script_that_orphans_each_job_runs_one_at_a_time(cluster).boxed_local(),
            a_set_that_adopts_orphans_takes_over_their_charge(cluster).boxed_local(),
            a_set_at_zero_keeps_its_workload_on_hold(cluster).boxed_local(),
            the_gated_pods_of_a_set_that_began_at_zero_name_its_queue(cluster).boxed_local(),
        ])
        .await
        .map(drop)
    })
}

/// It ends with an orphan running, for the invariants to look at.
async fn a_script_that_orphans_each_job_runs_one_at_a_time(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "script", "1").await?;
    let submit = || cluster.create(job("script", "script").cpu("1"));
    let first = submit().await?;
    let orphan = first.wait_for_running_pods(1).await?.remove(0);
    let workload = first.workload().await?;
    first.orphan().await?;
    first.wait_until_gone().await?;

    let second = submit().await?;
    cluster.wait_for_rest().await?;
    ensure!(workload.exists().await?, "{workload} is deleted while its pod lives");
    let finished = workload.wait_for_condition("Finished", "True").await?;
    ensure!(finished.reason == "OwnerNotFound", "{finished:?}");
    second.wait_until_waiting("1 more needed").await?;

    orphan.succeed().await?;
    second.wait_for_running_pods(1).await?;
    workload.wait_until_gone().await?;
    second.orphan().await?;
    second.wait_until_gone().await?;
    cluster.wait_for_rest().await?;
    queue.wait_for_reserved("1").await
}

async fn a_set_that_adopts_orphans_takes_over_their_charge(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "adopted", "2").await?;
    let submit = || cluster.create(stateful_set("adopted", "adopted").cpu("1").pods(2));
    let first = submit().await?;
    let pods = cluster.pods("adopted");
    pods.wait_for([Running; 2]).await?;
    let (orphans, workload) = (pods.uids().await?, first.workload().await?);
    let uid = workload.field(UID).await?;
    first.orphan().await?;
    first.wait_until_gone().await?;

    // The orphans fill the queue, so the heir is admitted only if they are not charged twice.
    let heir = submit().await?;
    heir.workload().await?.wait_for_condition("Admitted", "True").await?;
    cluster.wait_for_rest().await?;
    ensure!(pods.uids().await? == orphans, "the adopted pods are restarted");
    queue.wait_for_reserved("2").await?;
    let is_left = workload.exists().await? && workload.field(UID).await? == uid;
    ensure!(!is_left || !workload.is("Finished").await?, "retention still spares {workload}");

    heir.patch(json!({"spec": {"replicas": 1}})).await?;
    queue.wait_for_reserved("1").await?;
    heir.delete().await?;
    queue.wait_for_reserved("0").await
}

async fn a_set_at_zero_keeps_its_workload_on_hold(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "idle", "3").await?;
    let set = cluster.create(stateful_set("idle", "idle").cpu("1").pods(2)).await?;
    let pods = cluster.pods("idle");
    pods.wait_for([Running; 2]).await?;
    let workload = set.workload().await?;
    let uid = workload.field(UID).await?;

    set.patch(json!({"spec": {"replicas": 0}})).await?;
    queue.wait_for_reserved("0").await?;
    ensure!(workload.exists().await?, "a set at zero loses {workload}");
    let reserved = workload.wait_for_condition("QuotaReserved", "False").await?;
    ensure!(reserved.reason == "OnHold", "{reserved:?}");
    queue.wait_for_field("/status/pendingWorkloads", 0).await?;

    set.patch(json!({"spec": {"replicas": 3}})).await?;
    pods.wait_for([Running; 3]).await?;
    queue.wait_for_reserved("3").await?;
    ensure!(set.workload().await?.field(UID).await? == uid, "{workload} is replaced");
    Ok(())
}

async fn the_gated_pods_of_a_set_that_began_at_zero_name_its_queue(
    cluster: &Cluster,
) -> Result<()> {
    create_queue(cluster, "late", "0").await?;
    let set = cluster.create(stateful_set("late", "late").cpu("1").pods(0)).await?;
    set.patch(json!({"spec": {"replicas": 1}})).await?;
    let [pod] = cluster.pods("late").wait_for([Gated]).await?;
    let label = format!("/metadata/labels/{}", keys::QUEUE_NAME.replace('/', "~1"));
    pod.wait_for_field(&label, "late").await
}
