//! Changes that arrive while an owner is unready, half replaced or half done.

use anyhow::Result;
use serde_json::json;
use sluice_crds::{Workload, keys};
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{job, plain_stateful_set, pod, stateful_set};
use sluice_e2e::nodes::STOP_AFTER;

use super::Slice::*;
use super::groups::member;
use super::*;

async fn set_replicas(set: &Object, replicas: u32) -> Result<()> {
    set.patch(json!({"spec": {"replicas": replicas}})).await
}

#[test]
fn a_running_set_moves_to_another_queue_by_way_of_zero() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let other = cluster.create_queue("other", "3").await?;
        let recording = cluster.record().await?;
        let set = cluster.create(stateful_set("db", "team").cpu("1").pods(1)).await?;
        let pods = cluster.pods("db");
        let [last] = pods.wait_for([Running]).await?;
        last.patch(json!({"metadata": {"annotations": {STOP_AFTER: "1h"}}})).await?;
        set_replicas(&set, 0).await?;
        pods.wait_for([Terminating]).await?;
        let rival = cluster.create(job("rival", "team").cpu("3")).await?;
        rival.wait_until_waiting("1 more needed").await?;
        remove_annotation(&last, STOP_AFTER).await?;
        rival.wait_for_running_pods(1).await?;
        queue.wait_for_reserved("3").await?;

        set.wait_for_field("/status/readyReplicas", Value::Null).await?;
        set_queue(&set, "other").await?;
        set_replicas(&set, 3).await?;
        pods.wait_for([Running; 3]).await?;
        other.wait_for_reserved("3").await?;
        recording.ensure_always_covered().await
    })
}

#[test]
fn a_set_that_is_evicted_while_it_waits_to_grow_returns_at_its_new_size() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let set =
            cluster.create(stateful_set("db", "team").policy("Parallel").cpu("1").pods(2)).await?;
        let blocker = cluster.create(pod("blocker", "team").cpu("1")).await?;
        queue.wait_for_reserved("3").await?;
        set_replicas(&set, 3).await?;
        wait_for_slices(&set, [Admitted(2), Waiting(3)]).await?;

        queue.patch(json!({"spec": {"stopPolicy": "HoldAndDrain"}})).await?;
        wait_for_slices(&set, [Waiting(3)]).await?;
        blocker.wait_until_gone().await?;
        cluster.pods("db").wait_for([Gated; 3]).await?;
        queue.patch(json!({"spec": {"stopPolicy": "None"}})).await?;
        cluster.pods("db").wait_for([Running; 3]).await?;
        queue.wait_for_reserved("3").await
    })
}

#[test]
fn a_set_starts_when_its_queue_label_is_moved_out_of_the_template() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        let misplaced =
            plain_stateful_set("db").cpu("1").pods(2).pod_label(keys::QUEUE_NAME, "missing");
        let set = cluster.create(misplaced).await?;
        let [plain] = cluster.pods("db").wait_for([Gated]).await?;
        plain.wait_until_waiting("LocalQueue missing doesn't exist").await?;

        set_queue(&set, "team").await?;
        cluster.pods("db").wait_for([Running; 2]).await?;
        queue.wait_for_reserved("2").await?;
        wait_for_slices(&set, [Admitted(2)]).await.map(drop)
    })
}

#[test]
fn a_preempted_fast_group_reserves_nothing_for_a_member_that_has_succeeded() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        queue.patch(json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}})).await?;
        let class = json!({"apiVersion": sluice_crds::API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 1});
        cluster.create(class).await?;
        let fast = |suffix| member("fast", suffix, 2).annotation(keys::POD_GROUP_FAST_ADMISSION, "true");
        cluster.create(fast("done").run_for("0s")).await?;
        cluster.create(fast("victim")).await?;
        let pods = cluster.pods("fast-");
        pods.wait_for([Running, Succeeded]).await?;
        queue.wait_for_reserved("1").await?;

        let urgent = cluster.create(job("urgent", "team").cpu("2").label(keys::PRIORITY_CLASS, "urgent")).await?;
        urgent.wait_for_running_pods(1).await?;
        pods.wait_for([Succeeded, Terminating]).await?;
        let workload = cluster.object::<Workload>("fast").await?;
        let lacking = workload.wait_for_condition("WaitingForReplacementPods", "True").await?;
        assert_eq!(lacking.reason, "Preempted");
        urgent.succeed().await?;
        queue.wait_for_reserved("0").await?;

        cluster.create(fast("successor").run_for("0s")).await?;
        workload.wait_for_message("Finished", "True", "2/2").await?;
        pods.wait_for([Succeeded; 2]).await.map(drop)
    })
}

#[test]
fn a_gated_pod_is_told_when_its_namespace_leaves_the_selector_and_starts_when_it_returns()
-> Result<()> {
    let excluded =
        "{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kueue-system]}";
    let selector = format!(
        "managedJobsNamespaceSelector: {{matchExpressions: [{excluded}, {{key: exempt, operator: DoesNotExist}}]}}"
    );
    every_kind_and(&selector).run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let running = cluster.create(pod("running", "team").cpu("1")).await?;
        cluster.pods("running").wait_for([Running]).await?;
        let waiting = cluster.create(pod("waiting", "team").cpu("1")).await?;
        let workload = waiting.workload().await?;

        kubectl(cluster, &format!("label namespace {} exempt=yes", cluster.namespace())).await?;
        assert_contains(&waiting.wait_for_event("PodNotCovered").await?, "namespace");
        workload.wait_until_gone().await?;
        assert!(running.workload().await?.is("Admitted").await?);

        kubectl(cluster, &format!("label namespace {} exempt-", cluster.namespace())).await?;
        running.succeed().await?;
        cluster.pods("waiting").wait_for([Running]).await.map(drop)
    })
}
