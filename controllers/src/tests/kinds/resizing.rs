//! StatefulSets and elastic Jobs grow and shrink under quota, and their running pods keep running.

use super::Slice::*;
use super::*;
use crate::tests::harness::*;

fn stop_slowly(pod: &Object) {
    pod.patch(json!({"metadata": {"annotations": {STOP_AFTER: "1h"}}}))
}

#[test]
fn a_set_grows_shrinks_goes_to_zero_and_returns_without_restarting_a_pod() {
    every_kind().run(|cluster| {
        let mut queues = Vec::new();
        for (name, _) in POLICIES {
            queues.push(cluster.create_queue(name, "4"));
        }
        let recording = cluster.record();
        let resize = |((name, policy), queue): ((&str, &str), &Object)| {
            let pods = cluster.pods(name);
            let set = cluster.create(stateful_set(name, name).policy(policy).cpu("1").pods(2));
            pods.wait_for([Running; 2]);
            let blocker = cluster.create(pod(&format!("blocker-{name}"), name).cpu("2"));
            queue.wait_for_reserved("4");

            set.scale(3);
            let [first, second] = wait_for_slices(&set, [Admitted(2), Waiting(3)]);
            let replaces = second.field(&annotation(keys::SLICE_REPLACES));
            assert_eq!(replaces, format!("{}/{}", cluster.namespace(), first.name()));
            second.wait_until_waiting("1 more needed");
            let [_, _, gated] = pods.wait_for([Running, Running, Gated]);
            assert_eq!(gated.name(), format!("{name}-2"));
            blocker.succeed();
            pods.wait_for([Running; 3]);
            wait_for_slices(&set, [Replaced, Admitted(3)]);

            set.patch(json!({"spec": {"replicas": 4}}));
            let [.., last] = pods.wait_for([Running; 4]);
            let [_, workload] = wait_for_slices(&set, [Replaced, Admitted(4)]);

            // The quota of a surplus pod is held until it has stopped.
            stop_slowly(&last);
            set.scale(3);
            pods.wait_for([Running, Running, Running, Terminating]);
            let rival = cluster.create(job(&format!("rival-{name}"), name).cpu("2"));
            rival.wait_until_waiting("2 more needed");
            remove_annotation(&last, STOP_AFTER);
            workload.wait_for_field("/spec/podSets/0/count", 3);
            queue.wait_for_reserved("3");

            set.scale(0);
            rival.wait_for_running_pods(1);
            workload.wait_for_message("QuotaReserved", "False", "scaled to zero");
            queue.wait_for_reserved("2");
            queue.wait_for_field("/status/pendingWorkloads", 0);

            // Nor does a set that never got its quota wait for it at zero.
            set.scale(9);
            queue.wait_for_field("/status/pendingWorkloads", 1);
            set.scale(0);
            queue.wait_for_field("/status/pendingWorkloads", 0);
            pods.wait_for([]);

            set.scale(1);
            pods.wait_for([Running]);
            queue.wait_for_reserved("3");
            let started = [0, 0, 1, 2, 3].map(|ordinal| format!("{name}-{ordinal}"));
            assert_eq!(recording.started(name), started);
        };
        POLICIES.into_iter().zip(&queues).for_each(resize);
        recording.ensure_always_covered()
    })
}

#[test]
fn growth_that_waits_puts_no_timeout_on_the_pods_that_run() {
    let config = "waitForPodsReady: {timeout: 30m, recoveryTimeout: 1s}";
    every_kind_and(config).run(|cluster| {
        let queue = cluster.create_queue("team", "3");
        let recording = cluster.record();
        let set = cluster.create(stateful_set("db", "team").policy("Parallel").cpu("1").pods(2));
        let clock = cluster.create(pod("clock", "team").cpu("1"));
        for owner in [&set, &clock] {
            owner.workload().wait_for_condition("PodsReady", "True");
        }
        set.scale(5);
        wait_for_slices(&set, [Admitted(2), Waiting(5)]);
        set.scale(4);
        let [running, _] = wait_for_slices(&set, [Admitted(2), Waiting(4)]);
        let pods = cluster.pods("db");
        pods.wait_for([Running, Running, Gated, Gated]);

        // This pod's eviction shows that the timeout has passed since the set grew.
        clock.patch(json!({"metadata": {"annotations": {UNREADY: "true"}}}));
        clock.wait_until_gone();
        assert!(running.is("PodsReady") && !running.is("Evicted"));

        set.scale(2);
        wait_for_slices(&set, [Admitted(2)]);
        pods.wait_for([Running; 2]);
        assert_eq!(recording.started("db"), ["db-0", "db-1"]);
        queue.wait_for_reserved("2")
    })
}

#[test]
fn a_sets_pod_that_requests_more_than_the_template_waits_for_the_difference() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "4");
        let recording = cluster.record();
        let defaults =
            |cpu| json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": cpu}}]});
        let range = cluster.create(json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "defaults"},
            "spec": defaults("1"),
        }));

        let set = cluster.create(stateful_set("db", "team").pods(2));
        let blocker = cluster.create(pod("blocker", "team").cpu("2"));
        let pods = cluster.pods("db");
        let [_, second] = pods.wait_for([Running; 2]);
        queue.wait_for_reserved("4");

        range.patch(json!({"spec": defaults("2")}));

        second.delete();
        let [_, slice] = wait_for_slices(&set, [Admitted(2), Waiting(2)]);
        slice.wait_until_waiting("more needed");
        pods.wait_for([Running, Gated]);
        blocker.succeed();
        pods.wait_for([Running; 2]);
        wait_for_slices(&set, [Replaced, Admitted(2)]);
        assert_eq!(recording.started("db"), ["db-0", "db-1", "db-1"]);
        recording.ensure_always_covered()
    })
}

#[test]
fn an_elastic_job_holds_quota_only_for_the_completions_that_remain() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "4");
        let size = |pods: u32| json!({"parallelism": pods, "completions": pods});
        let job = job("sweep", "team").annotation(keys::ELASTIC_JOB, "true").cpu("1");
        let job = cluster.create(job.spec(size(4)).spec(json!({"completionMode": "Indexed"})));
        for pod in &job.wait_for_running_pods(4)[..2] {
            pod.succeed();
        }
        queue.wait_for_reserved("2");

        job.patch(json!({"spec": size(6)}));
        job.wait_for_running_pods(4);
        queue.wait_for_reserved("4");
        job.patch(json!({"spec": {"parallelism": 1}}));
        job.wait_for_running_pods(1);
        queue.wait_for_reserved("1")
    })
}

#[test]
fn an_elastic_job_of_which_kueue_has_reclaimed_pods_can_still_replace_the_rest() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "4");
        let job = job("sweep", "team").annotation(keys::ELASTIC_JOB, "true").cpu("1").pods(4);
        let job = cluster.create(job.spec(json!({"backoffLimit": 6})));
        let pods = job.wait_for_running_pods(4);
        let workload = job.workload();
        cluster.uninstall_operator();
        pods[..2].iter().for_each(Object::succeed);
        job.wait_for_field("/status/succeeded", 2);
        let reclaimed = json!({"reclaimablePods": [{"name": "main", "count": 2}]});
        workload.patch_status(json!({"status": reclaimed}));

        cluster.start_operator();
        wait_for_slices(&job, [Replaced, Admitted(2)]);
        pods[2].delete();
        pods[2].wait_until_gone();
        job.wait_for_running_pods(2);
        queue.wait_for_reserved("2")
    })
}
