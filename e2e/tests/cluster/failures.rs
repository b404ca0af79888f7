//! `PodsFailing`. The tests play the kubelet, since the simulated nodes run no containers.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::*;
use sluice_e2e::nodes::HANDS_OFF;

const FAILING: &str = "PodsFailing";

fn container(name: &str, restarts: u32, state: Value, last: Value) -> Value {
    json!([{"name": name, "image": "x", "imageID": "", "ready": false, "restartCount": restarts, "state": state, "lastState": last}])
}

fn ended(code: i32, reason: &str, message: &str) -> Value {
    json!({"terminated": {"exitCode": code, "reason": reason, "message": message}})
}

/// The pod whose name starts so, once it has a node.
async fn bound(cluster: &Cluster, prefix: &str) -> Result<Object> {
    let name = sluice_e2e::eventually("a pod to be bound", async || {
        let query = [
            "get",
            "pods",
            "--field-selector=spec.nodeName!=",
            "-o=jsonpath={.items[*].metadata.name}",
        ];
        let names = cluster.kubectl().run(&query).await?;
        let name = names.split(' ').find(|name| name.starts_with(prefix));
        name.map(str::to_owned).ok_or_else(|| anyhow::anyhow!("there are {names:?}"))
    });
    cluster.object::<Pod>(&name.await?).await
}

#[test]
fn the_evidence_outlives_a_jobs_pod_and_the_operator() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("a", "4").await?;
        let train = job("train", "a").cpu("1").pod_annotation(HANDS_OFF, "true");
        let train = train.pod_spec(json!({"initContainers": [{"name": "fetch", "image": "x"}]}));
        let job = cluster.create(train.spec(json!({"backoffLimit": 0}))).await?;
        let (pod, workload) = (bound(cluster, "train-").await?, job.workload().await?);

        let failed = container("fetch", 0, ended(2, "Error", "403\nfrom the store"), json!({}));
        pod.patch_status(json!({"status": {"phase": "Failed", "initContainerStatuses": failed}}))
            .await?;
        pod.delete().await?;
        pod.wait_until_gone().await?;
        workload.wait_for_condition("Finished", "True").await?;

        let failing = workload.wait_for_condition(FAILING, "True").await?;
        let message = format!(
            r#"1 failure: init container fetch of pod {} ended with exit code 2 (Error): "403\nfrom the store""#,
            pod.name()
        );
        assert_eq!((&*failing.reason, &failing.message), ("InitContainerFailed", &message));
        assert_eq!(job.wait_for_event(FAILING).await?, message);
        cluster.restart_operator().await?;
        assert_eq!(workload.wait_for_condition(FAILING, "True").await?, failing);
        Ok(())
    })
}

#[test]
fn a_refusal_to_create_pods_is_told_until_it_ends() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        cluster.create_queue("a", "4").await?;
        let hard = json!({"hard": {"pods": "1"}});
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": hard});
        let quota = cluster.create(quota).await?;
        quota.wait_for_field("/status/used/pods", "0").await?;
        let partly = cluster.create(job("partly", "a").pods(2)).await?;
        partly.wait_for_running_pods(1).await?;
        let set = cluster.create(stateful_set("db", "a")).await?;
        let elastic = job("elastic", "a").annotation(sluice_crds::keys::ELASTIC_JOB, "true");
        let elastic = cluster.create(elastic.pod_spec(json!({"serviceAccountName": "runner"}))).await?;

        let mut told = Vec::new();
        for (owner, cause) in
            [(&partly, "exceeded quota: few"), (&set, "exceeded quota: few"), (&elastic, "serviceaccount")]
        {
            let workload = owner.workload().await?;
            let failing = workload.wait_for_message(FAILING, "True", cause).await?;
            assert_eq!(failing.reason, "CreateRefused");
            assert_eq!(owner.wait_for_event(FAILING).await?, failing.message);
            told.push((owner, workload, failing));
        }

        cluster.kubectl().run(&["delete", "events", "--all"]).await?;
        cluster.restart_operator().await?;
        for (_, workload, failing) in &told {
            assert_eq!(workload.wait_for_condition(FAILING, "True").await?, *failing);
        }

        quota.delete().await?;
        cluster.kubectl().run(&["create", "serviceaccount", "runner"]).await?;
        for (owner, workload, _) in &told {
            // An edit spares the test the controller's backoff.
            owner.patch(json!({"metadata": {"annotations": {"example.com/retry": "now"}}})).await?;
            assert_eq!(workload.wait_for_condition(FAILING, "False").await?.reason, "Recovered");
        }
        Ok(())
    })
}
