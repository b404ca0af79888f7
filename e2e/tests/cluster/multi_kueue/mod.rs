//! A manager and two workers, each a real control plane.

mod custom;
mod faults;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::batch::v1::Job;
use serde_json::json;
use sluice_crds::{MultiKueueCluster, WorkloadPriorityClass, keys};
use sluice_e2e::eventually;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

use crate::commands::{assert_says, say};

/// Waits until the owner's Workload is admitted, and returns the index of its worker.
async fn worker_of(owner: &Object) -> Result<usize> {
    let workload = owner.workload().await?;
    workload.wait_for_condition("Admitted", "True").await?;
    let name = workload.field("/status/clusterName").await?;
    ["worker-1", "worker-2"].iter().position(|it| name == *it).context("it names no worker")
}

async fn wait_until_empty(worker: &Cluster) -> Result<()> {
    eventually("the worker to have no copy", async || {
        let left = worker
            .kubectl()
            .run(&["get", "workloads,jobs,pods,statefulsets", "--output=name"])
            .await?;
        ensure!(left.is_empty(), "it has {left}");
        Ok(())
    })
    .await
}

#[test]
fn work_is_dispatched_followed_preempted_deleted_and_taken_from_a_lost_worker() -> Result<()> {
    let settings = "
integrations: {frameworks: [batch/job, pod, statefulset, leaderworkerset.x-k8s.io/leaderworkerset]}
multiKueue: {workerLostTimeout: 8s, externalFrameworks: [{name: Query.v1.example.com}]}";
    Fleet::run(settings, async |fleet| {
        let steps = Box::pin(async {
            dispatch_and_preempt(fleet).await?;
            run_pods(fleet).await?;
            lose_a_worker(fleet).await?;
            finish_unseen(fleet).await?;
            tokio::try_join!(custom::run_leader_worker_set(fleet), custom::run_query(fleet))?;
            rotate_credentials(fleet).await
        });
        Box::pin(custom::with_kinds(fleet, steps)).await
    })
}

async fn dispatch_and_preempt(Fleet { manager, workers, .. }: &Fleet) -> Result<()> {
    let alice = manager.user("alice").await?;
    let first = alice
        .create(
            job("first", "batch").cpu("2").pods(2).spec(json!({"ttlSecondsAfterFinished": 600})),
        )
        .await?;
    let on = worker_of(&first).await?;
    first.wait_for_field("/status/ready", 2).await?;
    let copy = workers[on].object::<Job>("first").await?.workload().await?;
    copy.wait_for_field("/metadata/annotations/sluice.dev~1user", "alice").await?;
    let sluice = manager.sluice(manager.kubectl()).await;
    assert_says(
        &say(&sluice, "explain job/first").await?,
        &["Worker cluster", &format!("worker-{}", on + 1)],
    );
    assert_says(&say(&sluice, "list workloads").await?, &["On worker cluster"]);

    let second = manager.create(job("second", "batch").cpu("2").pods(2)).await?;
    assert_eq!(worker_of(&second).await?, 1 - on);
    second.wait_for_field("/status/ready", 2).await?;
    let class = WorkloadPriorityClass { value: 100, ..Default::default() };
    let mut class = json!(class);
    class["metadata"]["name"] = json!("high");
    manager.create(class).await?;
    let urgent =
        manager.create(job("urgent", "batch").cpu("4").label(keys::PRIORITY_CLASS, "high")).await?;
    urgent.wait_for_field("/status/ready", 1).await?;
    let is_second = second.workload().await?.is("Preempted").await?;
    let (victim, other) = if is_second { (&second, &first) } else { (&first, &second) };
    victim.workload().await?.wait_for_condition("QuotaReserved", "False").await?;
    assert_eq!(victim.field("/status/active").await?, json!(null));

    urgent.delete().await?;
    victim.wait_for_field("/status/ready", 2).await?;
    for job in [victim, other] {
        workers[worker_of(job).await?].object::<Job>(job.name()).await?.succeed().await?;
        job.wait_for_condition("Complete", "True").await?;
        job.wait_for_field("/status/succeeded", 2).await?;
        job.workload().await?.wait_for_condition("Finished", "True").await?;
    }
    futures::future::try_join_all(workers.iter().map(wait_until_empty)).await.map(drop)
}

async fn run_pods(Fleet { manager, workers, .. }: &Fleet) -> Result<()> {
    let mut pods = vec![manager.create(pod("solo", "batch").cpu("1").run_for("1s")).await?];
    for name in ["member-a", "member-b"] {
        pods.push(
            manager.create(pod(name, "batch").cpu("1").group("group", 2).run_for("1s")).await?,
        );
    }
    let set = manager.create(stateful_set("db", "batch").cpu("1").pods(2)).await?;
    workers[worker_of(&set).await?].pods("db").wait_for([Running; 2]).await?;
    for pod in pods {
        pod.wait_for_field("/status/phase", "Succeeded").await?;
    }
    set.delete().await?;
    futures::future::try_join_all(workers.iter().map(wait_until_empty)).await.map(drop)
}

async fn lose_a_worker(Fleet { manager, workers, links }: &Fleet) -> Result<()> {
    let two_indexes = json!({"completions": 2, "completionMode": "Indexed"});
    let train = manager.create(job("train", "batch").cpu("1").spec(two_indexes)).await?;
    let lost = worker_of(&train).await?;
    let [first] = workers[lost].pods("train").wait_for([Running]).await?;
    first.succeed().await?;
    train.wait_for_field("/status/completedIndexes", "0").await?;
    links[lost].cut();
    let cluster = manager.object::<MultiKueueCluster>(&links[lost].name).await?;
    assert_eq!(
        cluster.wait_for_condition("Active", "False").await?.reason,
        "ClientConnectionFailed"
    );
    let [second] = workers[1 - lost].pods("train").wait_for([Running]).await?;
    assert!(second.name().starts_with("train-1-"), "{second} repeats a completion");
    assert!(
        train
            .workload()
            .await?
            .wait_for_event("EvictedDueToAdmissionCheck")
            .await?
            .contains("Admitting remote lost")
    );
    links[lost].restore();
    wait_until_empty(&workers[lost]).await?;
    train.delete().await?;
    wait_until_empty(&workers[1 - lost]).await
}

/// The copy ends and is deleted while the manager is down, so only its Workload says how it ended.
async fn finish_unseen(Fleet { manager, workers, .. }: &Fleet) -> Result<()> {
    let brief = manager.create(job("brief", "batch").cpu("1")).await?;
    let worker = &workers[worker_of(&brief).await?];
    brief.wait_for_field("/status/ready", 1).await?;
    manager.kill_operator().await;
    let copy = worker.object::<Job>("brief").await?;
    copy.succeed().await?;
    let workload = copy.workload().await?;
    workload.wait_for_condition("Finished", "True").await?;
    workload.patch(json!({"metadata": {"ownerReferences": null}})).await?;
    worker.kubectl().run(&["delete", "job/brief"]).await?;
    manager.start_operator().await?;
    brief.wait_for_condition("Complete", "True").await?;
    wait_until_empty(worker).await
}

/// M8 and M9.
async fn rotate_credentials(Fleet { manager, links, .. }: &Fleet) -> Result<()> {
    let (link, folder) = (&links[0], tempfile::tempdir()?);
    let cluster = manager.object::<MultiKueueCluster>(&link.name).await?;
    let good: serde_json::Value = serde_saphyr::from_str(&link.kubeconfig)?;
    let (mut with_exec, mut silent, mark) = (good.clone(), good.clone(), folder.path().join("ran"));
    with_exec["users"][0]["user"]["exec"] = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [mark]});
    link.register(manager.kubectl(), &with_exec.to_string()).await?;
    cluster.wait_for_message("Active", "False", "exec plugins are not allowed").await?;

    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    silent["clusters"][0]["cluster"]["server"] =
        json!(format!("https://{}", listener.local_addr()?));
    link.register(manager.kubectl(), &silent.to_string()).await?;
    let elsewhere = manager.create(job("elsewhere", "batch").cpu("1")).await?;
    assert_eq!((worker_of(&elsewhere).await?, mark.exists()), (1, false));

    link.register(manager.kubectl(), &link.kubeconfig).await?;
    cluster.wait_for_condition("Active", "True").await?;
    let token = good["users"][0]["user"]["token"].as_str().context("there is no token")?;
    let stored = manager
        .kubectl()
        .run(&["get", "multikueueclusters,workloads,events", "-A", "--output=json"])
        .await?;
    ensure!(
        !stored.contains(token) && !manager.operator_log()?.contains(token),
        "the token has leaked"
    );
    Ok(())
}
