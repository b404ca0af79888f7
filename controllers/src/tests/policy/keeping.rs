//! Objects that must outlast the reason to delete them.

use crate::tests::harness::*;
use sluice_crds::API_VERSION;

#[test]
fn retention_keeps_the_workload_of_a_job_that_would_only_fail_to_start_again() {
    let config = "objectRetentionPolicies: {workloads: {afterFinished: 0s}}";
    Scenario::default().config(config).run(|cluster| {
        for pool in ["reserved", "on-demand"] {
            cluster.create(flavor(pool).node_label("pool", pool));
        }
        let group = |resource: &str, flavor: &str| json!({"coveredResources": [resource], "flavors": [{"name": flavor, "resources": [{"name": resource, "nominalQuota": 9}]}]});
        let groups = json!({"resourceGroups": [group("cpu", "reserved"), group("memory", "on-demand")]});
        cluster.create(cluster_queue("team").spec(groups));
        cluster.create(local_queue("team", "team"));

        let torn = cluster.create(job("torn", "team").cpu("1").request("memory", "1"));
        let failed = torn.workload();
        assert_eq!(failed.wait_for_condition("Finished", "True").reason, "FailedToStart");
        let uid = failed.field("/metadata/uid");

        let done = cluster.create(job("done", "team").cpu("1"));
        let expired = done.workload();
        done.succeed();
        expired.wait_until_gone();
        assert_eq!(failed.field("/metadata/uid"), uid);
    })
}

#[test]
fn a_prebuilt_workload_is_handed_back_and_a_topology_outlasts_its_flavors() {
    scenario(|cluster| {
        cluster.create_queue("team", "0");
        let job =
            cluster.create(job("fickle", "team").cpu("1").label(keys::PREBUILT_WORKLOAD, "first"));
        let template = json!({"spec": job.field("/spec/template/spec")});
        let pod_sets = json!({"podSets": [{"name": "main", "count": 1, "template": template}]});
        let first = cluster.create(workload("first", "team").spec(pod_sets.clone()));
        let second = cluster.create(workload("second", "team").spec(pod_sets));
        first.wait_for_field("/metadata/ownerReferences/0/name", "fickle");

        job.patch(json!({"metadata": {"labels": {keys::PREBUILT_WORKLOAD: "second"}}}));
        second.wait_for_field("/metadata/ownerReferences/0/name", "fickle");
        first.wait_for_field("/metadata/ownerReferences", Value::Null);
        assert_eq!(first.field("/metadata/finalizers"), Value::Null);
        assert!(!first.is("Finished"));

        let racks =
            flavor("racks").node_label("pool", "reserved").spec(json!({"topologyName": "racks"}));
        let racks = cluster.create(racks);
        let levels = json!({"levels": [{"nodeLabel": "rack"}]});
        let topology = json!({"apiVersion": API_VERSION, "kind": "Topology", "metadata": {"name": "racks"}, "spec": levels});
        let topology = cluster.create(topology);
        topology.wait_for_field("/metadata/finalizers/0", keys::RESOURCE_IN_USE);
        topology.delete();
        cluster.restart_operator();
        assert!(topology.exists());
        racks.delete();
        topology.wait_until_gone()
    })
}
