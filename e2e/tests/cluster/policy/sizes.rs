//! Jobs that are charged for fewer pods than they asked for.

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{Object, cluster_queue, job, scenario};

use super::support::*;

#[test]
fn a_job_shrinks_to_fit_and_has_its_size_back_after_a_stop() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "1").await?;
        let job = job("flexible", "team")
            .cpu("1")
            .pods(5)
            .spec(json!({"completionMode": "Indexed"}))
            .annotation("kueue.x-k8s.io/job-min-parallelism", "2")
            .annotation("kueue.x-k8s.io/job-completions-equal-parallelism", "true");
        let job = cluster.create(job).await?;
        job.wait_until_waiting("insufficient").await?;
        let workload = job.workload().await?;

        queue.patch(cluster_queue("team").cpu("3").into()).await?;
        job.wait_for_running_pods(3).await?;
        assert_size(&job, 3).await?;
        assert_eq!(assigned(&job, "count").await?, 3);
        assert_eq!(assigned(&job, "resourceUsage/cpu").await?, "3");
        assert_eq!(workload.field("/spec/podSets/0/count").await?, 5);

        queue.patch(cluster_queue("team").cpu("4").into()).await?;
        set_active(&job, false).await?;
        wait_until_evicted(&job, "Deactivated").await?;
        assert_size(&job, 5).await?;

        set_active(&job, true).await?;
        job.wait_for_running_pods(4).await?;
        assert_size(&job, 4).await?;
        workload.wait_for_condition("PodsReady", "True").await.map(drop)
    })
}

async fn assert_size(job: &Object, size: i32) -> Result<()> {
    let spec = job.field("/spec").await?;
    assert_eq!(spec["parallelism"], size);
    assert_eq!(spec["completions"], size);
    Ok(())
}
