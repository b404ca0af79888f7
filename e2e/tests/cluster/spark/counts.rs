//! How many executors an application is charged for.

use anyhow::Result;
use sluice_e2e::harness::PodState::*;

use super::submit::{Application, create_queue, queue_of};
use super::{spark, wait_for_sizes};

#[test]
fn an_application_is_charged_for_the_executors_that_it_will_really_have() -> Result<()> {
    spark().run(async |cluster| {
        let queue = create_queue(cluster, "2").await?;
        let alice = cluster.user("alice").await?;
        let dynamic = "dynamicAllocation.enabled=true";
        let first = Application::submit(&alice, "first", dynamic).await?;
        first.started(cluster).await?;
        let second = Application::submit(&alice, "second", dynamic).await?;
        second.driver.wait_until_waiting("2 more needed").await?;
        second.driver.delete().await?;
        first.driver.succeed().await?;

        let local =
            Application::submit(&alice, "local", "kubernetes.driver.master=local[*]").await?;
        local.started(cluster).await?;
        queue.wait_for_reserved("1").await?;

        // Its code raises the number that it was submitted with.
        queue.patch(queue_of("5").into()).await?;
        let pi = Application::submit(&alice, "pi", "executor.instances=1").await?;
        let inside = pi.started(cluster).await?;
        for id in 1..=4 {
            inside.create(pi.executor(id, "1")).await?;
        }
        cluster.pods("pi-exec").wait_for([Running, Running, Running, Gated]).await?;
        wait_for_sizes(&pi.driver, &[3, 4]).await?;
        local.driver.succeed().await?;
        cluster.pods("pi-exec").wait_for([Running; 4]).await?;
        queue.wait_for_reserved("5").await
    })
}
