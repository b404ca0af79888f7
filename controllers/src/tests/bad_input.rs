//! Amounts and objects that make no sense.

use crate::tests::harness::*;

#[test]
fn huge_and_negative_requests_are_never_admitted_and_earn_no_credit() {
    scenario(|cluster| {
        cluster.create(flavor("default"));
        let queue = cluster_queue("team").cpu("4").quota("default", "memory", "4Gi");
        let queue = cluster.create(queue);
        cluster.create(local_queue("team", "team"));

        let negative = workload("negative", "team").cpu("-4");
        let refusal = cluster.try_create(negative).unwrap_err();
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
            huge.push((cluster.create(manifest), cause));
        }
        for (object, cause) in huge {
            object.wait_until_waiting(cause);
        }
        queue.wait_for_reserved("0");

        let first = cluster.create(job("first", "team").cpu("4"));
        first.wait_for_running_pods(1);
        let second = cluster.create(job("second", "team").cpu("4"));
        second.wait_until_waiting("4 more needed");
    })
}
