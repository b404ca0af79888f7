//! Preemptions whose victims are slow to stop.
//!
//! A Job counts as stopped as soon as its pods are being deleted, however long they take. So a
//! victim is slowed by failing the writes that would suspend it.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use sluice_e2e::harness::{Fault, Requests, Scenario, cluster_queue, flavor, job, local_queue};

use super::support::*;

const HELD: &str = "held for a preemptor";

#[test]
fn freed_quota_is_held_for_the_preemptor_even_across_a_crash() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        create_priority_classes(cluster).await?;
        cluster.create(flavor("default")).await?;
        let reclaims = json!({"preemption": {"reclaimWithinCohort": "Any"}});
        let lender = cluster_queue("lender").cohort("all").cpu("4");
        cluster.create(lender.spec(reclaims)).await?;
        cluster.create(cluster_queue("borrower").cohort("all").cpu("1")).await?;
        for name in ["lender", "borrower"] {
            cluster.create(local_queue(name, name)).await?;
        }
        let (quick, slow) = tokio::try_join!(
            run(cluster, ranked_job("quick", "borrower", "2", "high")),
            run(cluster, ranked_job("slow", "borrower", "2", "high")),
        )?;

        let suspension = Requests::writes_to(&["jobs"]).named("slow");
        let delay = cluster.inject(Fault::Fail(503), suspension)?;
        let preemptor = cluster.create(ranked_job("preemptor", "lender", "4", "low")).await?;
        wait_until_preempted(&quick, "InCohortReclamation").await?;
        quick.wait_until_waiting(HELD).await?;
        preemptor.wait_until_waiting("Pending the preemption of").await?;

        cluster.restart_operator().await?;
        let newcomer = cluster.create(ranked_job("newcomer", "borrower", "3", "high")).await?;
        newcomer.wait_until_waiting(HELD).await?;
        let stopping = slow.workload().await?;
        assert!(stopping.is("Evicted").await? && stopping.is("Admitted").await?);
        for job in [&quick, &preemptor] {
            assert!(!job.workload().await?.is("QuotaReserved").await?, "{job}");
        }

        drop(delay);
        preemptor.wait_for_running_pods(1).await?;
        for victim in [&quick, &slow] {
            victim.wait_until_waiting("1 more needed").await?;
            assert_eq!(evictions(victim).await?, 1, "{victim}");
        }
        Ok(())
    })
}

#[test]
fn one_of_several_equals_is_evicted_once_however_many_passes_run() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        create_priority_classes(cluster).await?;
        let queue = cluster.create_queue("team", "0").await?;
        let equals = try_join_all(["a", "b", "c", "d"].map(async |name| {
            let job = cluster.create(ranked_job(name, "team", "1", "low")).await?;
            job.workload().await
        }))
        .await?;
        // All four are admitted in one go.
        let preempts = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        queue.patch(cluster_queue("team").cpu("4").spec(preempts).into()).await?;
        for workload in &equals {
            workload.wait_for_condition("PodsReady", "True").await?;
        }

        let delay = cluster.inject(Fault::Fail(503), Requests::writes_to(&["jobs"]))?;
        let earlier = cluster.operator_writes()?.len();
        let preemptor = cluster.create(ranked_job("preemptor", "team", "1", "high")).await?;
        preemptor.wait_until_waiting("Pending the preemption of 1 workload(s)").await?;
        delay.wait_for_hits(1).await?;
        for (pass, quota) in ["4100m", "4200m", "4300m"].into_iter().enumerate() {
            queue.patch(cluster_queue("team").cpu(quota).into()).await?;
            let huge = cluster.create(job(&format!("huge-{pass}"), "team").cpu("9")).await?;
            huge.wait_until_waiting(&format!("maximum capacity ({quota})")).await?;
        }

        let mut writes = cluster.operator_writes()?.split_off(earlier);
        writes.retain(|write| equals.iter().any(|it| it.name() == write.name));
        assert_eq!(writes.len(), 1, "{writes:#?}");
        let victim = equals.iter().find(|it| it.name() == writes[0].name).unwrap();
        wait_for_reason(victim, "Preempted", "True", "InClusterQueue").await?;

        drop(delay);
        preemptor.wait_for_running_pods(1).await?;
        victim.wait_for_event("Preempted").await?;
        for workload in &equals {
            let mut events = workload.events().await?;
            events.retain(|event| event.reason.as_deref() == Some("Preempted"));
            let is_victim = workload.name() == victim.name();
            assert_eq!(events.len(), usize::from(is_victim), "{events:#?}");
            assert_eq!(workload.is("Evicted").await?, is_victim, "{workload}");
        }
        Ok(())
    })
}
