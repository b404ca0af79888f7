//! Two racks of nodes, which fail and come back.

use std::cell::Cell;

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{Cluster, has_code, host, racks};
use tokio::time::sleep;

use super::Tally;
use super::random::Random;

/// With all of them healthy, whatever fits the quota also fits one rack, wherever the rest runs. So the observer can
/// go by quota to tell that nothing waits without a reason.
const HOSTS: [&str; 12] = ["a1", "a2", "a3", "a4", "a5", "a6", "b1", "b2", "b3", "b4", "b5", "b6"];
/// Work is packed on the first nodes, so a failure of another would seldom hit any.
const BUSY_HOSTS: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Failure {
    Deleted,
    Unready,
    Tainted,
}

pub(super) async fn create(cluster: &Cluster) -> Result<()> {
    cluster.create(racks()).await?;
    try_join_all(HOSTS.map(|name| restore(cluster, name))).await.map(drop)
}

/// Has one or two nodes fail at a time, and counts the pods that were on them.
pub(super) async fn upset(
    cluster: &Cluster,
    random: &mut Random,
    is_over: &Cell<bool>,
    tally: &Tally,
) -> Result<()> {
    let series = [Failure::Deleted, Failure::Unready, Failure::Tainted];
    for failure in series.into_iter().cycle().take_while(|_| !is_over.get()) {
        sleep(random.millis(1000..=3000)).await;
        let mut names = vec![random.pick(&HOSTS[..BUSY_HOSTS]), random.pick(&HOSTS[..BUSY_HOSTS])];
        names.dedup();
        for name in &names {
            let hit =
                eventually("a node to fail", async || strike(cluster, name, failure).await).await?;
            tally.add(format!("Node{failure:?}"), hit);
        }
        sleep(random.millis(1000..=4000)).await;
        for name in names {
            eventually("a node to come back", async || restore(cluster, name).await).await?;
        }
    }
    Ok(())
}

/// Also does to the node's pods what Kubernetes would do after a while.
async fn strike(cluster: &Cluster, name: &str, failure: Failure) -> Result<usize> {
    let node = cluster.object::<Node>(name).await?;
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    let count = pods.list(&on_node).await?.items.len();
    let taint = |key: &str| json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}});
    let params = match failure {
        Failure::Tainted => {
            return node.patch(taint("example.com/broken")).await.map(|()| count);
        }
        Failure::Unready => {
            node.patch_status(readiness("False")).await?;
            node.patch(taint("node.kubernetes.io/not-ready")).await?;
            DeleteParams::default()
        }
        Failure::Deleted => {
            if node.exists().await? {
                node.delete().await?;
            }
            DeleteParams::default().grace_period(0)
        }
    };
    pods.delete_collection(&params, &on_node).await?;
    Ok(count)
}

async fn restore(cluster: &Cluster, name: &str) -> Result<()> {
    match cluster.create(host(name, &name[..1], json!({"cpu": 4, "memory": "8Gi"}))).await {
        Err(error) if has_code(&error, 409) => {
            let node = cluster.object::<Node>(name).await?;
            node.patch(json!({"spec": {"taints": null}})).await?;
            node.patch_status(readiness("True")).await
        }
        outcome => outcome.map(drop),
    }
}

fn readiness(status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
}
