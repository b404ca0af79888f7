//! Memory with large templates, and on a cluster with a great many objects.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kube::api::DynamicObject;
use serde_json::{Value, json};
use sluice_e2e::harness::{cluster_queue, job, plain_pod, workload};
use sluice_e2e::{Operator, OperatorConfig, eventually_within};

use crate::api::{CLUSTER_QUEUES, JOBS, PODS, WORKLOADS};
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure};
use crate::testbed::{Testbed, TestbedPaths};

pub(crate) const TEMPLATES_CONFIG: &str = OperatorConfig::EVERY_KIND;
pub(crate) const LARGEST_CONFIG: &str = "leaderElection: {leaderElect: true}";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kueue-system/leases";
const LEASE: &str = "c1f6bfd2.kueue.x-k8s.io";
const PATIENCE: Duration = Duration::from_mins(15);

/// Jobs that wait, and then pods of a StatefulSet that is in no queue, each with an annotation of 100 KB.
/// A first batch of each pays for the buffers that such objects pass through, and is not counted.
pub(crate) async fn templates(testbed: &mut Testbed, count: usize) -> Result<Vec<Figure>> {
    testbed.sandbox.stop_controllers();
    testbed.start_with_queues([cluster_queue("full").cpu("1").into()]).await?;
    testbed.api.create(WORKLOADS, workload("holder", "full").cpu("1")).await?;
    let (api, note, mut peaks) = (&testbed.api, "x".repeat(100_000), Vec::new());
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db", "controller": true});
    for (jobs, pods) in
        [(0..count / 4, 0..count / 4), (count..2 * count, 0..0), (0..0, count..2 * count)]
    {
        eprintln!("  creating {} Jobs and {} pods", jobs.len(), pods.len());
        for n in jobs {
            api.create(
                JOBS,
                job(&format!("job-{n}"), "full").cpu("1").pod_annotation("note", &note),
            )
            .await?;
        }
        let pod = |n| {
            plain_pod(&format!("db-{n}"))
                .annotation("note", &note)
                .merge(json!({"metadata": {"ownerReferences": [set]}}))
        };
        for n in pods {
            api.create(PODS, pod(n)).await?;
        }
        testbed.wait_for_rest().await?;
        peaks.push(peak_mebibytes(testbed.operator.pid()?)?);
    }
    wait_for_pending(testbed, count + count / 4).await?;
    let [job, pod] = [1, 2].map(|batch| (peaks[batch] - peaks[batch - 1]) * 1024.0 / count as f64);
    Ok(vec![
        figure("Memory for each waiting Job, KiB", job).at_most(10.0),
        figure("Memory for each pod, KiB", pod).at_most(0.5),
    ])
}

/// So many Jobs wait, with templates of 5 KB, and twice as many pods belong to no queue. They are copies of real ones.
pub(crate) async fn largest(
    testbed: &mut Testbed,
    paths: &TestbedPaths,
    jobs: usize,
) -> Result<Vec<Figure>> {
    testbed.sandbox.stop_controllers();
    let queues = [cluster_queue("full").cpu("1"), cluster_queue("free").cpu("1")];
    testbed.start_with_queues(queues.map(Value::from)).await?;
    let api = testbed.api.clone();
    // It sorts after the Workload that is copied.
    api.create(WORKLOADS, workload("working", "full").cpu("1")).await?;
    let mut first = Value::from(job("original", "full").cpu("1"));
    let setting = |n| json!({"name": format!("SETTING_{n}"), "value": "v".repeat(64)});
    first["spec"]["template"]["spec"]["containers"][0]["env"] = (0..50).map(setting).collect();
    let job_uid = api.create(JOBS, first).await?.uid;
    api.create(PODS, plain_pod("original").cpu("1")).await?;
    wait_for_pending(testbed, 1).await?;
    testbed.wait_for_rest().await?;
    testbed.operator.terminate().await?;

    eprintln!("  storing {jobs} Jobs with their Workloads, and {} pods", 2 * jobs);
    for (kind, path, count) in
        [("Job", JOBS, jobs), ("Workload", WORKLOADS, jobs), ("Pod", PODS, 2 * jobs)]
    {
        let list: Value = serde_json::from_str(&api.get(path).await?)?;
        let mut original = list["items"][0].clone();
        (original["apiVersion"], original["kind"]) = (list["apiVersion"].clone(), json!(kind));
        original["metadata"]["resourceVersion"].take();
        let (uid, text) =
            (original["metadata"]["uid"].as_str().context("it has no UID")?, original.to_string());
        let copy = |n: usize| {
            let numbered = |uid: &str| format!("{}{n:012}", &uid[..24]);
            let text = text
                .replace("original", &format!("copy-{n}"))
                .replace(&job_uid, &numbered(&job_uid));
            serde_json::from_str::<DynamicObject>(&text.replace(uid, &numbered(uid))).ok()
        };
        testbed.sandbox.store_in_etcd((1..count).filter_map(copy)).await?;
    }

    eprintln!("  starting a leader");
    let start = Instant::now();
    testbed.operator.spawn()?;
    wait_for_pending(testbed, jobs).await?;
    let restart = start.elapsed().as_secs_f64();
    testbed.wait_for_rest().await?;
    let leader_memory = peak_mebibytes(testbed.operator.pid()?)?;

    eprintln!("  starting a standby");
    let config = OperatorConfig::from_yaml(LARGEST_CONFIG)?;
    let mut standby =
        Operator::new(&testbed.sandbox, &paths.operator, config, &paths.state.join("standby.log"))?;
    standby.spawn()?;
    eventually_within(PATIENCE, "the standby to be ready", async || standby.ensure_ready().await)
        .await?;
    // The hold leaves a Workload for the next leader to admit.
    api.patch(CLUSTER_QUEUES, "free", &json!({"spec": {"stopPolicy": "Hold"}})).await?;
    testbed.wait_for_rest().await?;
    api.create(WORKLOADS, workload("next", "free").cpu("1")).await?;
    let holder = async || {
        anyhow::Ok(serde_json::from_str::<Value>(&api.get(&format!("{LEASES}/{LEASE}")).await?)?["spec"]["holderIdentity"].take())
    };
    let leader = holder().await?;
    testbed.operator.uninstall().await?;
    api.patch(CLUSTER_QUEUES, "free", &json!({"spec": {"stopPolicy": "None"}})).await?;
    let release = json!({"spec": {"holderIdentity": ""}});
    api.patch(LEASES, LEASE, &release).await?;
    eventually_within(PATIENCE, "the Lease to be taken", async || {
        ensure!(![&leader, &json!("")].contains(&&holder().await?), "it is not");
        Ok(())
    })
    .await?;
    let taken = Instant::now();
    eventually_within(PATIENCE, "an admission", async || {
        ensure!(
            api.get(&format!("{WORKLOADS}/next")).await?.contains("Quota reserved"),
            "it waits"
        );
        Ok(())
    })
    .await?;
    let takeover = taken.elapsed().as_secs_f64();
    testbed.wait_for_rest().await?;
    let mut figures = vec![
        figure("From the Lease to an admission, s", takeover).at_most(5.0),
        figure("From a start to the queue's status, s", restart),
        figure("Peak memory from a start, MiB", leader_memory).at_most(400.0),
        figure("Peak memory through a takeover, MiB", peak_mebibytes(standby.pid()?)?)
            .at_most(400.0),
    ];
    figures.extend(testbed.longest_turn(&["sluice.log", "standby.log"])?);
    Ok(figures)
}

async fn wait_for_pending(testbed: &Testbed, count: usize) -> Result<()> {
    let check = async || testbed.api.ensure_pending("full", count).await;
    eventually_within(PATIENCE, "all Jobs to wait", check).await
}
