//! Pod groups.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use sluice_crds::{Workload, keys};
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{Fault, Manifest, Requests, job, plain_stateful_set, pod};

use super::*;

/// A pod of 1 CPU, called `GROUP-SUFFIX`, in the queue `team`.
pub(super) fn member(group: &str, suffix: &str, size: u32) -> Manifest<Pod> {
    pod(&format!("{group}-{suffix}"), "team").cpu("1").group(group, size)
}

#[test]
fn a_group_starts_whole_replaces_failed_members_and_drops_excess_ones() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let recording = cluster.record().await?;
        let (pods, workload) = (cluster.pods("mpi-"), cluster.object::<Workload>("mpi").await?);
        let blocker = cluster.create(pod("blocker", "team").cpu("1")).await?;
        queue.wait_for_reserved("1").await?;
        let driver = cluster.create(member("mpi", "driver", 3).cpu("2")).await?;
        let failing = cluster.create(member("mpi", "a", 3)).await?;
        driver.wait_for_event("ErrWorkloadCompose").await?;
        assert!(!workload.exists().await?);

        let worker = cluster.create(member("mpi", "b", 3)).await?;
        workload.wait_until_waiting("1 more needed").await?;
        let pod_sets = workload.field("/spec/podSets").await?;
        let counts = [0, 1, 2].map(|index| pod_sets[index]["count"].as_u64().unwrap_or(0));
        assert!(matches!(counts, [1, 2, 0] | [2, 1, 0]), "{pod_sets}");
        pods.wait_for([Gated; 3]).await?;
        blocker.succeed().await?;
        pods.wait_for([Running; 3]).await?;
        workload.wait_for_condition("PodsReady", "True").await?;

        let excess = cluster.create(member("mpi", "excess", 3)).await?;
        excess.wait_until_gone().await?;
        excess.wait_for_event("ExcessPodDeleted").await?;

        failing.fail().await?;
        let short = workload.wait_for_condition("WaitingForReplacementPods", "True").await?;
        assert_eq!(
            (&*short.reason, &*short.message),
            ("PodsFailed", "Some Failed pods need replacement")
        );
        queue.wait_for_reserved("4").await?;
        let replacement = cluster.create(member("mpi", "c", 3)).await?;
        pods.wait_for([Running, Running, Running, Failed]).await?;
        workload.wait_for_condition("WaitingForReplacementPods", "False").await?;
        failing.wait_for_field(FINALIZERS, Value::Null).await?;

        worker.succeed().await?;
        queue.wait_for_reserved("3").await?;
        worker.delete().await?;
        worker.wait_until_gone().await?;
        assert!(workload.field(&annotation(keys::SUCCEEDED_MEMBERS)).await?.is_string());
        cluster.restart_operator().await?;
        driver.succeed().await?;
        replacement.succeed().await?;
        let finished = workload.wait_for_message("Finished", "True", "3/3").await?;
        assert_eq!(finished.reason, "Succeeded");
        driver.wait_for_field(FINALIZERS, Value::Null).await?;
        assert_eq!(recording.started("mpi-").await?, ["mpi-a", "mpi-b", "mpi-c", "mpi-driver"]);
        recording.ensure_always_covered().await
    })
}

#[test]
fn annotations_admit_a_group_early_keep_it_serving_or_let_it_fail() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "10").await?;
        let fast =
            |suffix| member("fast", suffix, 3).annotation(keys::POD_GROUP_FAST_ADMISSION, "true");
        cluster.create(fast("a")).await?;
        cluster.pods("fast-").wait_for([Running]).await?;
        queue.wait_for_reserved("3").await?;
        cluster.create(fast("b")).await?;
        let large = cluster.create(fast("large").cpu("2")).await?;
        large.wait_for_event("PodNotCovered").await?;
        cluster.pods("fast-").wait_for([Running, Running, Gated]).await?;

        let serving =
            |suffix| member("serving", suffix, 1).annotation(keys::POD_GROUP_SERVING, "true");
        let first = cluster.create(serving("a").run_for("0s")).await?;
        let workload = first.workload().await?;
        first.wait_for_field("/status/phase", "Succeeded").await?;
        cluster.create(serving("b")).await?;
        cluster.pods("serving-").wait_for([Running, Succeeded]).await?;
        assert!(!workload.is("Finished").await?);
        queue.wait_for_reserved("4").await?;

        let last_try = member("once", "a", 2).annotation(keys::RETRIABLE_IN_GROUP, "false");
        cluster.create(last_try).await?;
        cluster.create(member("once", "b", 2)).await?;
        let [failing, succeeding] = cluster.pods("once-").wait_for([Running; 2]).await?;
        failing.fail().await?;
        succeeding.succeed().await?;
        let workload = failing.workload().await?;
        let finished = workload.wait_for_message("Finished", "True", "1/2").await?;
        assert_eq!(finished.reason, "Failed");
        queue.wait_for_reserved("4").await
    })
}

#[test]
fn an_evicted_group_vanishes_and_reserves_nothing_until_its_replacements_exist() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let recording = cluster.record().await?;
        let serving = |suffix| member("web", suffix, 3).annotation(keys::POD_GROUP_SERVING, "true");
        // The set itself names no queue. It only keeps one member alive, under a fixed name.
        let set = plain_stateful_set("web").cpu("1").group("web", 3);
        let set =
            set.pod_label(keys::QUEUE_NAME, "team").pod_annotation(keys::POD_GROUP_SERVING, "true");
        cluster.create(set).await?;
        for suffix in ["a", "b"] {
            cluster.create(serving(suffix)).await?;
        }
        let (pods, workload) = (cluster.pods("web-"), cluster.object::<Workload>("web").await?);
        pods.wait_for([Running; 3]).await?;
        let (old, uid) = (pods.uids().await?, workload.field(UID).await?);

        set_active(&workload, false).await?;
        pods.wait_until_replaced(&old).await?;
        pods.wait_for([Gated]).await?;
        workload.wait_for_condition("WaitingForReplacementPods", "True").await?;
        set_active(&workload, true).await?;
        let job = cluster.create(job("next", "team").cpu("1").pods(3)).await?;
        job.wait_for_running_pods(3).await?;

        for suffix in ["a", "b"] {
            cluster.create(serving(suffix)).await?;
        }
        workload.wait_until_waiting("3 more needed").await?;
        pods.wait_for([Gated; 3]).await?;
        job.succeed().await?;
        pods.wait_for([Running; 3]).await?;
        assert_eq!(workload.field(UID).await?, uid);
        assert_eq!(
            recording.created("web-").await?,
            ["web-0", "web-0", "web-a", "web-a", "web-b", "web-b"]
        );
        queue.wait_for_reserved("3").await
    })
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

#[test]
fn members_that_disagree_or_take_a_used_name_stay_gated_and_are_told_why() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        cluster.create_queue("other", "4").await?;
        for (first, second, cause) in [
            (member("size", "a", 2), member("size", "b", 3), "disagree on its size"),
            (member("queue", "a", 2), member("queue", "b", 2).queue("other"), "the queue"),
        ] {
            let members = [cluster.create(first).await?, cluster.create(second).await?];
            for member in &members {
                eventually(&format!("{member} to be told of {cause:?}"), async || {
                    let events = member.events().await?;
                    let told = events.iter().any(|event| {
                        event.reason.as_deref() == Some("ErrWorkloadCompose")
                            && event.type_.as_deref() == Some("Warning")
                            && event.message.as_ref().is_some_and(|it| it.contains(cause))
                    });
                    ensure!(told, "it has {events:#?}");
                    Ok(())
                })
                .await?;
            }
            assert!(members[0].workloads().await?.is_empty());
        }
        cluster.pods("").wait_for([Gated; 4]).await?;

        // A role-hash that a user supplies hides no request.
        let in_role = |suffix| member("shape", suffix, 2).annotation(keys::ROLE_HASH, "worker");
        let small = cluster.create(in_role("a")).await?;
        cluster.create(in_role("b").cpu("4")).await?;
        small.wait_until_waiting("insufficient").await?;

        // The group starts once the odd one out has been replaced.
        kubectl(cluster, "delete pod size-b").await?;
        cluster.create(member("size", "c", 2)).await?;
        cluster.pods("size-").wait_for([Running; 2]).await?;

        let job = cluster.create(job("job", "team").cpu("2")).await?;
        job.wait_for_running_pods(1).await?;
        let taken = job.workload().await?;
        taken.wait_for_condition("PodsReady", "True").await?;
        let before: Value = taken.get().await?;
        let intruder = pod("intruder", "team").cpu("2").group(taken.name(), 1);
        let intruder = cluster.create(intruder).await?;
        assert_contains(&intruder.wait_for_event("WorkloadNameConflict").await?, taken.name());
        cluster.pods("intruder").wait_for([Gated]).await?;
        intruder.delete().await?;
        intruder.wait_until_gone().await?;
        assert_eq!(taken.get::<Value>().await?, before);
        assert_eq!(job.field("/spec/suspend").await?, json!(false));
        queue.wait_for_reserved("4").await
    })
}
