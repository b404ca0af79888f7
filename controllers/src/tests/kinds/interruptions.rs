//! Changes that arrive while an owner is unready, half replaced or half done.

use sluice_crds::Workload;

use super::Slice::*;
use super::groups::member;
use super::*;
use crate::tests::harness::*;

fn set_replicas(set: &Object, replicas: u32) {
    set.patch(json!({"spec": {"replicas": replicas}}))
}

#[test]
fn a_running_set_moves_to_another_queue_by_way_of_zero() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "3");
        let other = cluster.create_queue("other", "3");
        let recording = cluster.record();
        let set = cluster.create(stateful_set("db", "team").cpu("1").pods(1));
        let pods = cluster.pods("db");
        let [last] = pods.wait_for([Running]);
        last.patch(json!({"metadata": {"annotations": {STOP_AFTER: "1h"}}}));
        set_replicas(&set, 0);
        pods.wait_for([Terminating]);
        let rival = cluster.create(job("rival", "team").cpu("3"));
        rival.wait_until_waiting("1 more needed");
        remove_annotation(&last, STOP_AFTER);
        rival.wait_for_running_pods(1);
        queue.wait_for_reserved("3");

        set.wait_for_field("/status/readyReplicas", Value::Null);
        set_queue(&set, "other");
        set_replicas(&set, 3);
        pods.wait_for([Running; 3]);
        other.wait_for_reserved("3");
        recording.ensure_always_covered()
    })
}

#[test]
fn a_set_that_is_evicted_while_it_waits_to_grow_returns_at_its_new_size() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "3");
        let set = cluster.create(stateful_set("db", "team").policy("Parallel").cpu("1").pods(2));
        let blocker = cluster.create(pod("blocker", "team").cpu("1"));
        queue.wait_for_reserved("3");
        set_replicas(&set, 3);
        wait_for_slices(&set, [Admitted(2), Waiting(3)]);

        queue.patch(json!({"spec": {"stopPolicy": "HoldAndDrain"}}));
        wait_for_slices(&set, [Waiting(3)]);
        blocker.wait_until_gone();
        cluster.pods("db").wait_for([Gated; 3]);
        queue.patch(json!({"spec": {"stopPolicy": "None"}}));
        cluster.pods("db").wait_for([Running; 3]);
        queue.wait_for_reserved("3")
    })
}

#[test]
fn a_set_starts_when_its_queue_label_is_moved_out_of_the_template() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "2");
        let misplaced =
            plain_stateful_set("db").cpu("1").pods(2).pod_label(keys::QUEUE_NAME, "missing");
        let set = cluster.create(misplaced);
        let [plain] = cluster.pods("db").wait_for([Gated]);
        plain.wait_until_waiting("LocalQueue missing doesn't exist");

        set_queue(&set, "team");
        cluster.pods("db").wait_for([Running; 2]);
        queue.wait_for_reserved("2");
        wait_for_slices(&set, [Admitted(2)]);
    })
}

#[test]
fn a_preempted_fast_group_reserves_nothing_for_a_member_that_has_succeeded() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "2");
        queue.patch(json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}));
        let class = json!({"apiVersion": sluice_crds::API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 1});
        cluster.create(class);
        let fast = |suffix| member("fast", suffix, 2).annotation(keys::POD_GROUP_FAST_ADMISSION, "true");
        cluster.create(fast("done").run_for("0s"));
        cluster.create(fast("victim"));
        let pods = cluster.pods("fast-");
        pods.wait_for([Running, Succeeded]);
        queue.wait_for_reserved("1");

        let urgent = cluster.create(job("urgent", "team").cpu("2").label(keys::PRIORITY_CLASS, "urgent"));
        urgent.wait_for_running_pods(1);
        pods.wait_for([Succeeded, Terminating]);
        let workload = cluster.object::<Workload>("fast");
        let lacking = workload.wait_for_condition("WaitingForReplacementPods", "True");
        assert_eq!(lacking.reason, "Preempted");
        urgent.succeed();
        queue.wait_for_reserved("0");

        cluster.create(fast("successor").run_for("0s"));
        workload.wait_for_message("Finished", "True", "2/2");
        pods.wait_for([Succeeded; 2]);
    })
}

#[test]
fn a_gated_pod_is_told_when_its_namespace_leaves_the_selector_and_starts_when_it_returns() {
    let excluded =
        "{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kueue-system]}";
    let selector = format!(
        "managedJobsNamespaceSelector: {{matchExpressions: [{excluded}, {{key: exempt, operator: DoesNotExist}}]}}"
    );
    every_kind_and(&selector).run(|cluster| {
        cluster.create_queue("team", "1");
        let running = cluster.create(pod("running", "team").cpu("1"));
        cluster.pods("running").wait_for([Running]);
        let waiting = cluster.create(pod("waiting", "team").cpu("1"));
        let workload = waiting.workload();

        cluster.label_namespace(cluster.namespace(), "exempt", "yes");
        assert_contains(waiting.wait_for_event("PodNotCovered"), "namespace");
        workload.wait_until_gone();
        assert!(running.workload().is("Admitted"));

        cluster.label_namespace(cluster.namespace(), "exempt", Value::Null);
        running.succeed();
        cluster.pods("waiting").wait_for([Running]);
    })
}
