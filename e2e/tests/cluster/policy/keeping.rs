//! Objects that must outlast the reason to delete them.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::{API_VERSION, keys};
use sluice_e2e::harness::{Scenario, cluster_queue, flavor, job, local_queue, scenario, workload};

#[test]
fn retention_keeps_the_workload_of_a_job_that_would_only_fail_to_start_again() -> Result<()> {
    let config = "objectRetentionPolicies: {workloads: {afterFinished: 0s}}";
    Scenario::default().config(config).run(async |cluster| {
        for pool in ["reserved", "on-demand"] {
            cluster.create(flavor(pool).node_label("pool", pool)).await?;
        }
        let group = |resource: &str, flavor: &str| {
            json!({"coveredResources": [resource], "flavors": [{"name": flavor, "resources": [{"name": resource, "nominalQuota": 9}]}]})
        };
        let groups = json!({"resourceGroups": [group("cpu", "reserved"), group("memory", "on-demand")]});
        cluster.create(cluster_queue("team").spec(groups)).await?;
        cluster.create(local_queue("team", "team")).await?;

        let torn = cluster.create(job("torn", "team").cpu("1").request("memory", "1")).await?;
        let failed = torn.workload().await?;
        assert_eq!(failed.wait_for_condition("Finished", "True").await?.reason, "FailedToStart");
        let uid = failed.field("/metadata/uid").await?;

        let done = cluster.create(job("done", "team").cpu("1")).await?;
        let expired = done.workload().await?;
        done.succeed().await?;
        expired.wait_until_gone().await?;
        assert_eq!(failed.field("/metadata/uid").await?, uid);
        Ok(())
    })
}

#[test]
fn a_prebuilt_workload_is_handed_back_and_a_topology_outlasts_its_flavors() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "0").await?;
        let job = cluster
            .create(job("fickle", "team").cpu("1").label(keys::PREBUILT_WORKLOAD, "first"))
            .await?;
        let template = json!({"spec": job.field("/spec/template/spec").await?});
        let pod_sets = json!({"podSets": [{"name": "main", "count": 1, "template": template}]});
        let first = cluster.create(workload("first", "team").spec(pod_sets.clone())).await?;
        let second = cluster.create(workload("second", "team").spec(pod_sets)).await?;
        first.wait_for_field("/metadata/ownerReferences/0/name", "fickle").await?;

        job.patch(json!({"metadata": {"labels": {keys::PREBUILT_WORKLOAD: "second"}}})).await?;
        second.wait_for_field("/metadata/ownerReferences/0/name", "fickle").await?;
        first.wait_for_field("/metadata/ownerReferences", Value::Null).await?;
        assert_eq!(first.field("/metadata/finalizers").await?, Value::Null);
        assert!(!first.is("Finished").await?);

        let racks =
            flavor("racks").node_label("pool", "reserved").spec(json!({"topologyName": "racks"}));
        let racks = cluster.create(racks).await?;
        let levels = json!({"levels": [{"nodeLabel": "rack"}]});
        let topology = json!({"apiVersion": API_VERSION, "kind": "Topology", "metadata": {"name": "racks"}, "spec": levels});
        let topology = cluster.create(topology).await?;
        topology.wait_for_field("/metadata/finalizers/0", keys::RESOURCE_IN_USE).await?;
        topology.delete().await?;
        cluster.restart_operator().await?;
        assert!(topology.exists().await?);
        racks.delete().await?;
        topology.wait_until_gone().await
    })
}
