//! A backup is restored: pods first, and nothing with its `ownerReferences` or its status.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys::SUSPENDING_PARENT;
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

async fn back_up(cluster: &Cluster, kinds: &str) -> Result<Vec<Value>> {
    let list: Value =
        serde_json::from_str(&cluster.kubectl().run(&["get", kinds, "-o=json"]).await?)?;
    let copy = |object: &Value| {
        let mut copy = json!({"metadata": {}});
        for field in ["apiVersion", "kind", "spec"] {
            copy[field] = object[field].clone();
        }
        for field in ["name", "labels", "annotations"] {
            copy["metadata"][field] = object["metadata"][field].clone();
        }
        copy
    };
    Ok(list["items"].as_array().into_iter().flatten().map(copy).collect())
}

#[test]
fn restored_pods_wait_for_quota_and_are_adopted() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        cluster.create(flavor("default").node_label("pool", "reserved")).await?;
        let queue = cluster.create_queue("q", "4").await?;
        cluster.create(deployment("x-web", "q").cpu("1")).await?;
        cluster.create(stateful_set("x-db", "q").cpu("1")).await?;
        cluster.create(job("x-job", "q").cpu("1")).await?;
        cluster.create(pod("x-pod", "q").cpu("1")).await?;
        let pods = cluster.pods("x-");
        pods.wait_for([Running; 4]).await?;
        let copies = back_up(cluster, "pods").await?;
        let owners = back_up(cluster, "replicasets,deployments,statefulsets").await?;
        let everything = "deployments,statefulsets,jobs,pods";
        cluster.kubectl().run(&["delete", everything, "--all"]).await?;
        pods.wait_for([]).await?;
        queue.wait_for_reserved("0").await?;

        queue.patch(cluster_queue("q").cpu("0").into()).await?;
        for copy in copies {
            cluster.create(copy).await?;
        }
        queue.wait_for_field("/status/pendingWorkloads", 3).await?;
        let [of_set, ..] = pods.wait_for([Gated; 4]).await?;
        assert!(of_set.wait_for_event("PodNotCovered").await?.contains("to adopt it"));
        let restored = pods.uids().await?;
        queue.patch(cluster_queue("q").cpu("4").into()).await?;
        pods.wait_for([Running, Running, Running, Gated]).await?;

        for owner in owners {
            let owner = cluster.create(owner).await?;
            owner.wait_for_field("/status/readyReplicas", 1).await?;
        }
        queue.wait_for_reserved("4").await?;
        cluster.wait_for_rest().await?;
        assert_eq!(pods.uids().await?, restored);

        // A pod that ran on another flavor than its set now gets makes way for a new one.
        queue.patch(cluster_queue("q").cpu("5").into()).await?;
        let moved = pod("moved-0", "q").cpu("1").label("app", "moved");
        let moved = moved.annotation(SUSPENDING_PARENT, "statefulset");
        cluster.create(moved.spec(json!({"nodeSelector": {"pool": "on-demand"}}))).await?;
        cluster.create(stateful_set("moved", "q").cpu("1")).await?;
        let [successor] = cluster.pods("moved-").wait_for([Running]).await?;
        assert_eq!(successor.field("/spec/nodeSelector/pool").await?, "reserved");
        Ok(())
    })
}
