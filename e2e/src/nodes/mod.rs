//! Simulated nodes. They run no containers, and only report what a kubelet would.

mod kubelet;
mod lifecycle;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;
use tokio::task::JoinSet;

/// On a pod or one of its controllers: the Go duration, from the pod's start, after which it ends.
/// Without it the pod runs for ever.
pub const RUN_FOR: &str = "sluice.dev/run-for";
/// On a pod: it fails instead of succeeding.
pub const FAIL: &str = "sluice.dev/fail";
/// On a pod: it is not Ready for as long as it has this annotation.
pub const UNREADY: &str = "sluice.dev/unready";
/// On a pod: its status is left to the test, until it is deleted.
pub const HANDS_OFF: &str = "sluice.dev/hands-off";
/// On a pod: the Go duration that it takes to stop once deleted, unless deleted by force.
pub const STOP_AFTER: &str = "sluice.dev/stop-after";

/// Each has one node, named as in `reserved-1`.
pub(crate) const POOLS: [&str; 3] = ["reserved", "on-demand", "spot"];

/// Dropping this ends the simulation.
pub(crate) struct Nodes {
    _tasks: JoinSet<()>,
}

impl Nodes {
    pub(crate) async fn start(client: Client) -> Result<Self> {
        for pool in POOLS {
            Api::all(client.clone()).create(&PostParams::default(), &node(pool)?).await?;
        }
        let mut tasks = JoinSet::new();
        tasks.spawn(kubelet::run(client));
        Ok(Self { _tasks: tasks })
    }
}

fn node(pool: &str) -> Result<Node> {
    let name = format!("{pool}-1");
    let capacity = json!({
        "cpu": "1000",
        "memory": "4Ti",
        "ephemeral-storage": "16Ti",
        "nvidia.com/gpu": "64",
        "pods": "2000",
    });
    let spot = json!([{"key": "spot", "value": "true", "effect": "NoSchedule"}]);
    Ok(serde_json::from_value(json!({
        "metadata": {
            "name": name,
            "labels": {"pool": pool, "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"},
        },
        "spec": {"taints": (pool == "spot").then_some(spot)},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }))?)
}
