//! A Job's way through a queue.

use anyhow::Result;
use sluice_e2e::harness::{job, scenario};

#[test]
fn a_job_waits_for_quota_and_then_runs() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let first = cluster
            .create(job("first", "team").cpu("1").pods(3))
            .await?;
        first.wait_for_running_pods(3).await?;

        let second = cluster.create(job("second", "team").cpu("3")).await?;
        let waiting = second.workload().await?;
        let shortfall = "insufficient unused quota for cpu in flavor default, 2 more needed";
        waiting
            .wait_for_message("QuotaReserved", "False", shortfall)
            .await?;
        second.wait_for_field("/spec/suspend", true).await?;
        queue.wait_for_field("/status/pendingWorkloads", 1).await?;

        let finished = first.workload().await?;
        first.succeed().await?;
        assert_eq!(
            finished
                .wait_for_condition("Finished", "True")
                .await?
                .reason,
            "Succeeded"
        );
        second.wait_for_running_pods(1).await?;
        assert_eq!(
            second.wait_for_event("Started").await?,
            "Admitted by clusterQueue team"
        );
        Ok(())
    })
}
