//! A Job's way through a queue.

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{cluster_queue, flavor, job, local_queue, scenario};

#[test]
fn a_job_runs_on_its_flavors_nodes_and_is_as_submitted_again_after_a_stop() -> Result<()> {
    scenario(async |cluster| {
        let toleration = json!({"key": "spot", "operator": "Exists", "effect": "NoSchedule"});
        let spot = flavor("spot").node_label("pool", "spot");
        cluster.create(spot.spec(json!({"tolerations": [toleration]}))).await?;
        cluster.create(flavor("reserved").node_label("pool", "reserved")).await?;
        let queue = cluster_queue("team").quota("reserved", "cpu", "1").quota("spot", "cpu", "1");
        cluster.create(queue).await?;
        let first = cluster.create(job("first", "team").cpu("1")).await?;
        let second = job("second", "later")
            .cpu("1")
            .pod_annotation("example.com/note", "mine")
            .pod_spec(json!({
                "nodeSelector": {"kubernetes.io/os": "linux"},
                "tolerations": [{"key": "mine", "operator": "Exists"}],
            }));
        // Its LocalQueue comes later, so that the template is read before any start.
        let second = cluster.create(second).await?;
        let submitted = second.field("/spec/template").await?;

        cluster.create(local_queue("team", "team")).await?;
        let pods = first.wait_for_running_pods(1).await?;
        assert_eq!(pods[0].field("/spec/nodeName").await?, "reserved-1");
        cluster.create(local_queue("later", "team")).await?;
        let pods = second.wait_for_running_pods(1).await?;
        assert_eq!(pods[0].field("/spec/nodeName").await?, "spot-1");
        let labels = pods[0].field("/metadata/labels").await?;
        assert_eq!(labels["kueue.x-k8s.io/cluster-queue-name"], "team");
        assert_eq!(labels["kueue.x-k8s.io/local-queue-name"], "later");

        let workload = second.workload().await?;
        workload.patch(json!({"spec": {"active": false}})).await?;
        workload.wait_for_condition("QuotaReserved", "False").await?;
        assert_eq!(workload.wait_for_condition("Evicted", "True").await?.reason, "Deactivated");
        assert_eq!(second.field("/spec/suspend").await?, true);
        assert_eq!(second.field("/spec/template").await?, submitted);
        second.wait_for_running_pods(0).await?;

        first.succeed().await?;
        first.workload().await?.wait_for_condition("Finished", "True").await?;
        workload.patch(json!({"spec": {"active": true}})).await?;
        let pods = second.wait_for_running_pods(1).await?;
        assert_eq!(pods[0].field("/spec/nodeName").await?, "reserved-1");
        assert_eq!(second.wait_for_event("Stopped").await?, "The workload is deactivated");
        Ok(())
    })
}
