//! `spec.active`, the limit on execution time, and what becomes of work that is over.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_e2e::harness::{Object, Scenario, job, scenario};

use super::support::*;

const MAX_SECONDS: &str = "kueue.x-k8s.io/max-exec-time-seconds";

#[test]
fn finished_deactivated_and_overdue_work_holds_neither_quota_nor_its_queue() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let whole = |name| job(name, "team").cpu("4");
        let finished = cluster.create(whole("finished").run_for("0s")).await?;
        let finished = finished.workload().await?;
        finished.wait_for_condition("Finished", "True").await?;
        finished.wait_for_field("/metadata/finalizers", Value::Null).await?;
        assert_eq!(finished.field("/status/admission/clusterQueue").await?, "team");

        let paused = run(cluster, whole("paused")).await?;
        set_active(&paused, false).await?;
        wait_until_evicted(&paused, "Deactivated").await?;
        let paused = paused.workload().await?;
        wait_for_reason(&paused, "Requeued", "False", "Deactivated").await?;

        let overdue = cluster.create(whole("overdue").label(MAX_SECONDS, "2")).await?;
        wait_until_evicted(&overdue, "DeactivatedDueToMaximumExecutionTimeExceeded").await?;
        let overdue = overdue.workload().await?;
        overdue.wait_for_event("MaximumExecutionTimeExceeded").await?;
        assert_eq!(overdue.field("/spec/active").await?, false);
        assert!(!overdue.is("DeactivationTarget").await?);
        let ran = overdue.field("/status/accumulatedPastExecutionTimeSeconds").await?;
        assert!(ran.as_u64() >= Some(2), "{ran}");
        for stopped in [&paused, &overdue] {
            stopped.wait_for_condition("PodsReady", "False").await?;
        }

        cluster.uninstall_operator().await?;
        let earlier = cluster.operator_writes()?.len();
        let next = cluster.create(whole("next").spec(json!({"suspend": true}))).await?;
        cluster.start_operator().await?;
        next.wait_for_running_pods(1).await?;
        queue.wait_for_reserved("4").await?;

        next.delete().await?;
        queue.delete().await?;
        queue.wait_until_gone().await?;
        let over = [finished.name(), paused.name(), overdue.name()];
        let mut writes = cluster.operator_writes()?.split_off(earlier);
        writes.retain(|write| over.contains(&write.name.as_str()));
        assert!(writes.is_empty(), "{writes:#?}");
        Ok(())
    })
}

#[test]
fn retention_deletes_finished_workloads_and_the_jobs_that_sluice_deactivated() -> Result<()> {
    let config =
        "objectRetentionPolicies: {workloads: {afterFinished: 3s, afterDeactivatedByKueue: 2s}}";
    Scenario::default().config(config).run(async |cluster| {
        cluster.create_queue("team", "3").await?;
        let (paused, done) = tokio::try_join!(
            run(cluster, job("paused", "team").cpu("1")),
            run(cluster, job("done", "team").cpu("1")),
        )?;
        set_active(&paused, false).await?;
        wait_until_evicted(&paused, "Deactivated").await?;

        let workload = done.workload().await?;
        let start = Timestamp::now().as_second();
        done.succeed().await?;
        let overdue = job("overdue", "team").cpu("1").label(MAX_SECONDS, "1");
        let overdue = cluster.create(overdue).await?;
        // One is kept for 3 seconds. The other runs for 1 and is kept for 2.
        let not_early = async |object: &Object| {
            object.wait_until_gone().await?;
            let kept = Timestamp::now().as_second() - start;
            assert!(kept >= 3, "{object} went after {kept}s");
            anyhow::Ok(())
        };
        tokio::try_join!(not_early(&workload), not_early(&overdue))?;

        assert!(done.is("Complete").await?);
        assert!(done.workloads().await?.is_empty());
        assert_eq!(paused.workloads().await?.len(), 1);
        Ok(())
    })
}
