//! Limits on users and groups.

use sluice_crds::QueuePolicy;

use super::support::*;
use crate::tests::harness::*;

fn policy(name: &str, limits: Value) -> Value {
    json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": "QueuePolicy",
        "metadata": {"name": name},
        "spec": {"limits": limits},
    })
}

fn limits(each_user: &str) -> Value {
    json!([
        {"users": ["*"], "maxResources": {"cpu": each_user}},
        {"groups": ["interns"], "maxWorkloads": 1},
    ])
}

fn usage(user: &str, workloads: i32, cpu: &str) -> Value {
    json!({"user": user, "workloads": workloads, "resources": {"cpu": cpu}})
}

#[test]
fn people_at_a_limit_wait_without_evicting_or_blocking_anybody() {
    scenario(|cluster| {
        create_priority_classes(cluster);
        let queue = cluster.create_queue("team", "5");
        let spec = json!({"queueingStrategy": "StrictFIFO", "preemption": {"withinClusterQueue": "LowerPriority"}});
        queue.patch(json!({"spec": spec}));
        let policy = cluster.create(policy("team", limits("3")));
        policy.wait_for_reason("Active", "True", "Ready");
        let alice = cluster.user("alice");
        let bob = cluster.user("bob");
        let carol = cluster.user("carol");

        let first = alice.create(ranked_job("first", "team", "2", "low"));
        first.wait_for_running_pods(1);
        let urgent = alice.create(ranked_job("urgent", "team", "3", "high"));
        urgent.wait_until_waiting("limits user \"alice\" to 3 cpu, and too little");
        let huge = alice.create(ranked_job("huge", "team", "4", "high"));
        huge.wait_until_waiting("a request for 4 cpu can never fit");
        let intern = bob.create(ranked_job("intern", "team", "1", "low"));
        intern.wait_for_running_pods(1);
        let second = carol.create(ranked_job("second", "team", "1", "low"));
        second.wait_until_waiting("group \"interns\" of user \"carol\" to 1 Workload");
        let both = json!([usage("alice", 1, "2"), usage("bob", 1, "1")]);
        policy.wait_for_field("/status/usage", both);
        assert_eq!([evictions(&first), evictions(&intern)], [0, 0]);

        cluster.restart_operator();
        intern.succeed();
        second.wait_for_running_pods(1);
        first.succeed();
        urgent.wait_for_running_pods(1);

        policy.patch(json!({"spec": {"limits": limits("1")}}));
        huge.wait_until_waiting("limits user \"alice\" to 1 cpu");
        let last = alice.create(job("last", "team").cpu("1"));
        last.wait_until_waiting("limits user \"alice\" to 1 cpu, and too little");
        assert_eq!(evictions(&urgent), 0);
        huge.delete();
        let both = json!([usage("alice", 1, "3"), usage("carol", 1, "1")]);
        policy.wait_for_field("/status/usage", both)
    })
}

#[test]
fn a_policy_that_is_invalid_or_has_no_queue_says_so() {
    Scenario::default().operator_stopped().run(|cluster| {
        cluster.create(policy("stored", json!([{"maxWorkloads": 1}])));
        let old = cluster.create(job("old", "stored").spec(json!({"suspend": true})));
        cluster.start_operator();
        let stored = cluster.object::<QueuePolicy>("stored");
        let invalid = stored.wait_for_reason("Active", "False", "Invalid");
        assert!(invalid.message.contains("spec.limits[0]: must name"), "{}", invalid.message);

        for (limit, path) in [
            (json!({"users": ["a", "a"], "maxWorkloads": 1}), "spec.limits[0].users[1]"),
            (json!({"users": ["a"], "maxResources": {"cpu": "-1"}}), "spec.limits[0].maxResources"),
            (
                json!({"users": ["a"], "maxResources": {"cpu": "lots"}}),
                "spec.limits[0].maxResources",
            ),
        ] {
            let refusal = cluster.try_create(policy("refused", json!([limit]))).unwrap_err();
            assert!(refusal.contains(path), "{refusal}");
        }

        let nothing = json!([{"users": ["*"], "maxWorkloads": 0}]);
        stored.patch(json!({"spec": {"limits": nothing}}));
        stored.wait_for_reason("Active", "False", "ClusterQueueDoesNotExist");
        let queue = cluster.create_queue("stored", "1");
        stored.wait_for_reason("Active", "True", "Ready");
        // It is from before Sluice, so it counts against its namespace.
        old.wait_until_waiting(&format!("namespace:{}", cluster.namespace()));
        let one = json!([{"users": ["*"], "maxWorkloads": 1}]);
        stored.patch(json!({"spec": {"limits": one}}));
        old.wait_for_running_pods(1);
        old.delete();
        queue.delete();
        stored.wait_for_reason("Active", "False", "ClusterQueueDoesNotExist");
    })
}
