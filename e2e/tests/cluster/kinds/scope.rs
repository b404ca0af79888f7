//! What runs, of every kind, while the operator is down.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{plain_deployment, plain_job, plain_pod, plain_stateful_set};

use super::*;

/// One object of each kind, called `NAME-KIND`, with a pod of 1 CPU.
fn one_of_each(namespace: &str, name: &str, queue: Option<&str>) -> [Value; 4] {
    let mut manifests: [Value; 4] = [
        plain_job(&format!("{name}-job")).cpu("1").into(),
        plain_pod(&format!("{name}-pod")).cpu("1").into(),
        plain_stateful_set(&format!("{name}-set")).cpu("1").into(),
        plain_deployment(&format!("{name}-web")).cpu("1").into(),
    ];
    for manifest in &mut manifests {
        manifest["metadata"]["namespace"] = namespace.into();
        if let Some(queue) = queue {
            manifest["metadata"]["labels"] = json!({keys::QUEUE_NAME: queue});
        }
    }
    manifests
}

async fn create_all(cluster: &Cluster, manifests: [Value; 4]) -> Result<Vec<Object>> {
    try_join_all(manifests.map(|manifest| cluster.create(manifest))).await
}

#[test]
fn without_the_operator_unqueued_work_of_every_kind_runs_and_queued_work_cannot_start() -> Result<()>
{
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let (namespace, recording) = (cluster.namespace(), cluster.record().await?);
        create_all(cluster, one_of_each(namespace, "queued", Some("team"))).await?;
        cluster.pods("queued").wait_for([Running; 4]).await?;
        let waiting = cluster.create(plain_pod("waiting").queue("team").cpu("1")).await?;
        cluster.kill_operator().await;

        for manifest in one_of_each(namespace, "new", Some("team")) {
            assert_refused(cluster.create(manifest).await, "failed calling webhook");
        }
        let lifted = waiting.patch(json!({"spec": {"schedulingGates": null}})).await;
        assert_refused(lifted, "failed calling webhook");
        kubectl(cluster, "scale sts/queued-set deploy/queued-web --replicas=2").await?;

        let plain = create_all(cluster, one_of_each(namespace, "plain", None)).await?;
        plain[2].patch(json!({"spec": {"replicas": 3}})).await?;
        cluster.pods("plain").wait_for([Running; 6]).await?;
        assert_eq!(recording.created("queued").await?.len(), 4);

        cluster.start_operator().await?;
        plain[2].patch(json!({"spec": {"replicas": 4}})).await?;
        cluster.pods("plain").wait_for([Running; 7]).await?;
        cluster.pods("queued").wait_for([Running, Running, Running, Running, Gated, Gated]).await?;
        queue.wait_for_field("/status/pendingWorkloads", 3).await?;
        recording.ensure_always_covered().await
    })
}
