//! A policy engine, whose webhook is called after Sluice's first ones, chooses the queue.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys::{QUEUE_NAME, SUBMITTER};
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

#[test]
fn work_that_a_later_webhook_labels_is_queued_stamped_and_prepared() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        let queue = cluster.create_queue("q", "0").await?;
        let prepare = json!({"initContainers": [{"name": "fetch", "image": "x"}]});
        let policy = json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "QueuePolicy", "metadata": {"name": "q"}, "spec": {"prepare": prepare}});
        cluster.create(policy).await?.wait_for_condition("Active", "True").await?;
        let kinds = ["jobs", "pods", "deployments", "statefulsets"];
        let label = |review: &Review| {
            review.mutate(|object| object["metadata"]["labels"][QUEUE_NAME] = json!("q"))
        };
        let _engine = cluster.webhook(Hook::mutating("zzz-policy", &kinds), label).await?;

        let alice = cluster.user("alice").await?;
        let manifests: [Value; 4] = [
            plain_job("x-job").cpu("1").into(),
            plain_pod("x-pod").cpu("1").into(),
            plain_deployment("x-web").cpu("1").into(),
            plain_stateful_set("x-db").cpu("1").into(),
        ];
        for manifest in manifests {
            alice.create(manifest).await?;
        }
        queue.wait_for_field("/status/pendingWorkloads", 4).await?;
        cluster.pods("x-").wait_for([Gated; 3]).await?;

        queue.patch(cluster_queue("q").cpu("4").into()).await?;
        for pod in cluster.pods("x-").wait_for([Running; 4]).await? {
            assert_eq!(pod.field("/spec/initContainers/0/name").await?, "fetch", "{pod}");
        }
        let workloads = cluster.kubectl().run(&["get", "workloads", "-o=json"]).await?;
        let workloads: Value = serde_json::from_str(&workloads)?;
        for index in 0..4 {
            let stamp = &workloads["items"][index]["metadata"]["annotations"][SUBMITTER];
            assert!(stamp.to_string().contains("alice"), "{workloads}");
        }
        Ok(())
    })
}
