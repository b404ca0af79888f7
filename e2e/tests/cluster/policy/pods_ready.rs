//! `waitForPodsReady`.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_e2e::harness::{Object, Scenario, job, scenario};
use sluice_e2e::nodes::UNREADY;

use super::support::*;

#[test]
fn pods_that_never_get_ready_back_off_longer_each_time_up_to_a_limit() -> Result<()> {
    let config = "
waitForPodsReady:
  timeout: 2s
  requeuingStrategy: {backoffLimitCount: 2, backoffBaseSeconds: 600, backoffMaxSeconds: 1000}";
    Scenario::default().config(config).run(async |cluster| {
        let queue = cluster.create_queue("team", "1").await?;
        let job = job("stuck", "team").cpu("1").pod_annotation(UNREADY, "true");
        let job = cluster.create(job).await?;
        let workload = job.workload().await?;

        for (count, seconds) in [(1, 600), (2, 1000)] {
            workload.wait_for_field("/status/requeueState/count", count).await?;
            let evicted = wait_until_evicted(&job, "PodsReadyTimeout").await?;
            wait_for_reason(&workload, "Requeued", "False", "PodsReadyTimeout").await?;
            queue.wait_for_reserved("0").await?;
            let due = workload.field("/status/requeueState/requeueAt").await?;
            let due: Timestamp = due.as_str().unwrap().parse()?;
            let backoff = due.as_second() - evicted.last_transition_time.0.as_second();
            assert!((seconds..=seconds + 1).contains(&backoff), "{backoff}");

            // Brings the end of the backoff forward, rather than wait for it.
            let soon = Timestamp::from_second(Timestamp::now().as_second() + 1)?.to_string();
            workload.patch_status(json!({"status": {"requeueState": {"requeueAt": soon}}})).await?;
        }

        wait_until_evicted(&job, "DeactivatedDueToRequeuingLimitExceeded").await?;
        assert_eq!(workload.field("/spec/active").await?, false);
        assert_eq!(workload.field("/status/requeueState").await?, Value::Null);
        assert_eq!(
            workload.field("/status/schedulingStats/evictions").await?,
            json!([
                {"reason": "PodsReadyTimeout", "underlyingCause": "WaitForStart", "count": 2},
                {"reason": "Deactivated", "underlyingCause": "RequeuingLimitExceeded", "count": 1},
            ])
        );

        set_active(&job, true).await?;
        workload.wait_for_field("/status/requeueState/count", 1).await?;
        wait_until_evicted(&job, "PodsReadyTimeout").await.map(drop)
    })
}

#[test]
fn an_unready_job_blocks_every_queue_until_it_is_ready_or_times_out() -> Result<()> {
    let config = "
waitForPodsReady:
  timeout: 30m
  recoveryTimeout: 2s
  blockAdmission: true
  requeuingStrategy: {backoffBaseSeconds: 600}";
    Scenario::default().config(config).run(async |cluster| {
        cluster.create_queue("a", "1").await?;
        cluster.create_queue("b", "2").await?;
        let shaky =
            run(cluster, job("shaky", "a").cpu("1").pod_annotation(UNREADY, "true")).await?;
        let workload = shaky.workload().await?;
        wait_for_reason(&workload, "PodsReady", "False", "WaitForStart").await?;
        let second = cluster.create(job("second", "b").cpu("1")).await?;
        wait_for_reason(&second.workload().await?, "QuotaReserved", "False", "Waiting").await?;

        set_ready(&shaky, true).await?;
        wait_for_reason(&workload, "PodsReady", "True", "Started").await?;
        second.wait_for_running_pods(1).await?;

        set_ready(&shaky, false).await?;
        wait_until_evicted(&shaky, "PodsReadyTimeout").await?;
        let cause = "/status/schedulingStats/evictions/0/underlyingCause";
        assert_eq!(workload.field(cause).await?, "WaitForRecovery");
        run(cluster, job("third", "b").cpu("1")).await.map(drop)
    })
}

#[test]
fn a_job_that_recovers_in_time_keeps_running() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let job = run(cluster, job("shaky", "team").cpu("1")).await?;
        let workload = job.workload().await?;
        wait_for_reason(&workload, "PodsReady", "True", "Started").await?;
        set_ready(&job, false).await?;
        wait_for_reason(&workload, "PodsReady", "False", "WaitForRecovery").await?;
        set_ready(&job, true).await?;
        wait_for_reason(&workload, "PodsReady", "True", "Recovered").await?;
        assert_eq!(evictions(&job).await?, 0);
        Ok(())
    })
}

async fn set_ready(job: &Object, is_ready: bool) -> Result<()> {
    let annotations = json!({UNREADY: (!is_ready).then_some("true")});
    let pods = job.wait_for_running_pods(1).await?;
    pods[0].patch(json!({"metadata": {"annotations": annotations}})).await
}
