//! Priorities that change after a Job is submitted.

use anyhow::Result;
use serde_json::json;
use sluice_crds::WorkloadPriorityClass;
use sluice_e2e::harness::{Object, scenario};

use super::support::*;

#[test]
fn a_raised_label_or_class_preempts_even_if_raised_while_the_operator_was_down() -> Result<()> {
    scenario(async |cluster| {
        create_priority_classes(cluster).await?;
        let queue = cluster.create_queue("team", "1").await?;
        let preempts = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        queue.patch(json!({"spec": preempts})).await?;
        let first = run(cluster, ranked_job("first", "team", "1", "medium")).await?;
        let second = cluster.create(ranked_job("second", "team", "1", "low")).await?;
        second.wait_until_waiting("1 more needed").await?;
        let relabel = async |job: &Object, class| {
            job.patch(json!({"metadata": {"labels": {PRIORITY_CLASS: class}}})).await?;
            job.workload().await?.wait_for_field("/spec/priorityClassRef/name", class).await
        };
        let revalue = async |class, value| {
            let class = cluster.object::<WorkloadPriorityClass>(class).await?;
            class.patch(json!({"value": value})).await
        };

        relabel(&second, "high").await?;
        displaces(&second, 10, &first).await?;

        revalue("medium", 20).await?;
        displaces(&first, 20, &second).await?;

        cluster.kill_operator().await;
        revalue("high", 30).await?;
        cluster.start_operator().await?;
        displaces(&second, 30, &first).await?;

        // Lowering the one that runs has the same effect.
        relabel(&second, "low").await?;
        displaces(&first, 20, &second).await
    })
}

async fn displaces(winner: &Object, priority: i32, loser: &Object) -> Result<()> {
    winner.workload().await?.wait_for_field("/spec/priority", priority).await?;
    wait_until_preempted(loser, "InClusterQueue").await?;
    winner.wait_for_running_pods(1).await.map(drop)
}
