//! What only a real kubelet can show. `make test-node` runs these, and each prints what it saw.

mod deployment;
mod jobs;
mod prepare;
mod spark;
mod spark_submit;
mod static_pod;

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use serde_json::json;
use sluice_e2e::RealNode;
use sluice_e2e::harness::*;

fn on_node(
    scenario: Scenario,
    body: impl AsyncFnOnce(&Cluster, &RealNode) -> Result<()>,
) -> Result<()> {
    let node = RealNode::entered()?.context("run these tests with `make test-node`")?;
    // Ends the line on which the runner has put the test's name.
    println!();
    scenario.run(async |cluster| body(cluster, &node).await)
}

/// A Job of one pod that asks for a tenth of a CPU, and runs `script`.
fn shell_job(name: &str, queue: &str, script: &str) -> Manifest<Job> {
    let main = json!({"name": "main", "image": RealNode::BUSYBOX, "command": ["sh", "-c", script]});
    let spec = json!({"containers": [main], "terminationGracePeriodSeconds": 1});
    job(name, queue).pod_spec(spec).cpu("100m")
}

/// What the main container of a pod, or of a Job's pod, has printed.
async fn log(cluster: &Cluster, of: &str) -> Result<String> {
    cluster.kubectl().run(&["logs", of]).await
}
