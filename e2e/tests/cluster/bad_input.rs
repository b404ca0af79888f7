//! Amounts and objects that make no sense.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::harness::{Scenario, cohort, job, workload};

fn policy(name: &str, limit: Value) -> Value {
    json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": "QueuePolicy",
        "metadata": {"name": name},
        "spec": {"limits": [limit]},
    })
}

#[test]
fn invalid_objects_that_are_already_stored_are_reported_and_stop_nothing_else() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        let strict = cluster.create_queue("team", "4").await?;
        strict.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}})).await?;
        let negative = cluster.create(workload("negative", "team").cpu("-4").priority(9)).await?;
        let pod_set = json!({"name": "main", "template": {"spec": {"containers": "none"}}});
        let garbled = workload("garbled", "team").priority(9).spec(json!({"podSets": [pod_set]}));
        let garbled = cluster.create(garbled).await?;
        let invalid = cluster.create_queue("invalid", "-1").await?;
        cluster.create(cohort("egg").parent("hen")).await?;
        let hen = cluster.create(cohort("hen").parent("egg")).await?;
        let circular = cluster.create_queue("circular", "4").await?;
        circular.patch(json!({"spec": {"cohortName": "egg"}})).await?;
        let unnamed = cluster.create(policy("stored", json!({"maxWorkloads": 1}))).await?;
        cluster.start_operator().await?;

        let refused = policy("refused", json!({"users": ["a"], "maxWorkloads": -1}));
        let refusal = cluster.kubectl().apply_refused(&refused.to_string()).await?;
        assert!(refusal.contains("spec.limits[0].maxWorkloads"), "{refusal}");
        // A refusal names a new fault beside the one that is stored.
        let volume = json!({"name": "key", "secret": {"name": "store"}});
        let refusal = unnamed.patch(json!({"spec": {"prepare": {"volumes": [volume]}}})).await;
        assert!(format!("{refusal:?}").contains("spec.prepare.volumes[0].secret.secretName"));

        let first = cluster.create(job("first", "team").cpu("4")).await?;
        let stuck = cluster.create(job("stuck", "circular").cpu("1")).await?;
        first.wait_for_running_pods(1).await?;
        let second = cluster.create(job("second", "team").cpu("4")).await?;
        second.wait_until_waiting("4 more needed").await?;
        for (workload, cause) in [(negative, "negative"), (garbled, "containers")] {
            assert_eq!(workload.wait_until_waiting(cause).await?.reason, "Inadmissible");
        }
        invalid.wait_for_message("Active", "False", "resources[0].nominalQuota").await?;
        let cycle = circular.wait_for_message("Active", "False", "egg -> hen").await?;
        assert_eq!(cycle.reason, "CohortCycle");
        stuck.wait_until_waiting("cycle").await?;

        hen.patch(json!({"spec": {"parentName": null}})).await?;
        stuck.wait_for_running_pods(1).await.map(drop)
    })
}
