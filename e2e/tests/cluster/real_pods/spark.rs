//! Spark executors that are not what their driver's properties promised.

use anyhow::{Result, ensure};
use futures::FutureExt;
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::PodState::Running;
use sluice_e2e::harness::{Answer, Cluster, Hook, Review, flavor};

use super::{create_queue, every_kind, side_by_side};
use crate::spark::submit::{Application, driver};

const PHASE: &str = "/status/phase";

#[test]
fn executors_run_with_an_injected_sidecar_and_with_resource_profiles() -> Result<()> {
    every_kind().run(async |cluster| {
        cluster.create(flavor("default")).await?;
        let inject = |review: &Review| match review.name.starts_with("meshed") {
            true => review.add_sidecar(&json!({"cpu": "100m"})),
            false => Answer::Allow,
        };
        let _injector =
            cluster.webhook(Hook::mutating("sidecar-injector", &["pods"]), inject).await?;
        side_by_side([
            two_applications_whose_estimates_fill_the_queue_both_end(cluster).boxed_local(),
            neither_has_room_for_one_executor_and_both_end(cluster).boxed_local(),
            executors_run_although_none_is_the_largest(cluster).boxed_local(),
        ])
        .await
        .map(drop)
    })
}

/// Its executors have 1 CPU each, by its properties.
async fn submit(cluster: &Cluster, name: &str, queue: &str, executors: u32) -> Result<Application> {
    let application = Application::of(cluster.create(driver(name).queue(queue)).await?).await?;
    cluster.create(application.configuration(&format!("executor.instances={executors}"))).await?;
    application.driver.workload().await?;
    Ok(application)
}

async fn two_applications_whose_estimates_fill_the_queue_both_end(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "meshed", "6200m").await?;
    let both =
        side_by_side(["meshed-a", "meshed-b"].map(|it| submit(cluster, it, "meshed", 2))).await?;
    cluster.wait_for_rest().await?;
    side_by_side(both.iter().map(async |application| {
        let driver = &application.driver;
        driver.wait_for_field(PHASE, "Running").await?;
        let executors = [1, 2].map(|id| cluster.create(application.executor(id, "1")));
        let executors = side_by_side(executors).await?;
        eventually(&format!("an executor of {driver} to run"), async || {
            let phases = side_by_side(executors.iter().map(|it| it.field(PHASE))).await?;
            ensure!(phases.contains(&json!("Running")), "they are {phases:?}");
            Ok(())
        })
        .await?;
        driver.succeed().await?;
        driver.wait_for_field(PHASE, "Succeeded").await
    }))
    .await?;
    queue.wait_for_reserved("0").await
}

async fn neither_has_room_for_one_executor_and_both_end(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "tight", "4200m").await?;
    let names = ["meshed-tight-a", "meshed-tight-b"];
    let both = side_by_side(names.map(|it| submit(cluster, it, "tight", 1))).await?;
    side_by_side(both.iter().map(|it| it.driver.wait_for_field(PHASE, "Running"))).await?;
    side_by_side(both.iter().map(async |application| {
        let executor = cluster.create(application.executor(1, "1")).await?;
        executor.wait_for_field(PHASE, "Running").await?;
        application.driver.succeed().await?;
        application.driver.wait_for_field(PHASE, "Succeeded").await
    }))
    .await?;
    queue.wait_for_reserved("0").await
}

async fn executors_run_although_none_is_the_largest(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "profiles", "10").await?;
    let application = submit(cluster, "profiles", "profiles", 2).await?;
    application.driver.wait_for_field(PHASE, "Running").await?;
    for (id, cpu, memory) in [(1, "2", "1408Mi"), (2, "1", "4Gi")] {
        let mut executor = Value::from(application.executor(id, cpu));
        executor["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": cpu, "memory": memory}});
        cluster.create(executor).await?;
    }
    cluster.pods("profiles").wait_for([Running; 3]).await?;
    queue.wait_for_reserved_at_least(&[("cpu", "4"), ("memory", "6912Mi")]).await
}
