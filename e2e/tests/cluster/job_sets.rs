//! A kind from a CRD. The test plays the JobSet controller.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::{Scenario, job};

const API_VERSION: &str = "jobset.x-k8s.io/v1alpha2";
const TEMPLATE: &str = "/spec/replicatedJobs/0/template/spec/template";

fn crd() -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1alpha2",
        "served": true,
        "storage": true,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    });
    let names = json!({"kind": "JobSet", "plural": "jobsets"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "jobsets.jobset.x-k8s.io"},
        "spec": {"group": "jobset.x-k8s.io", "names": names, "scope": "Namespaced", "versions": [version]},
    })
}

#[test]
fn a_job_set_is_queued_while_its_crd_is_installed_and_jobs_run_before_and_after() -> Result<()> {
    let config = "integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset]}";
    Scenario::default().config(config).run(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        let first = cluster.create(job("first", "team").cpu("1")).await?;
        first.wait_for_running_pods(1).await?;

        let crd = cluster.create(crd()).await?;
        let workers = Value::from(job("workers", "team").cpu("1").pods(2));
        let role = json!({"name": "workers", "replicas": 1, "template": {"spec": workers["spec"]}});
        let manifest = json!({
            "apiVersion": API_VERSION,
            "kind": "JobSet",
            "metadata": {"name": "train", "labels": {keys::QUEUE_NAME: "team"}},
            "spec": {"replicatedJobs": [role]},
        });
        let set = eventually("the CRD to be served", async || cluster.create(manifest.clone()).await).await?;
        assert_eq!(set.field("/spec/suspend").await?, true);
        let workload = set.workload().await?;
        workload.wait_for_message("QuotaReserved", "False", "1 more needed").await?;
        first.succeed().await?;
        set.wait_for_field("/spec/suspend", false).await?;

        let uid = set.field("/metadata/uid").await?;
        let controller = json!({"apiVersion": API_VERSION, "kind": "JobSet", "name": "train", "uid": uid, "controller": true});
        let child = job("workers", "team").pods(2).merge(json!({
            "metadata": {"ownerReferences": [controller]},
            "spec": {"template": set.field(TEMPLATE).await?},
        }));
        let child = cluster.create(child).await?;
        child.wait_for_running_pods(2).await?;
        cluster.kubectl().apply(&manifest.to_string()).await?;
        cluster.restart_operator().await?;
        cluster.wait_for_rest().await?;
        assert!(child.workloads().await?.is_empty());
        assert_eq!(set.field("/spec/suspend").await?, false);
        queue.wait_for_reserved("2").await?;

        let sluice = cluster.sluice(cluster.kubectl()).await;
        assert!(sluice.run(&["explain", "jobset/train"]).await?.contains("Workload jobset-train-"));
        sluice.run(&["stop", "jobset/train"]).await?;
        set.wait_for_field("/spec/suspend", true).await?;
        child.wait_for_field("/spec/suspend", true).await?;
        queue.wait_for_reserved("0").await?;
        assert_eq!(set.field(TEMPLATE).await?["metadata"]["labels"], json!({}));

        crd.delete().await?;
        crd.wait_until_gone().await?;
        // The garbage collector may not have learnt of the kind in the short time that it existed.
        for leftover in [workload, child] {
            leftover.delete().await.ok();
            leftover.wait_until_gone().await?;
        }
        cluster.create(job("last", "team").cpu("2")).await?.wait_for_running_pods(1).await?;
        Ok(())
    })
}
