//! Who makes way for whom, and what both are told.

use anyhow::Result;
use sluice_e2e::harness::scenario;

use super::support::*;

#[test]
fn the_sample_reclaims_lent_quota_and_then_preempts_in_its_own_queue() -> Result<()> {
    let sample = Sample("preemption");
    scenario(async |cluster| {
        sample.apply(cluster, "1-queues.yaml").await?;
        sample.apply(cluster, "2-running.yaml").await?;
        let reindex = running(cluster, "reindex", 1).await?;
        let lint = running(cluster, "lint", 1).await?;
        let sweep = running(cluster, "sweep", 1).await?;
        let soak = running(cluster, "soak", 1).await?;

        sample.apply(cluster, "3-release.yaml").await?;
        let message = wait_until_preempted(&sweep, "InCohortReclamation").await?;
        let release = running(cluster, "release", 1).await?;
        let (preemptor, victim) = (release.workload().await?, sweep.workload().await?);
        let start = format!(
            "Preempted to accommodate a workload (UID: {}, JobUID: {})",
            preemptor.field("/metadata/uid").await?.as_str().unwrap(),
            release.field("/metadata/uid").await?.as_str().unwrap(),
        );
        assert!(message.starts_with(&start), "{message}");
        let paths = "preemptor path: /lab/prod; preemptee path: /lab/dev";
        assert!(message.ends_with(paths), "{message}");
        assert_eq!(victim.wait_for_event("Preempted").await?, message);
        let evicted = victim.wait_for_event("EvictedDueToPreempted").await?;
        assert_eq!(evicted, message);
        let stopped = sweep.wait_for_event("Stopped").await?;
        let by = format!("Preempted by Job {}/release of admin, with ", cluster.namespace());
        assert!(stopped.starts_with(&by) && stopped.ends_with(&message), "{stopped}");
        let event = preemptor.wait_for_event("PreemptedWorkload").await?;
        assert!(event.contains(victim.name()), "{event}");
        wait_for_reason(&victim, "Requeued", "True", "Preempted").await?;
        wait_for_reason(&victim, "QuotaReserved", "False", "Pending").await?;
        wait_for_reason(&victim, "Admitted", "False", "NoReservation").await?;

        sample.apply(cluster, "4-hotfix.yaml").await?;
        wait_until_preempted(&reindex, "InClusterQueue").await?;
        running(cluster, "hotfix", 1).await?;
        for spared in [&lint, &soak, &release] {
            assert_eq!(evictions(spared).await?, 0, "{spared}");
        }

        release.delete().await?;
        reindex.delete().await?;
        sweep.wait_for_running_pods(1).await?;
        for name in ["Evicted", "Preempted"] {
            let over = wait_for_reason(&victim, name, "False", "QuotaReserved").await?;
            assert_eq!(over.message, format!("Previously: {message}"));
        }
        Ok(())
    })
}
