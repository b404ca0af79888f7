//! Pod groups.

use k8s_openapi::api::core::v1::Pod;
use sluice_crds::Workload;
use sluice_engine::Event;

use super::*;
use crate::tests::harness::*;

/// A pod of 1 CPU, called `GROUP-SUFFIX`, in the queue `team`.
pub(super) fn member(group: &str, suffix: &str, size: u32) -> Manifest {
    pod(&format!("{group}-{suffix}"), "team").cpu("1").group(group, size)
}

#[test]
fn a_group_starts_whole_replaces_failed_members_and_drops_excess_ones() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "4");
        let recording = cluster.record();
        let (pods, workload) = (cluster.pods("mpi-"), cluster.object::<Workload>("mpi"));
        let blocker = cluster.create(pod("blocker", "team").cpu("1"));
        queue.wait_for_reserved("1");
        let driver = cluster.create(member("mpi", "driver", 3).cpu("2"));
        let failing = cluster.create(member("mpi", "a", 3));
        driver.wait_for_event("ErrWorkloadCompose");
        assert!(!workload.exists());

        let worker = cluster.create(member("mpi", "b", 3));
        workload.wait_until_waiting("1 more needed");
        let pod_sets = workload.field("/spec/podSets");
        let counts = [0, 1, 2].map(|index| pod_sets[index]["count"].as_u64().unwrap_or(0));
        assert!(matches!(counts, [1, 2, 0] | [2, 1, 0]), "{pod_sets}");
        pods.wait_for([Gated; 3]);
        blocker.succeed();
        pods.wait_for([Running; 3]);
        workload.wait_for_condition("PodsReady", "True");

        let excess = cluster.create(member("mpi", "excess", 3));
        excess.wait_until_gone();
        excess.wait_for_event("ExcessPodDeleted");

        failing.fail();
        let short = workload.wait_for_condition("WaitingForReplacementPods", "True");
        assert_eq!(
            (&*short.reason, &*short.message),
            ("PodsFailed", "Some Failed pods need replacement")
        );
        queue.wait_for_reserved("4");
        let replacement = cluster.create(member("mpi", "c", 3));
        pods.wait_for([Running, Running, Running, Failed]);
        workload.wait_for_condition("WaitingForReplacementPods", "False");
        failing.wait_for_field(FINALIZERS, Value::Null);

        worker.succeed();
        queue.wait_for_reserved("3");
        worker.delete();
        worker.wait_until_gone();
        assert!(workload.field(&annotation(keys::SUCCEEDED_MEMBERS)).is_string());
        cluster.restart_operator();
        driver.succeed();
        replacement.succeed();
        let finished = workload.wait_for_message("Finished", "True", "3/3");
        assert_eq!(finished.reason, "Succeeded");
        driver.wait_for_field(FINALIZERS, Value::Null);
        assert_eq!(recording.started("mpi-"), ["mpi-a", "mpi-b", "mpi-c", "mpi-driver"]);
        recording.ensure_always_covered()
    })
}

#[test]
fn annotations_admit_a_group_early_keep_it_serving_or_let_it_fail() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "10");
        let fast =
            |suffix| member("fast", suffix, 3).annotation(keys::POD_GROUP_FAST_ADMISSION, "true");
        cluster.create(fast("a"));
        cluster.pods("fast-").wait_for([Running]);
        queue.wait_for_reserved("3");
        cluster.create(fast("b"));
        let large = cluster.create(fast("large").cpu("2"));
        large.wait_for_event("PodNotCovered");
        cluster.pods("fast-").wait_for([Running, Running, Gated]);

        let serving =
            |suffix| member("serving", suffix, 1).annotation(keys::POD_GROUP_SERVING, "true");
        let first = cluster.create(serving("a").run_for("0s"));
        let workload = first.workload();
        first.wait_for_field("/status/phase", "Succeeded");
        cluster.create(serving("b"));
        cluster.pods("serving-").wait_for([Running, Succeeded]);
        assert!(!workload.is("Finished"));
        queue.wait_for_reserved("4");

        let last_try = member("once", "a", 2).annotation(keys::RETRIABLE_IN_GROUP, "false");
        cluster.create(last_try);
        cluster.create(member("once", "b", 2));
        let [failing, succeeding] = cluster.pods("once-").wait_for([Running; 2]);
        failing.fail();
        succeeding.succeed();
        let workload = failing.workload();
        let finished = workload.wait_for_message("Finished", "True", "1/2");
        assert_eq!(finished.reason, "Failed");
        queue.wait_for_reserved("4")
    })
}

#[test]
fn an_evicted_group_vanishes_and_reserves_nothing_until_its_replacements_exist() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "3");
        let recording = cluster.record();
        let serving = |suffix| member("web", suffix, 3).annotation(keys::POD_GROUP_SERVING, "true");
        // The set itself names no queue. It only keeps one member alive, under a fixed name.
        let set = plain_stateful_set("web").cpu("1").group("web", 3);
        let set =
            set.pod_label(keys::QUEUE_NAME, "team").pod_annotation(keys::POD_GROUP_SERVING, "true");
        cluster.create(set);
        for suffix in ["a", "b"] {
            cluster.create(serving(suffix));
        }
        let (pods, workload) = (cluster.pods("web-"), cluster.object::<Workload>("web"));
        pods.wait_for([Running; 3]);
        let (old, uid) = (pods.uids(), workload.field(UID));

        set_active(&workload, false);
        pods.wait_until_replaced(&old);
        pods.wait_for([Gated]);
        workload.wait_for_condition("WaitingForReplacementPods", "True");
        set_active(&workload, true);
        let job = cluster.create(job("next", "team").cpu("1").pods(3));
        job.wait_for_running_pods(3);

        for suffix in ["a", "b"] {
            cluster.create(serving(suffix));
        }
        workload.wait_until_waiting("3 more needed");
        pods.wait_for([Gated; 3]);
        job.succeed();
        pods.wait_for([Running; 3]);
        assert_eq!(workload.field(UID), uid);
        assert_eq!(
            recording.created("web-"),
            ["web-0", "web-0", "web-a", "web-a", "web-b", "web-b"]
        );
        queue.wait_for_reserved("3")
    })
}

#[test]
fn members_that_disagree_or_take_a_used_name_stay_gated_and_are_told_why() {
    every_kind().run(|cluster| {
        let queue = cluster.create_queue("team", "4");
        cluster.create_queue("other", "4");
        for (first, second, cause) in [
            (member("size", "a", 2), member("size", "b", 3), "disagree on its size"),
            (member("queue", "a", 2), member("queue", "b", 2).queue("other"), "the queue"),
        ] {
            let members = [cluster.create(first), cluster.create(second)];
            for member in &members {
                let events = member.events();
                let told =
                    |it: &&Event| it.reason == "ErrWorkloadCompose" && it.message.contains(cause);
                assert!(
                    events.iter().filter(told).any(|it| it.is_warning),
                    "{member} has {events:#?}"
                );
            }
            assert!(members[0].workloads().is_empty());
        }
        cluster.pods("").wait_for([Gated; 4]);

        // A role-hash that a user supplies hides no request.
        let in_role = |suffix| member("shape", suffix, 2).annotation(keys::ROLE_HASH, "worker");
        let small = cluster.create(in_role("a"));
        cluster.create(in_role("b").cpu("4"));
        small.wait_until_waiting("insufficient");

        // The group starts once the odd one out has been replaced.
        let odd = cluster.object::<Pod>("size-b");
        odd.delete();
        odd.wait_until_gone();
        cluster.create(member("size", "c", 2));
        cluster.pods("size-").wait_for([Running; 2]);

        let job = cluster.create(job("job", "team").cpu("2"));
        job.wait_for_running_pods(1);
        let taken = job.workload();
        taken.wait_for_condition("PodsReady", "True");
        let before: Value = taken.get();
        let intruder = pod("intruder", "team").cpu("2").group(taken.name(), 1);
        let intruder = cluster.create(intruder);
        assert_contains(intruder.wait_for_event("WorkloadNameConflict"), taken.name());
        cluster.pods("intruder").wait_for([Gated]);
        intruder.delete();
        intruder.wait_until_gone();
        assert_eq!(taken.get::<Value>(), before);
        assert_eq!(job.field("/spec/suspend"), json!(false));
        queue.wait_for_reserved("4")
    })
}
