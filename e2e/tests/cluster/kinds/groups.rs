//! Pod groups.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use sluice_crds::{Workload, keys};
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{Fault, Manifest, Requests, job, pod};

use super::*;

/// A pod of 1 CPU, called `GROUP-SUFFIX`, in the queue `team`.
pub(super) fn member(group: &str, suffix: &str, size: u32) -> Manifest<Pod> {
    pod(&format!("{group}-{suffix}"), "team").cpu("1").group(group, size)
}

#[test]
fn preempted_and_deleted_members_stay_until_they_are_replaced_and_never_for_ever() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        queue.patch(json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}})).await?;
        cluster.create(json!({"apiVersion": sluice_crds::API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": "high"}, "value": 9})).await?;
        for suffix in ["a", "b"] {
            cluster.create(member("low", suffix, 2)).await?;
        }
        let (pods, workload) = (cluster.pods("low-"), cluster.object::<Workload>("low").await?);
        let preempted = pods.wait_for([Running; 2]).await?;
        let urgent = |suffix| member("high", suffix, 2).label(keys::PRIORITY_CLASS, "high");
        for suffix in ["a", "b"] {
            cluster.create(urgent(suffix)).await?;
        }
        let [deleted, other] = cluster.pods("high-").wait_for([Running; 2]).await?;
        let waiting = workload.wait_for_message("WaitingForReplacementPods", "True", "Preempted").await?;
        assert_eq!(waiting.reason, "Preempted");

        // A member that a user deletes is seen to fail, and goes by itself in the end.
        deleted.delete().await?;
        deleted.wait_for_field("/status/phase", "Failed").await?;
        cluster.restart_operator().await?;
        deleted.wait_until_gone().await?;
        for pod in &preempted {
            assert_eq!(pod.field("/status/phase").await?, "Failed");
        }

        cluster.create(member("low", "c", 2)).await?;
        pods.wait_for([Gated, Terminating]).await?;
        cluster.create(member("low", "d", 2)).await?;
        pods.wait_for([Gated; 2]).await?;
        other.delete().await?;
        pods.wait_for([Running; 2]).await?;

        // Deleting the Workload takes preempted members that were never replaced.
        cluster.create(job("next", "team").cpu("2").label(keys::PRIORITY_CLASS, "high")).await?.wait_for_running_pods(1).await?;
        pods.wait_for([Terminating; 2]).await?;
        workload.delete().await?;
        pods.wait_for([]).await.map(drop)
    })
}

#[test]
fn a_member_that_arrives_as_its_group_ends_waits_for_a_workload_of_its_own() -> Result<()> {
    every_kind().proxied().run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let recording = cluster.record().await?;
        let first = cluster.create(member("solo", "a", 1)).await?;
        let workload = first.workload().await?;
        workload.wait_for_condition("PodsReady", "True").await?;
        let uid = workload.field(UID).await?;

        // The operator ends the group, and is kept from seeing that it has.
        let finishing = Requests::writes_to(&["workloads/status"]).containing("OwnerNotFound");
        let failing = cluster.inject(Fault::Fail(500), finishing)?;
        first.delete().await?;
        failing.wait_for_hits(1).await?;
        let blind = cluster.inject(Fault::HoldReply, Requests::watches_of("workloads"))?;
        drop(failing);
        workload.wait_for_condition("Finished", "True").await?;

        let before = cluster.operator_writes()?.len();
        let second = cluster.create(member("solo", "b", 1)).await?;
        eventually("the operator to act on the new member", async || {
            let mut writes = cluster.operator_writes()?.into_iter().skip(before);
            ensure!(writes.any(|it| it.resource == "workloads"), "it has not");
            Ok(())
        })
        .await?;
        drop(blind);
        second.wait_for_field("/status/phase", "Running").await?;
        recording.ensure_always_covered().await?;
        assert_ne!(workload.field(UID).await?, uid);
        Ok(())
    })
}
