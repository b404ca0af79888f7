//! Which unready work is left to run, and which is evicted.

use jiff::SignedDuration;

use super::support::*;
use crate::tests::harness::*;

/// Makes a Workload's or a pod's conditions look as if nothing had happened for 31 minutes.
fn backdate(object: &Object) {
    let then = object.cluster.now() - SignedDuration::from_mins(31);
    let mut conditions = object.field("/status/conditions");
    for condition in conditions.as_array_mut().unwrap() {
        condition["lastTransitionTime"] = json!(then);
    }
    object.patch_status(json!({"status": {"conditions": conditions}}))
}

#[test]
fn by_default_only_work_that_is_in_trouble_and_makes_no_progress_is_evicted() {
    every_kind().run(|cluster| {
        cluster.create_queue("a", "1");
        let nowhere = || json!({"nodeSelector": {"pool": "none"}});
        let mut spared = Vec::new();

        // Slow to start. The ordered set has no second pod until its first is ready.
        let init = json!({"initContainers": [{"name": "fetch", "image": "x"}]});
        let slow = pod("slow", "a").pod_spec(init).pod_annotation(HANDS_OFF, "true");
        spared.push(cluster.create(slow));
        let warming = stateful_set("warming", "a").pods(2).pod_annotation(UNREADY, "true");
        spared.push(cluster.create(warming));
        spared.push(cluster.create(job("cold", "a").pod_annotation(UNREADY, "true")));

        // Serving work that has been ready, and now has a pod that fails.
        let set = cluster.create(stateful_set("db", "a").pods(2));
        cluster.create(deployment("web", "a"));
        let [replica, other] = cluster.pods("db-").wait_for([Running; 2]);
        let [web] = cluster.pods("web-").wait_for([Running]);
        for (owner, pod) in [(&set, &replica), (&web, &web)] {
            let workload = owner.workload();
            workload.wait_for_condition("PodsReady", "True");
            pod.patch(json!({"metadata": {"annotations": {HANDS_OFF: "true"}}}));
            let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
            let main = json!({"name": "main", "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": state});
            let unready = json!({"type": "Ready", "status": "False"});
            let status = json!({"conditions": [unready], "containerStatuses": [main]});
            pod.patch_status(json!({"status": status}));
            workload.wait_for_condition("PodsFailing", "True");
            spared.push(owner.clone());
        }
        backdate(&other);

        // One member has no node, but the other has only just come up.
        let up = cluster.create(pod("half-up", "a").group("half", 2));
        cluster.create(pod("half-lost", "a").group("half", 2).pod_spec(nowhere()));
        cluster.pods("half-").wait_for([Running, Starting]);
        spared.push(up.clone());

        let lost = cluster.create(job("lost", "a").pod_spec(nowhere()));
        let unmade = job("unmade", "a").pod_spec(json!({"serviceAccountName": "none"}));
        let unmade = cluster.create(unmade);
        let mut workloads = Vec::new();
        for owner in spared.iter().chain([&lost, &unmade]) {
            let workload = owner.workload();
            workload.wait_for_condition("Admitted", "True");
            workload.wait_for_condition("PodsReady", "False");
            workloads.push(workload);
        }
        cluster.advance(2);
        cluster.uninstall_operator();
        for workload in &workloads {
            backdate(workload);
        }
        cluster.start_operator();
        for stalled in [&lost, &unmade] {
            wait_until_evicted(stalled, "PodsReadyTimeout");
        }
        cluster.advance(2);
        for workload in &workloads[..spared.len()] {
            assert!(workload.field("/status/schedulingStats").is_null(), "{workload}");
        }

        let group = up.workload();
        backdate(&up);
        group.wait_for_reason("Evicted", "True", "PodsReadyTimeout");
        // Their backoffs would end while the invariants are checked.
        for ended in [&lost, &unmade, &group] {
            ended.delete();
        }
    })
}

#[test]
fn the_rest_runs_to_its_end_when_a_failed_pod_will_not_be_made_again() {
    every_kind_and("waitForPodsReady: {}").run(|cluster| {
        let queue = cluster.create_queue("a", "3");
        let spec =
            json!({"completionMode": "Indexed", "backoffLimitPerIndex": 0, "backoffLimit": null});
        let indexed = cluster.create(job("indexed", "a").cpu("1").pods(3).spec(spec));
        for name in ["once-a", "once-b"] {
            let member = pod(name, "a").group("once", 2);
            cluster.create(member.annotation(keys::RETRIABLE_IN_GROUP, "false"));
        }
        let [first, ..] = cluster.pods("indexed-").wait_for([Running; 3]);
        let [member, _] = cluster.pods("once-").wait_for([Running; 2]);
        let workloads = [indexed.workload(), member.workload()];
        for (pod, workload) in [&first, &member].into_iter().zip(&workloads) {
            workload.wait_for_condition("PodsReady", "True");
            pod.fail();
        }
        indexed.wait_for_field("/status/failedIndexes", "0");
        queue.wait_for_reserved("2");
        workloads[1].wait_for_condition("WaitingForReplacementPods", "True");
        for workload in &workloads {
            assert!(workload.is("PodsReady"), "{workload}");
        }

        indexed.succeed();
        indexed.wait_for_field("/status/completedIndexes", "1,2");
        workloads[0].wait_for_condition("Finished", "True");
    })
}
