//! v1beta1, through the API server.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use sluice_crds::{AdmissionCheck, ClusterQueue, Workload};
use sluice_e2e::harness::*;
use sluice_e2e::{eventually, workspace_path};

use super::apply_crds;

const QUEUES: &str = "
apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: default}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: AdmissionCheck
metadata: {name: budget}
spec: {controllerName: example.com/budget, retryDelayMinutes: 5}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: Cohort
metadata: {name: lab}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: old}
spec:
  cohort: lab
  namespaceSelector: {}
  flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}
  resourceGroups:
    - coveredResources: [cpu]
      flavors: [{name: default, resources: [{name: cpu, nominalQuota: 2, borrowingLimit: 1}]}]
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: LocalQueue
metadata: {name: old}
spec: {clusterQueue: old}
";

const WORKLOAD: &str = "
apiVersion: kueue.x-k8s.io/v1beta1
kind: Workload
metadata: {name: old}
spec:
  queueName: old
  priority: 7
  priorityClassName: high
  priorityClassSource: scheduling.k8s.io/priorityclass
  podSets:
    - template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 1}}}]}}
";

async fn as_v1beta1(cluster: &Cluster, plural: &str, name: &str) -> Result<Value> {
    let kind = format!("{plural}.v1beta1.kueue.x-k8s.io");
    Ok(serde_json::from_str(&cluster.kubectl().run(&["get", &kind, name, "-o", "json"]).await?)?)
}

/// The API server takes up a changed CRD a moment after it is stored.
async fn apply_when_converted(cluster: &Cluster, yaml: &str) -> Result<()> {
    eventually("conversion", async || cluster.kubectl().apply(yaml).await).await.map(drop)
}

#[test]
fn v1beta1_queues_work_and_an_outage_harms_only_them() -> Result<()> {
    scenario(async |cluster| {
        let kubectl = cluster.kubectl();
        // This takes the operator's URL out of the CRDs, and it has to put that back.
        apply_crds(cluster).await?;
        apply_when_converted(cluster, QUEUES).await?;
        let queue = cluster.object::<ClusterQueue>("old").await?;
        assert_eq!(queue.field("/spec/cohortName").await?, "lab");
        assert_eq!(queue.field("/spec/flavorFungibility/whenCanPreempt").await?, "MayStopSearch");
        let check = cluster.object::<AdmissionCheck>("budget").await?;
        assert_eq!(check.field("/spec").await?, json!({"controllerName": "example.com/budget"}));

        let running = cluster.create(job("j", "old").cpu("1")).await?;
        running.wait_for_running_pods(1).await?;
        eventually("the usage under its old name", async || {
            let local = as_v1beta1(cluster, "localqueues", "old").await?;
            ensure!(local["status"]["flavorUsage"][0]["resources"][0]["total"] == "1", "{local}");
            Ok(())
        })
        .await?;
        assert_eq!(as_v1beta1(cluster, "clusterqueues", "old").await?["spec"]["cohort"], "lab");
        for (sound, broken, refusal) in [
            ("  cohort: lab\n", "", "must be nil when cohort is empty"),
            ("{name: cpu,", "{name: memory,", "must match the name in coveredResources"),
        ] {
            let said = kubectl.apply_refused(&QUEUES.replace(sound, broken)).await?;
            assert!(said.contains(refusal), "{said}");
        }

        kubectl.run(&["create", "namespace", "doomed"]).await?;
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}});
        let owner = cluster.create(owner).await?;
        let uid = owner.field("/metadata/uid").await?;
        let reference =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid});
        let old = || {
            local_queue("extra", "old")
                .merge(json!({"apiVersion": sluice_crds::v1beta1::API_VERSION}))
        };
        cluster.create(old().namespace("doomed")).await?;
        cluster.create(old().merge(json!({"metadata": {"ownerReferences": [reference]}}))).await?;

        cluster.kill_operator().await;
        let refusal = as_v1beta1(cluster, "clusterqueues", "old").await.err();
        assert!(format!("{refusal:?}").contains("conversion webhook"), "{refusal:?}");
        queue.patch(json!({"metadata": {"labels": {"edited": "yes"}}})).await?;
        cluster.create(local_queue("new", "old")).await?;
        owner.delete().await?;
        cluster.object::<sluice_crds::LocalQueue>("extra").await?.wait_until_gone().await?;
        let namespace = cluster.object::<Namespace>("doomed").await?;
        namespace.delete().await?;
        namespace.wait_until_gone().await
    })
}

#[test]
fn the_overlay_serves_workloads_that_are_stored_as_v1beta1() -> Result<()> {
    scenario(async |cluster| {
        let kubectl = cluster.kubectl();
        let overlay = tempfile::tempdir_in(workspace_path("target"))?;
        let kustomization = "resources: [../../config/crd]\ncomponents: [../../config/components/workload-v1beta1]\n";
        std::fs::write(overlay.path().join("kustomization.yaml"), kustomization)?;
        let apply_overlay = ["apply", "-k", &overlay.path().to_string_lossy()];
        kubectl.run(&apply_overlay).await?;

        // As a Kueue that stored v1beta1 would have left it.
        let name = "workloads.kueue.x-k8s.io";
        let store_old = json!([
            {"op": "replace", "path": "/spec/versions/0/storage", "value": false},
            {"op": "replace", "path": "/spec/versions/1/storage", "value": true},
        ]);
        kubectl.run(&["patch", "crd", name, "--type=json", "-p", &store_old.to_string()]).await?;
        apply_when_converted(cluster, QUEUES).await?;
        apply_when_converted(cluster, WORKLOAD).await?;
        let workload = cluster.object::<Workload>("old").await?;
        workload.wait_for_condition("Admitted", "True").await?;
        cluster.wait_for_rest().await?;
        cluster.kill_operator().await;

        let shipped = workspace_path("charts/sluice/files/crd/crds.yaml");
        let refusal = kubectl.run_refused(&["apply", "-f", &shipped.to_string_lossy()]).await?;
        assert!(refusal.contains("storedVersions"), "{refusal}");
        kubectl.run(&apply_overlay).await?;
        // It can list the Workloads only through its own conversion.
        cluster.start_operator().await?;
        let class = json!({"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "high"});
        workload.wait_for_field("/spec/priorityClassRef", class).await?;
        assert_eq!(
            as_v1beta1(cluster, "workloads", "old").await?["spec"]["priorityClassName"],
            "high"
        );
        let refusal = kubectl.apply_refused(&WORKLOAD.replace("high", "low")).await?;
        assert!(refusal.contains("immutable while workload quota reserved"), "{refusal}");

        // The documented way off the overlay.
        kubectl.run(&["annotate", "workloads", "-A", "--all", "sluice.dev/rewritten=true"]).await?;
        let definition = cluster.object::<CustomResourceDefinition>(name).await?;
        definition.patch_status(json!({"status": {"storedVersions": ["v1beta2"]}})).await?;
        apply_crds(cluster).await?;
        assert_eq!(definition.field("/spec/versions/1").await?, Value::Null);
        workload.wait_for_field("/spec/priorityClassRef/name", "high").await
    })
}
