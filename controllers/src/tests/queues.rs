//! Queues: their order, their status, and what happens when they or their parts are missing.

use crate::tests::harness::*;
use sluice_crds::{LocalQueue, ResourceFlavor};

#[test]
fn priority_decides_the_head_and_only_strict_fifo_waits_for_it() {
    scenario(|cluster| {
        let queue = cluster.create_queue("team", "4");
        queue.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}}));
        cluster.create(priority_class("high", 100));
        cluster.create(json!({
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "medium"},
            "value": 50,
        }));
        let running = cluster.create(job("running", "team").cpu("3"));
        running.wait_for_running_pods(1);
        let medium =
            job("medium", "team").cpu("3").pod_spec(json!({"priorityClassName": "medium"}));
        let medium = cluster.create(medium);
        medium.workload().wait_for_field("/spec/priority", 50);
        let high = cluster.create(job("high", "team").cpu("3").label(keys::PRIORITY_CLASS, "high"));
        high.workload().wait_for_field("/spec/priority", 100);
        let small = cluster.create(job("small", "team").cpu("1"));
        small.wait_until_waiting("behind the Workload at the head");

        queue.patch(json!({"spec": {"queueingStrategy": "BestEffortFIFO"}}));
        small.wait_for_running_pods(1);
        running.delete();
        high.wait_for_running_pods(1);
        medium.wait_until_waiting("insufficient unused quota");
    })
}

#[test]
fn a_job_names_each_thing_that_it_lacks_and_starts_once_all_are_there() {
    scenario(|cluster| {
        let job =
            cluster.create(job("early", "local").cpu("1").label(keys::PRIORITY_CLASS, "high"));
        let event = job.wait_for_event("ErrWorkloadCompose");
        assert!(event.contains("WorkloadPriorityClass high doesn't exist"), "{event}");
        cluster.create(priority_class("high", 100));

        job.wait_until_waiting("LocalQueue local doesn't exist");
        let local = cluster.create(local_queue("local", "shared"));
        job.wait_until_waiting("ClusterQueue shared doesn't exist");
        assert_eq!(local.wait_for_condition("Active", "False").reason, "ClusterQueueDoesNotExist");

        let selector = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}});
        let queue =
            cluster.create(cluster_queue("shared").quota("large", "cpu", "1").spec(selector));
        job.wait_until_waiting("missing ResourceFlavor(s): large");
        assert_eq!(queue.wait_for_condition("Active", "False").reason, "FlavorNotFound");

        cluster.create(flavor("large"));
        job.wait_until_waiting("namespace doesn't match ClusterQueue selector");
        assert_eq!(job.field("/spec/suspend"), true);
        cluster.label_namespace(cluster.namespace(), "team", "a");
        job.wait_for_running_pods(1);
    })
}

#[test]
fn a_queue_reports_its_use_and_goes_with_its_flavor_only_once_that_ends() {
    scenario(|cluster| {
        let queue = cluster.create_queue("team", "4");
        let local = cluster.object::<LocalQueue>("team");
        let flavor = cluster.object::<ResourceFlavor>("default");
        let running = cluster.create(job("running", "team").cpu("1500m").pods(2));
        running.wait_for_running_pods(2);
        let waiting = cluster.create(job("waiting", "team").cpu("2"));
        for queue in [&queue, &local] {
            assert_eq!(queue.wait_for_condition("Active", "True").reason, "Ready");
            queue.wait_for_field("/status/pendingWorkloads", 1);
            queue.wait_for_field("/status/admittedWorkloads", 1);
            queue.wait_for_reserved("3");
        }
        let workload = running.workload();
        for (object, reason, text) in [
            (&running, "CreatedWorkload", workload.name()),
            (&workload, "Admitted", "ClusterQueue team, after waiting"),
            (&waiting.workload(), "Pending", "1 more needed"),
        ] {
            let message = object.wait_for_event(reason);
            assert!(message.contains(text), "{message}");
        }

        flavor.delete();
        queue.delete();
        assert_eq!(queue.wait_for_condition("Active", "False").reason, "Terminating");
        waiting.wait_until_waiting("being deleted");
        assert!(flavor.exists());

        // Neither a finished Workload nor a waiting one keeps the queue.
        running.succeed();
        queue.wait_until_gone();
        flavor.wait_until_gone();
        running.wait_for_event("FinishedWorkload");
        waiting.wait_until_waiting("ClusterQueue team doesn't exist");
    })
}
