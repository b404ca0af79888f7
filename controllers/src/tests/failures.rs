//! `PodsFailing`. The tests play the kubelet, since the nodes run no containers.

use crate::tests::harness::*;

const FAILING: &str = "PodsFailing";

fn container(name: &str, restarts: u32, state: Value, last: Value) -> Value {
    json!([{"name": name, "image": "x", "imageID": "", "ready": false, "restartCount": restarts, "state": state, "lastState": last}])
}

fn ended(code: i32, reason: &str, message: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "message": message}})
}

/// The one pod whose name starts so, once it has a node.
fn bound(cluster: &Cluster, prefix: &str) -> Object {
    let [pod] = cluster.pods(prefix).wait_for([Starting]);
    pod.wait_until("have a node", |it| it["spec"]["nodeName"].is_string());
    pod
}

#[test]
fn a_crash_loop_costs_few_writes_and_ends_in_a_recovery() {
    every_kind().run(|cluster| {
        cluster.create_queue("a", "4");
        let set = cluster
            .create(stateful_set("db", "a").pods(1).cpu("1").pod_annotation(HANDS_OFF, "true"));
        let (pod, workload) = (bound(cluster, "db-0"), set.workload());
        let writes = || cluster.operator_writes().iter().filter(|it| &*it.0 == "Workload").count();
        let before = writes();

        for restarts in 0..64 {
            let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
            let main = container("main", restarts, backing_off, ended(137, "OOMKilled", ""));
            pod.patch_status(json!({"status": {"phase": "Running", "containerStatuses": main}}));
        }
        let failing = workload.wait_for_message(FAILING, "True", "or more failures");
        assert_eq!(failing.reason, "OOMKilled");
        assert!(set.wait_for_event(FAILING).contains("main of pod db-0 ended with exit code 137"));

        let running = container("main", 64, json!({"running": {}}), ended(137, "OOMKilled", ""));
        let ready = json!([{"type": "Ready", "status": "True"}]);
        pod.patch_status(json!({"status": {"conditions": ready, "containerStatuses": running}}));
        workload.wait_for_message(FAILING, "False", "recovered. 64 ");
        let spent = writes() - before;
        assert!(spent <= 14, "{spent} writes");
    })
}

#[test]
fn pods_that_cannot_start_say_why_whatever_their_kind() {
    every_kind().run(|cluster| {
        cluster.create_queue("a", "4");
        let lost = pod("lost", "a").cpu("1").pod_spec(json!({"nodeSelector": {"pool": "none"}}));
        let lost = cluster.create(lost);
        let failing = lost.workload().wait_for_message(FAILING, "True", "0/3 nodes");
        assert_eq!(failing.reason, "Unschedulable");
        lost.wait_for_event(FAILING);

        cluster.create(deployment("web", "a").pods(1).cpu("1").pod_annotation(HANDS_OFF, "true"));
        cluster
            .create(pod("member", "a").cpu("1").group("ring", 1).pod_annotation(HANDS_OFF, "true"));
        for prefix in ["web-", "member"] {
            let pod = bound(cluster, prefix);
            let stuck =
                json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such tag"}});
            let main = container("main", 0, stuck, json!({}));
            pod.patch_status(json!({"status": {"containerStatuses": main}}));
            let workload = pod.workload();
            assert_eq!(
                workload.wait_for_message(FAILING, "True", "no such tag").reason,
                "ImagePullFailed"
            );
            pod.wait_for_event(FAILING);

            pod.patch(json!({"metadata": {"annotations": {HANDS_OFF: null}}}));
            assert_eq!(workload.wait_for_condition(FAILING, "False").reason, "Recovered");
        }
    })
}
