//! Plain Pods.

use super::*;
use crate::tests::harness::*;

fn controlled_by(api_version: &str, kind: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{
        "apiVersion": api_version,
        "kind": kind,
        "name": "owner",
        "uid": "00000000-0000-0000-0000-000000000001",
        "controller": true,
    }]}})
}

#[test]
fn a_pod_is_gated_until_admitted_unless_an_external_framework_controls_it() {
    let external = "  externalFrameworks: [Pipeline.v1.example.com]";
    every_kind_and(external).run(|cluster| {
        let toleration = json!({"key": "spot", "operator": "Exists", "effect": "NoSchedule"});
        let spot = flavor("spot").node_label("pool", "spot");
        cluster.create(spot.spec(json!({"tolerations": [toleration]})));
        let queue = cluster.create(cluster_queue("team").quota("spot", "cpu", "2"));
        cluster.create(local_queue("team", "team"));

        let first = cluster.create(pod("first", "team").cpu("2"));
        first.wait_for_field("/status/phase", "Running");
        assert_eq!(first.field("/spec/nodeSelector/pool"), "spot");
        assert_eq!(first.field(&label(keys::MANAGED)), "true");
        assert_eq!(first.field(FINALIZERS), json!([keys::MANAGED]));
        assert_contains(first.wait_for_event("Started"), "team");

        let workflow = controlled_by("argoproj.io/v1alpha1", "Workflow");
        let step = cluster.create(pod("step", "team").cpu("1").merge(workflow));
        step.wait_until_waiting("1 more needed");
        cluster.pods("step").wait_for([Gated]);

        let pipeline = controlled_by("example.com/v1", "Pipeline");
        let external = cluster.create(pod("external", "team").cpu("1").merge(pipeline));
        external.wait_for_field("/status/phase", "Running");
        assert_eq!(external.field(FINALIZERS), Value::Null);

        first.succeed();
        step.wait_for_field("/status/phase", "Running");
        step.fail();
        for (pod, reason) in [(first, "Succeeded"), (step, "Failed")] {
            let workload = pod.workload();
            assert_eq!(workload.wait_for_condition("Finished", "True").reason, reason);
            pod.wait_for_field(FINALIZERS, Value::Null);
        }
        assert!(external.workloads().is_empty());
        queue.wait_for_reserved("0")
    })
}
