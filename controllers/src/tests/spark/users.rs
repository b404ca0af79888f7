//! Whose an application is, and what that user may have.

use super::submit::{Application, create_queue};
use super::{spark, wait_for_sizes};
use crate::tests::harness::*;

#[test]
fn an_application_counts_once_against_the_limits_of_whoever_submitted_it() {
    spark().run(|cluster| {
        create_queue(cluster, "20");
        let limits = json!([{"groups": ["research"], "maxWorkloads": 1, "maxResources": {"cpu": 3}}]);
        let policy = json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "QueuePolicy", "metadata": {"name": "a"}, "spec": {"limits": limits}});
        let policy = cluster.create(policy);
        policy.wait_for_condition("Active", "True");
        let (alice, bob) = (cluster.user("alice"), cluster.user("bob"));
        let properties = "dynamicAllocation.enabled=true dynamicAllocation.minExecutors=1";
        let pi = Application::submit(&alice, "pi", properties);
        let inside = pi.started(cluster);
        let next = Application::submit(&bob, "next", "");
        next.driver.wait_until_waiting("group \"research\" of user \"bob\"");

        let intruder = bob.create(pi.executor(9, "1"));
        assert_contains(intruder.wait_for_event("PodNotCovered"), "its submitter is not");
        intruder.delete();
        intruder.wait_until_gone();

        for id in 1..=3 {
            inside.create(pi.executor(id, "1"));
        }
        for executor in cluster.pods("pi-exec").wait_for([Running, Running, Gated]) {
            let stamp = &executor.field("/metadata/annotations")[keys::SUBMITTER];
            assert_contains(stamp, "alice");
        }
        wait_for_sizes(&pi.driver, &[2, 3]);
        let usage = json!([{"user": "alice", "workloads": 1, "resources": {"cpu": "3", "memory": "4224Mi"}}]);
        policy.wait_for_field("/status/usage", usage)
    })
}
