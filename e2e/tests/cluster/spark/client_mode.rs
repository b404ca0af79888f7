//! Executors whose driver leads no queued application.

use anyhow::{Result, ensure};
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::eventually;

use super::submit::{Application, create_queue, driver};
use super::{GATES, spark};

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
