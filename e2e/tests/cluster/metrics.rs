//! The metrics, as Prometheus would get them.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sluice_crds::{LocalQueue, keys};
use sluice_e2e::harness::*;
use sluice_e2e::{Port, Programs, eventually};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The body, and the HTTP status.
async fn scrape(port: &Port, token: &str) -> Result<(String, String)> {
    let mut curl = Command::new("curl");
    curl.args([
        "--disable",
        "--silent",
        "--insecure",
        "--noproxy",
        "*",
        "--write-out",
        "%{http_code}",
    ]);
    curl.arg("--header")
        .arg(format!("Authorization: Bearer {token}"))
        .arg(format!("https://{port}/metrics"));
    let mut body = String::from_utf8(curl.output().await.context("failed to start curl")?.stdout)?;
    let status = body.split_off(body.len().saturating_sub(3));
    Ok((body, status))
}

pub(crate) async fn promtool(args: &[&str], input: &str) -> Result<()> {
    let mut command = Command::new(Programs::prometheus()?.path("promtool")?);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("failed to start promtool")?;
    child.stdin.take().context("it has no input")?.write_all(input.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

#[test]
fn a_reader_gets_kueues_series_until_their_queue_goes() -> Result<()> {
    let port = Port::claim()?;
    let config = format!(
        "metrics: {{bindAddress: '{port}', enableClusterQueueResources: true}}\n\
         integrations: {{frameworks: [batch/job, pod]}}\n\
         fairSharing: {{preemptionStrategies: [LessThanInitialShare]}}\n\
         admissionFairSharing: {{usageSamplingInterval: 1h}}"
    );
    Scenario::default().config(&config).run(async |cluster| {
        let kubectl = cluster.kubectl();
        let token = kubectl.run(&["create", "token", "default"]).await?;
        assert_eq!(scrape(&port, "wrong").await?.1, "401");
        assert_eq!(scrape(&port, token.trim()).await?.1, "403");
        let reader = format!("--serviceaccount={}:default", cluster.namespace());
        kubectl.run(&["create", "clusterrolebinding", cluster.namespace(), "--clusterrole=kueue-metrics-reader", &reader]).await?;

        cluster.create(flavor("default")).await?;
        let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        let queue = cluster.create(cluster_queue("a").cpu("4").lending_limit("1").cohort("all").spec(preemption)).await?;
        cluster.create(local_queue("lq", "a")).await?;
        cluster.create(json!({"apiVersion": sluice_crds::API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": "high"}, "value": 9})).await?;
        let brief = cluster.create(pod("brief", "lq").run_for("0s")).await?;
        brief.workload().await?.wait_for_condition("Finished", "True").await?;
        let low = cluster.create(job("low", "lq").cpu("3")).await?;
        low.workload().await?.wait_for_condition("PodsReady", "True").await?;
        let high = cluster.create(job("high", "lq").cpu("2500m").label(keys::PRIORITY_CLASS, "high")).await?;
        high.wait_for_running_pods(1).await?;
        low.wait_until_waiting("more needed").await?;

        let other = cluster.create_queue("b", "1").await?;
        let elastic = job("elastic", "b").annotation(keys::ELASTIC_JOB, "true").spec(json!({"completions": 9}));
        let elastic = cluster.create(elastic).await?;
        elastic.wait_for_running_pods(1).await?;
        elastic.patch(json!({"spec": {"parallelism": 2}})).await?;

        let local = format!(r#"name="lq",namespace="{}""#, cluster.namespace());
        let expected = [
            r#"kueue_pending_workloads{cluster_queue="a",status="inadmissible"} 1"#,
            r#"kueue_pending_workloads{cluster_queue="a",status="active"} 0"#,
            r#"kueue_admitted_active_workloads{cluster_queue="a"} 1"#,
            r#"kueue_finished_workloads{cluster_queue="a"} 1"#,
            r#"kueue_admitted_workloads_total{cluster_queue="a",priority_class=""} 2"#,
            r#"kueue_admission_wait_time_seconds_count{cluster_queue="a",priority_class="high"} 1"#,
            r#"kueue_evicted_workloads_total{cluster_queue="a",priority_class="",reason="Preempted",underlying_cause=""} 1"#,
            r#"kueue_workload_eviction_latency_seconds_count{cluster_queue="a",reason="Preempted"} 1"#,
            r#"kueue_preempted_workloads_total{preempting_cluster_queue="a",reason="InClusterQueue"} 1"#,
            r#"kueue_cluster_queue_status{cluster_queue="a",status="active"} 1"#,
            r#"kueue_cluster_queue_resource_usage{cluster_queue="a",cohort="all",flavor="default",resource="cpu"} 2.5"#,
            r#"kueue_cluster_queue_resource_pending{cluster_queue="a",resource="cpu"} 3"#,
            r#"kueue_cohort_subtree_quota{cohort="all",flavor="default",resource="cpu"} 1"#,
            r#"kueue_replaced_workload_slices_total{cluster_queue="b"} 1"#,
            r#"kueue_cohort_subtree_admitted_workloads_total{cohort="all",priority_class="high"} 1"#,
            r#"kueue_workload_creation_latency_seconds_count{job_kind="Job"} 3"#,
            r#"kueue_pod_scheduling_gate_removal_seconds_count{cluster_queue="a",is_group="false",name="kueue.x-k8s.io/admission"} 1"#,
            &format!(r#"kueue_local_queue_pending_workloads{{{local},status="inadmissible"}} 1"#),
            &format!(r#"kueue_local_queue_finished_workloads_total{{{local},priority_class=""}} 1"#),
            r#"sluice_leader{replica_role="standalone"} 1"#,
        ];
        let text = eventually("the series to be right", async || {
            let (text, status) = scrape(&port, token.trim()).await?;
            let short = text.replace(r#",replica_role="standalone""#, "");
            let missing: Vec<_> = expected.iter().filter(|it| !short.lines().any(|line| line == **it)).collect();
            ensure!(missing.is_empty(), "{status} lacks {missing:#?}");
            Ok(text)
        })
        .await?;
        promtool(&["check", "metrics"], &text).await?;

        let locals = [cluster.object::<LocalQueue>("lq").await?, cluster.object::<LocalQueue>("b").await?];
        for object in [&low, &high, &elastic, &queue, &other].into_iter().chain(&locals) {
            object.delete().await?;
        }
        eventually("the series to go", async || {
            let (text, status) = scrape(&port, token.trim()).await?;
            let left: Vec<_> = text.lines().filter(|it| ["queue=", "cohort=", "namespace="].iter().any(|label| it.contains(label))).collect();
            ensure!(status == "200" && left.is_empty(), "{status} has {left:#?}");
            Ok(())
        })
        .await
    })
}
