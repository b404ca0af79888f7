//! The kinds from CRDs, with stand-ins for their controllers.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

const API_VERSION: &str = "jobset.x-k8s.io/v1alpha2";
const TEMPLATE: &str = "/spec/replicatedJobs/0/template/spec/template";

const FRAMEWORKS: &str = "integrations: {frameworks: [batch/job, pod, jobset.x-k8s.io/jobset, ray.io/rayjob, ray.io/raycluster, kubeflow.org/pytorchjob, leaderworkerset.x-k8s.io/leaderworkerset]}";

/// Has a queue of its own, which it fills.
async fn admit_preempt_and_return(
    cluster: &Cluster,
    alice: &Actor<'_>,
    kind: StandIn,
) -> Result<()> {
    let name = &format!("{kind:?}").to_lowercase();
    let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    let queue = cluster.create(cluster_queue(name).cpu("2").spec(preemption)).await?;
    cluster.create(local_queue(name, name)).await?;
    let (work, pods) =
        (alice.create(kind.like(job(name, name).cpu("1").pods(2))).await?, cluster.pods(name));
    let [first, _] = pods.wait_for([Running; 2]).await?;
    assert_eq!(first.field("/spec/nodeSelector/pool").await?, "reserved");
    queue.wait_for_field("/status/admittedWorkloads", 1).await?;
    let (own, before) = (work.workload().await?, pods.uids().await?);
    own.wait_for_condition("PodsReady", "True").await?;
    assert!(
        own.field("/metadata/annotations").await?[keys::SUBMITTER].to_string().contains("alice")
    );

    let urgent = cluster
        .create(workload(&format!("urgent-{name}"), name).cpu("2").spec(json!({"priority": 9})))
        .await?;
    urgent.wait_for_condition("Admitted", "True").await?;
    own.wait_for_condition("Preempted", "True").await?;
    pods.wait_until_replaced(&before).await?;
    let answer =
        cluster.sluice(alice.kubectl()).await.run(&["explain", &format!("{name}/{name}")]).await?;
    ensure!(answer.contains("Preempted by"), "{answer}");

    urgent.delete().await?;
    pods.wait_for([Running; 2]).await?;
    own.wait_for_condition("Admitted", "True").await?;
    assert_eq!(work.workloads().await?.len(), 1);
    queue.wait_for_field("/status/pendingWorkloads", 0).await?;
    queue.wait_for_reserved("2").await
}

#[test]
fn each_kind_is_admitted_preempted_and_admitted_again() -> Result<()> {
    use StandIn::*;
    Scenario::default().config(FRAMEWORKS).run(async |cluster| {
        cluster.create(flavor("default").node_label("pool", "reserved")).await?;
        let (alice, job_kind) =
            (cluster.user("alice").await?, cluster.create(StandIn::job_kind()).await?);
        job_kind.wait_for_message("Active", "False", "No CRD renders.example.com").await?;
        let body = async {
            job_kind.wait_for_message("Active", "False", "may not get, list, watch, patch").await?;
            let rights = cluster.create(StandIn::rights()).await?;
            job_kind.wait_for_condition("Active", "True").await?;
            let kinds = [JobSet, RayJob, PyTorchJob, LeaderWorkerSet, Render];
            try_join_all(kinds.map(|kind| admit_preempt_and_return(cluster, &alice, kind))).await?;

            let running = cluster.pods("").uids().await?;
            job_kind.delete().await?;
            job_kind.wait_for_message("Active", "True", "is deleted once no job").await?;
            cluster.restart_operator().await?;
            cluster.wait_for_rest().await?;
            assert_eq!(cluster.pods("").uids().await?, running);
            cluster.kubectl().run(&["delete", "render/render"]).await?;
            job_kind.wait_until_gone().await?;
            rights.delete().await
        };
        cluster
            .with_stand_ins(
                &[JobSet, RayJob, RayCluster, PyTorchJob, LeaderWorkerSet, Render],
                body,
            )
            .await
    })
}

#[test]
fn k30_a_job_set_is_queued_while_its_crd_is_installed_and_jobs_run_before_and_after() -> Result<()>
{
    let config = "integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset]}";
    Scenario::default().config(config).run(async |cluster| {
        let queue = cluster.create_queue("team", "2").await?;
        let first = cluster.create(job("first", "team").cpu("1")).await?;
        first.wait_for_running_pods(1).await?;

        let crd = cluster.install(StandIn::JobSet).await?;
        let workers = Value::from(job("workers", "team").cpu("1").pods(2));
        let role = json!({"name": "workers", "replicas": 1, "template": {"spec": workers["spec"]}});
        let manifest = json!({
            "apiVersion": API_VERSION,
            "kind": "JobSet",
            "metadata": {"name": "train", "labels": {keys::QUEUE_NAME: "team"}},
            "spec": {"replicatedJobs": [role]},
        });
        let set = cluster.create(manifest.clone()).await?;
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
