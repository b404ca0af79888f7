//! Executors whose driver leads no queued application: it is queued as something else, or not at all.

use anyhow::{Result, ensure};
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{deployment, job, pod};

use super::submit::{Application, create_queue, driver, queue_of};
use super::{GATES, assert_contains, spark};

#[test]
fn the_executors_of_a_queued_client_wait_in_its_queue_for_its_submitter() -> Result<()> {
    let config = "integrations: {frameworks: [batch/job, deployment]}";
    spark().config(config).run(async |cluster| {
        let queue = create_queue(cluster, "3").await?;
        let alice = cluster.user("alice").await?;
        let role = "spark-role";
        alice.create(pod("client-pod", "a").cpu("1").pod_label(role, "driver")).await?;
        alice.create(job("client-job", "a").cpu("1").pod_label(role, "driver")).await?;
        alice.create(deployment("client-web", "a").cpu("1").pod_label(role, "driver")).await?;

        let mut executors = Vec::new();
        for client in cluster.pods("client-").wait_for([Running; 3]).await? {
            let client = Application::of(client).await?;
            let executor = client.started(cluster).await?.create(client.executor(1, "1")).await?;
            executor.wait_until_waiting("1 more needed").await?;
            let annotations = executor.workload().await?.field("/metadata/annotations").await?;
            assert_contains(&annotations[keys::SUBMITTER], "alice");
            executors.push(executor);
        }
        queue.patch(queue_of("6").into()).await?;
        cluster.pods("client-").wait_for([Running; 6]).await?;
        executors[0].delete().await?;
        queue.wait_for_reserved("5").await
    })
}

#[test]
fn an_outage_stops_executors_only_while_their_namespace_has_a_queued_driver() -> Result<()> {
    spark().run(async |cluster| {
        create_queue(cluster, "3").await?;
        let alice = cluster.user("alice").await?;
        let free = Application::begin(&alice, driver("free")).await?;
        let queued = Application::submit(&alice, "queued", "").await?;
        let inside = queued.started(cluster).await?;
        let executor = inside.create(queued.executor(1, "1")).await?;
        assert_eq!(executor.field("/metadata/labels").await?[keys::QUEUE_NAME], "a");

        queued.driver.succeed().await?;
        eventually("the webhook to leave the namespace", async || {
            let names =
                ["get", "mutatingwebhookconfigurations", "-o=jsonpath={..webhooks[*].name}"];
            let names = cluster.kubectl().run(&names).await?;
            ensure!(!names.contains("spark-executor"), "there are {names}");
            Ok(())
        })
        .await?;
        cluster.kill_operator().await;
        let create = async || alice.create(free.executor(1, "1")).await;
        let executor = eventually("the API server to learn of that", create).await?;
        assert_eq!(executor.field(GATES).await?, json!(null));
        Ok(())
    })
}
