//! Limits on users and groups.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::QueuePolicy;
use sluice_e2e::harness::{Scenario, job, scenario};

use super::support::*;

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
fn people_at_a_limit_wait_without_evicting_or_blocking_anybody() -> Result<()> {
    scenario(async |cluster| {
        create_priority_classes(cluster).await?;
        let queue = cluster.create_queue("team", "5").await?;
        let spec = json!({"queueingStrategy": "StrictFIFO", "preemption": {"withinClusterQueue": "LowerPriority"}});
        queue.patch(json!({"spec": spec})).await?;
        let policy = cluster.create(policy("team", limits("3"))).await?;
        wait_for_reason(&policy, "Active", "True", "Ready").await?;
        let alice = cluster.user("alice").await?;
        let bob = cluster.user("bob").await?;
        let carol = cluster.user("carol").await?;

        let first = alice.create(ranked_job("first", "team", "2", "low")).await?;
        first.wait_for_running_pods(1).await?;
        let urgent = alice.create(ranked_job("urgent", "team", "3", "high")).await?;
        urgent.wait_until_waiting("limits user \"alice\" to 3 cpu, and too little").await?;
        let huge = alice.create(ranked_job("huge", "team", "4", "high")).await?;
        huge.wait_until_waiting("a request for 4 cpu can never fit").await?;
        let intern = bob.create(ranked_job("intern", "team", "1", "low")).await?;
        intern.wait_for_running_pods(1).await?;
        let second = carol.create(ranked_job("second", "team", "1", "low")).await?;
        second.wait_until_waiting("group \"interns\" of user \"carol\" to 1 Workload").await?;
        let both = json!([usage("alice", 1, "2"), usage("bob", 1, "1")]);
        policy.wait_for_field("/status/usage", both).await?;
        assert_eq!([evictions(&first).await?, evictions(&intern).await?], [0, 0]);

        cluster.restart_operator().await?;
        intern.succeed().await?;
        second.wait_for_running_pods(1).await?;
        first.succeed().await?;
        urgent.wait_for_running_pods(1).await?;

        policy.patch(json!({"spec": {"limits": limits("1")}})).await?;
        huge.wait_until_waiting("limits user \"alice\" to 1 cpu").await?;
        let last = alice.create(job("last", "team").cpu("1")).await?;
        last.wait_until_waiting("limits user \"alice\" to 1 cpu, and too little").await?;
        assert_eq!(evictions(&urgent).await?, 0);
        huge.delete().await?;
        let both = json!([usage("alice", 1, "3"), usage("carol", 1, "1")]);
        policy.wait_for_field("/status/usage", both).await
    })
}

#[test]
fn a_policy_that_is_invalid_or_has_no_queue_says_so() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        cluster.create(policy("stored", json!([{"maxWorkloads": 1}]))).await?;
        let old = cluster.create(job("old", "stored").spec(json!({"suspend": true}))).await?;
        cluster.start_operator().await?;
        let stored = cluster.object::<QueuePolicy>("stored").await?;
        let invalid = wait_for_reason(&stored, "Active", "False", "Invalid").await?;
        assert!(invalid.message.contains("spec.limits[0]: must name"), "{}", invalid.message);

        for (limit, path) in [
            (json!({"users": ["a", "a"], "maxWorkloads": 1}), "spec.limits[0].users[1]"),
            (json!({"users": ["a"], "maxWorkloads": -1}), "spec.limits[0].maxWorkloads"),
            (json!({"users": ["a"], "maxResources": {"cpu": "-1"}}), "spec.limits[0].maxResources"),
            (
                json!({"users": ["a"], "maxResources": {"cpu": "lots"}}),
                "spec.limits[0].maxResources",
            ),
        ] {
            let manifest = policy("refused", json!([limit])).to_string();
            let refusal = cluster.kubectl().apply_refused(&manifest).await?;
            assert!(refusal.contains(path), "{refusal}");
        }

        let volume = json!({"name": "key", "secret": {"name": "store"}});
        let refusal = stored.patch(json!({"spec": {"prepare": {"volumes": [volume]}}})).await;
        assert!(format!("{refusal:?}").contains("spec.prepare.volumes[0].secret.secretName"));

        let nothing = json!([{"users": ["*"], "maxWorkloads": 0}]);
        stored.patch(json!({"spec": {"limits": nothing}})).await?;
        wait_for_reason(&stored, "Active", "False", "ClusterQueueDoesNotExist").await?;
        let queue = cluster.create_queue("stored", "1").await?;
        wait_for_reason(&stored, "Active", "True", "Ready").await?;
        // It is from before Sluice, so it counts against its namespace.
        old.wait_until_waiting(&format!("namespace:{}", cluster.namespace())).await?;
        let one = json!([{"users": ["*"], "maxWorkloads": 1}]);
        stored.patch(json!({"spec": {"limits": one}})).await?;
        old.wait_for_running_pods(1).await?;
        old.delete().await?;
        queue.delete().await?;
        wait_for_reason(&stored, "Active", "False", "ClusterQueueDoesNotExist").await.map(drop)
    })
}
