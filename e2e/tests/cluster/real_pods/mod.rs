//! The charge follows the real pods: until they are gone, and at their real size.

mod lifetime;
mod orphans;
mod sizes;
mod work;

use anyhow::{Result, ensure};
use futures::future::join_all;
use serde_json::json;
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::{Cluster, Object, Scenario, cluster_queue, local_queue};

fn every_kind() -> Scenario {
    every_kind_and("")
}

fn every_kind_and(config: &str) -> Scenario {
    Scenario::default().config(&format!("{}{config}", OperatorConfig::EVERY_KIND)).flag("--spark")
}

/// A ClusterQueue and a LocalQueue in which only CPU is scarce. The flavor `default` must exist.
async fn create_queue(cluster: &Cluster, name: &str, cpu: &str) -> Result<Object> {
    let queue = cluster_queue(name).cpu(cpu).quota("default", "memory", "1Ti");
    let queue = cluster.create(queue).await?;
    cluster.create(local_queue(name, name)).await?;
    Ok(queue)
}

async fn set_quota(queue: &Object, cpu: &str) -> Result<()> {
    let mut groups = queue.field("/spec/resourceGroups").await?;
    groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = cpu.into();
    queue.patch(json!({"spec": {"resourceGroups": groups}})).await
}

/// Runs cases that have nothing in common side by side, and reports every one that fails.
async fn side_by_side<T>(
    cases: impl IntoIterator<Item = impl Future<Output = Result<T>>>,
) -> Result<Vec<T>> {
    let (mut passed, mut failures) = (Vec::new(), Vec::new());
    for outcome in join_all(cases).await {
        match outcome {
            Ok(value) => passed.push(value),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    ensure!(failures.is_empty(), "{} cases failed:\n{}", failures.len(), failures.join("\n"));
    Ok(passed)
}
