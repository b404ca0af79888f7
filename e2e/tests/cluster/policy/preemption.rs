//! Who makes way for whom, and what both are told.

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{cluster_queue, cohort, flavor, local_queue, scenario};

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
        assert_eq!(sweep.wait_for_event("Stopped").await?, message);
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

#[test]
fn a_queue_reclaims_for_its_subtree_and_borrows_by_preempting_up_to_a_threshold() -> Result<()> {
    scenario(async |cluster| {
        create_priority_classes(cluster).await?;
        cluster.create(priority_class("top", 100)).await?;
        cluster.create(flavor("default")).await?;
        cluster.create(cohort("root").cpu("2")).await?;
        cluster.create(cohort("org").parent("root").cpu("2")).await?;
        let inside = cluster_queue("inside").cohort("org").cpu("2");
        let policy = json!({"preemption": {
            "reclaimWithinCohort": "LowerPriority",
            "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 5},
        }});
        cluster.create(inside.spec(policy)).await?;
        let outside = cluster_queue("outside").cohort("root").cpu("0");
        cluster.create(outside.quota("default", "memory", "1Gi")).await?;
        for name in ["inside", "outside"] {
            cluster.create(local_queue(name, name)).await?;
        }

        // These amounts are spelled otherwise in a Workload's status, which is no edit of it.
        let borrower =
            |class, cpu, memory| ranked_job(class, "outside", cpu, class).request("memory", memory);
        let (low, medium, high) = tokio::try_join!(
            run(cluster, borrower("low", "3", "1M")),
            run(cluster, borrower("medium", "2", "1500k")),
            run(cluster, borrower("high", "1", "128000")),
        )?;

        // More than the queue's own quota, but within that of `org`.
        run(cluster, ranked_job("first", "inside", "3", "top")).await?;
        let message = wait_until_preempted(&low, "InCohortReclamation").await?;
        let paths = "preemptor path: /root/org/inside; preemptee path: /root/outside";
        assert!(message.ends_with(paths), "{message}");
        assert_eq!(evictions(&medium).await?, 0);

        run(cluster, ranked_job("second", "inside", "2", "top")).await?;
        wait_until_preempted(&medium, "InCohortReclaimWhileBorrowing").await?;

        let third = cluster.create(ranked_job("third", "inside", "1", "top")).await?;
        third.wait_until_waiting("1 more needed").await?;
        assert_eq!(evictions(&high).await?, 0);
        Ok(())
    })
}
