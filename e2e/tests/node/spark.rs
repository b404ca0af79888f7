use anyhow::{Context, Result, ensure};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::Value;
use sluice_crds::Workload;
use sluice_e2e::harness::*;
use sluice_e2e::{RealNode, eventually, eventually_within};

use crate::spark_submit::{Application, PATIENCE, pods};
use crate::{log, on_node, shell_job};

const REPLACES: &str = "kueue.x-k8s.io/workload-slice-replacement-for";

#[test]
fn pi_waits_for_quota_and_runs_as_one_workload() -> Result<()> {
    with_spark(async |cluster, node, queue| {
        let blocker = hold_quota(cluster, "blocker").await?;
        let (mut pi, workload) =
            submit_and_wait(cluster, node, &["spark.executor.instances=2"]).await?;
        assert_eq!(describe(&workload).await?, "1 driver + 2 executor, submitted by alice");

        blocker.delete().await?;
        queue.wait_for_reserved("300m").await?;
        workload.wait_for_condition("Admitted", "True").await?;
        println!("  with the quota free it is admitted whole, and holds 300m of cpu");

        succeeds(cluster, &mut pi, &workload, queue).await?;
        assert_eq!(workloads_ever(cluster)?, [workload.name()]);
        println!("  it never had another Workload");
        Ok(())
    })
}

#[test]
fn pi_with_dynamic_allocation_grows_by_a_slice() -> Result<()> {
    with_spark(async |cluster, node, queue| {
        let blockers =
            [hold_quota(cluster, "blocker-1").await?, hold_quota(cluster, "blocker-2").await?];
        let settings = [
            "spark.dynamicAllocation.enabled=true",
            "spark.dynamicAllocation.shuffleTracking.enabled=true",
            "spark.dynamicAllocation.minExecutors=1",
            "spark.dynamicAllocation.maxExecutors=2",
        ];
        let (mut pi, first) = submit_and_wait(cluster, node, &settings).await?;
        assert_eq!(describe(&first).await?, "1 driver + 1 executor, submitted by alice");

        blockers[0].delete().await?;
        first.wait_for_condition("Admitted", "True").await?;
        println!("  with room for two pods it is admitted");
        let slice = slice_after(cluster, &first).await?;
        let waiting = slice.wait_until_waiting("cpu").await?;
        let grown = describe(&slice).await?;
        assert_eq!(grown, "1 driver + 2 executor, submitted by alice");
        let states = [PodState::Running, PodState::Running, PodState::Gated];
        let [.., gated] = cluster.pods("pi-").wait_for(states).await?;
        println!(
            "  Spark asks for more: {} is gated, and the slice {} ({grown}) waits: {:?}",
            gated.name(),
            slice.name(),
            waiting.message
        );

        blockers[1].delete().await?;
        slice.wait_for_condition("Admitted", "True").await?;
        let replaced = first.wait_for_condition("Finished", "True").await?;
        assert_eq!(replaced.reason, "WorkloadSliceReplaced");
        println!(
            "  with room for three the slice is admitted, and the first Workload ends as {}",
            replaced.reason
        );

        succeeds(cluster, &mut pi, &slice, queue).await?;
        assert_eq!(workloads_ever(cluster)?, [first.name(), slice.name()]);
        Ok(())
    })
}

#[test]
fn the_crash_of_executors_outlives_them() -> Result<()> {
    with_spark(async |cluster, node, queue| {
        let alice = cluster.user("alice").await?;
        let settings = ["spark.executor.extraJavaOptions=-javaagent:/no-such-agent.jar"];
        let mut pi = Application::submit(cluster, node, &alice, &settings).await?;
        let workload = pi.driver.workload().await?;
        let code = pi.finish().await?;
        assert_ne!(code, 0);
        let finished = workload.wait_for_condition("Finished", "True").await?;
        assert_eq!(finished.reason, "Failed");
        println!(
            "  the driver gave up with exit code {code}, and the Workload finished as {}",
            finished.reason
        );

        eventually("the executors to go", async || {
            ensure!(pods(cluster, "executor").await?.is_empty(), "some are left");
            Ok(())
        })
        .await?;
        queue.wait_for_reserved("0").await?;
        let writes = cluster.writes()?;
        let by_spark =
            writes.iter().filter(|it| it.user.ends_with(":spark") && it.resource == "pods");
        let created = by_spark.filter(|it| it.verb == "create" && it.code == 201).count();
        assert!(created > 2, "Spark replaced no executor");
        println!("  Spark created {created} executors, and none is left");

        let failing = workload.wait_for_message("PodsFailing", "True", "last log lines").await?;
        assert!(!failing.message.contains("no-such-agent"), "{}", failing.message);
        let log = pi.driver.field("/metadata/annotations/sluice.dev~1executor-log").await?;
        assert!(log.to_string().contains("manifest missing : /no-such-agent.jar"), "{log}");
        assert_eq!(failing.reason, "ContainerFailed");
        let code = failing.message.split("exit code ").nth(1).unwrap_or_default();
        assert_eq!(
            code.split(|c: char| !c.is_ascii_digit()).next(),
            Some("1"),
            "{}",
            failing.message
        );
        assert!(failing.message.contains("-exec-"), "{}", failing.message);
        println!("  the Workload still has PodsFailing, {}: {:?}", failing.reason, failing.message);
        Ok(())
    })
}

/// Gives `body` the ClusterQueue `a`, which has room for three pods.
fn with_spark(body: impl AsyncFnOnce(&Cluster, &RealNode, &Object) -> Result<()>) -> Result<()> {
    on_node(Scenario::default().flag("--spark"), async |cluster, node| {
        cluster.create(flavor("default")).await?;
        let queue = cluster_queue("a").cpu("300m").quota("default", "memory", "3Gi");
        let queue = cluster.create(queue).await?;
        cluster.create(local_queue("a", "a")).await?;
        queue.wait_for_condition("Active", "True").await?;
        let outcome = body(cluster, node, &queue).await;
        if outcome.is_err() {
            let args =
                ["logs", "--selector=spark-role", "--prefix", "--tail=40", "--ignore-errors"];
            let logs = cluster.kubectl().run(&args).await;
            println!("--- Spark's pods\n{}", logs.unwrap_or_else(|error| format!("{error:#}")));
        }
        outcome
    })
}

/// Takes the room of one pod, until the result is deleted.
async fn hold_quota(cluster: &Cluster, name: &str) -> Result<Object> {
    let job = cluster.create(shell_job(name, "a", "sleep inf")).await?;
    job.wait_for_running_pods(1).await?;
    Ok(job)
}

/// Submits as alice, to a queue that has room for the driver and not for all of its executors.
async fn submit_and_wait(
    cluster: &Cluster,
    node: &RealNode,
    settings: &[&str],
) -> Result<(Application, Object)> {
    let pi = Application::submit(cluster, node, &cluster.user("alice").await?, settings).await?;
    let workload = pi.driver.workload().await?;
    println!(
        "  spark-submit made the Workload {}: {}",
        workload.name(),
        describe(&workload).await?
    );
    let waiting = workload.wait_until_waiting("cpu").await?;
    cluster.pods("pi-").wait_for([PodState::Gated]).await?;
    println!("  the driver is gated, although it alone would fit: {:?}", waiting.message);
    Ok((pi, workload))
}

async fn succeeds(
    cluster: &Cluster,
    pi: &mut Application,
    workload: &Object,
    queue: &Object,
) -> Result<()> {
    let code = pi.finish().await?;
    let output = log(cluster, pi.driver.name()).await?;
    ensure!(code == 0, "the driver ended with exit code {code}");
    let result = output.lines().find(|line| line.starts_with("Pi is roughly 3.1"));
    let result = result.context("the driver printed no result")?;
    assert!(result.ends_with("from 2 executors"), "{result}");
    println!("  the driver printed {result:?}, and ended with exit code {code}");

    let finished = workload.wait_for_condition("Finished", "True").await?;
    assert_eq!(finished.reason, "Succeeded");
    queue.wait_for_reserved("0").await?;
    println!(
        "  {} finished as {}, and the queue has nothing reserved",
        workload.name(),
        finished.reason
    );
    Ok(())
}

/// A Workload's pod sets and submitter.
async fn describe(workload: &Object) -> Result<String> {
    let workload: Value = workload.get().await?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let pod_sets = workload["spec"]["podSets"].as_array().into_iter().flatten();
    let pod_sets: Vec<_> =
        pod_sets.map(|it| format!("{} {}", it["count"], text(&it["name"]))).collect();
    let submitter = text(&workload["metadata"]["annotations"]["sluice.dev/submitter"]);
    let submitter: Value = serde_json::from_str(&submitter).context("it has no submitter")?;
    Ok(format!("{}, submitted by {}", pod_sets.join(" + "), text(&submitter["user"])))
}

async fn slice_after(cluster: &Cluster, first: &Object) -> Result<Object> {
    let replaced = format!("{}/{}", cluster.namespace(), first.name());
    let workloads = Api::<Workload>::default_namespaced(cluster.client());
    let name = eventually_within(PATIENCE, "a slice", async || {
        let all = workloads.list_metadata(&ListParams::default()).await?;
        let slice = all.iter().find(|it| it.annotations().get(REPLACES) == Some(&replaced));
        Ok(slice.context("there is none")?.name_any())
    });
    cluster.object::<Workload>(&name.await?).await
}

/// The Workloads that were created in this test, in order, other than those of Jobs.
fn workloads_ever(cluster: &Cluster) -> Result<Vec<String>> {
    let writes = cluster.writes()?.into_iter();
    let created =
        writes.filter(|it| it.resource == "workloads" && it.verb == "create" && it.code == 201);
    Ok(created.map(|it| it.name).filter(|name| !name.starts_with("job-")).collect())
}
