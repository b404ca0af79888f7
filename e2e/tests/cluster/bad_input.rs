//! Amounts and objects that make no sense.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::harness::{
    Scenario, cluster_queue, cohort, flavor, job, local_queue, scenario, workload,
};

#[test]
fn huge_and_negative_requests_are_never_admitted_and_earn_no_credit() -> Result<()> {
    scenario(async |cluster| {
        cluster.create(flavor("default")).await?;
        let queue = cluster_queue("team").cpu("4").quota("default", "memory", "4Gi");
        let queue = cluster.create(queue).await?;
        cluster.create(local_queue("team", "team")).await?;

        let negative = workload("negative", "team").cpu("-4").text();
        let refusal = cluster.kubectl().apply_refused(&negative).await?;
        let path = "spec.podSets[0].template.spec.containers[0].resources.requests[cpu]";
        assert!(refusal.contains(path), "{refusal}");

        let half = Value::from(workload("half", "team").request("memory", "5E"));
        let template = &half["spec"]["podSets"][0]["template"];
        let pod_sets = ["a", "b"].map(|name| json!({"name": name, "template": template}));
        let manifests: [(Value, _); 4] = [
            (job("millis", "team").cpu("9223372036854776").into(), "cpu overflows"),
            (job("product", "team").cpu("10T").pods(1000).into(), "cpu overflows"),
            (
                workload("sum", "team").spec(json!({"podSets": pod_sets})).into(),
                "insufficient quota for memory",
            ),
            (job("parse", "team").request("memory", "100E").into(), "memory overflows"),
        ];
        let mut huge = Vec::new();
        for (manifest, cause) in manifests {
            huge.push((cluster.create(manifest).await?, cause));
        }
        for (object, cause) in huge {
            object.wait_until_waiting(cause).await?;
        }
        queue.wait_for_reserved("0").await?;

        let first = cluster.create(job("first", "team").cpu("4")).await?;
        first.wait_for_running_pods(1).await?;
        let second = cluster.create(job("second", "team").cpu("4")).await?;
        second.wait_until_waiting("4 more needed").await.map(drop)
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
        cluster.start_operator().await?;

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
