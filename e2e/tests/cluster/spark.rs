//! A Spark driver and its executors are queued as one unit.

mod client_mode;
pub(crate) mod submit;
mod users;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{Object, Scenario, cluster_queue, flavor, job, local_queue};
use sluice_e2e::{OperatorConfig, eventually};

use self::submit::{Application, create_queue, driver, volume, wait_until_running};

const GATES: &str = "/spec/schedulingGates";

fn spark() -> Scenario {
    Scenario::default().flag("--spark")
}

/// Waits until the driver's unfinished Workloads have these numbers of executors, in ascending order.
async fn wait_for_sizes(driver: &Object, wanted: &[u64]) -> Result<()> {
    eventually(&format!("{driver} to have Workloads of {wanted:?}"), async || {
        let mut sizes = Vec::new();
        for workload in driver.workloads().await? {
            if !workload.is("Finished").await? {
                sizes.extend(workload.field("/spec/podSets/1/count").await?.as_u64());
            }
        }
        sizes.sort_unstable();
        ensure!(sizes == wanted, "they are of {sizes:?}");
        Ok(())
    })
    .await
}

#[track_caller]
fn assert_contains(text: impl std::fmt::Debug, fragment: &str) {
    assert!(format!("{text:?}").contains(fragment), "{fragment:?} is not in {text:?}");
}

#[test]
fn an_executor_runs_only_as_what_it_really_is_and_eviction_stops_them_all() -> Result<()> {
    spark().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        let taint = json!({"key": "spot", "value": "true", "effect": "NoSchedule"});
        cluster.create(flavor("default").node_label("pool", "reserved")).await?;
        cluster.create(flavor("spot").node_label("pool", "spot").spec(json!({"nodeTaints": [taint]}))).await?;
        let queue = cluster_queue("a").cpu("2").quota("default", "memory", "1Ti");
        let queue = queue.quota("spot", "cpu", "4").quota("spot", "memory", "1Ti");
        let preemption = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
        let queue = cluster.create(queue.spec(preemption)).await?;
        cluster.create(local_queue("a", "a")).await?;
        let on_spot = json!({"nodeSelector": {"pool": "spot"}, "tolerations": [taint]});

        // The executors' pod template chooses their flavor.
        let alice = cluster.user("alice").await?;
        let volumes = [volume("spark-conf-volume-driver", "spark-drv-pi-conf-map"), volume("pod-template-volume", "pi-podspec-configmap")];
        let pi = Application::begin(&alice, driver("pi").queue("a").spec(json!({"volumes": volumes}))).await?;
        pi.configure(&alice, "").await?;
        let template = json!({"podspec-configmap-key": json!({"spec": on_spot}).to_string()});
        alice.create(pi.config_map("pi-podspec-configmap", template)).await?;
        let inside = pi.started(cluster).await?;
        let workload = pi.driver.workload().await?;
        workload.wait_for_field("/status/admission/podSetAssignments/1/flavors/cpu", "spot").await?;

        let misplaced = pi.executor(1, "1").spec(json!({"nodeSelector": {"pool": "on-demand"}}));
        let misplaced = inside.create(misplaced).await?;
        assert_contains(misplaced.wait_for_event("PodNotCovered").await?, "nodeSelector sets pool");
        misplaced.delete().await?;

        let blocker = cluster.create(job("blocker", "a").cpu("1").pod_spec(on_spot.clone())).await?;
        blocker.wait_for_running_pods(1).await?;
        // The first takes all that is reserved for the two.
        wait_until_running(&inside.create(pi.executor(2, "2").spec(on_spot.clone())).await?).await?;
        let large = inside.create(pi.executor(3, "2").spec(on_spot.clone())).await?;
        assert_contains(large.wait_for_event("PodNotCovered").await?, "requests 2 of cpu, and 0 is reserved");
        wait_for_sizes(&pi.driver, &[2, 2]).await?;
        cluster.pods("pi-").wait_for([Running, Running, Gated]).await?;
        blocker.succeed().await?;
        wait_until_running(&large).await?;
        queue.wait_for_field("/status/flavorsReservation/1/resources/0/total", "4").await?;

        // In client mode nobody queued the driver, and a labelled executor is a Pod like any other.
        let client = Application::begin(&alice, driver("client")).await?;
        let free = alice.create(client.executor(1, "1")).await?;
        assert_eq!(free.field(GATES).await?, Value::Null);
        let plain = alice.create(client.executor(2, "1").queue("a")).await?;
        plain.workload().await?.wait_for_condition("Admitted", "True").await?;

        let class = json!({"apiVersion": sluice_crds::API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": "high"}, "value": 9});
        cluster.create(class).await?;
        let urgent = job("urgent", "a").cpu("3").pod_spec(on_spot).label(keys::PRIORITY_CLASS, "high");
        cluster.create(urgent).await?.wait_for_running_pods(1).await?;
        cluster.pods("pi-").wait_for([]).await?;
        Ok(())
    })
}

#[test]
fn a_driver_that_cannot_be_sized_stays_gated_says_why_and_can_be_deleted() -> Result<()> {
    spark().run(async |cluster| {
        let alice = cluster.user("alice").await?;
        let lost = Application::begin(&alice, driver("lost").queue("a")).await?;
        let late = Application::begin(&alice, driver("late").queue("a")).await?;
        let broken = Application::submit(&alice, "broken", "executor.memory=lots").await?;
        let empty = json!({"volumes": [{"name": "spark-conf-volume-driver", "emptyDir": {}}]});
        let bare = alice.create(driver("bare").queue("a").spec(empty)).await?;
        let queue = create_queue(cluster, "10").await?;
        for (driver, cause) in [
            (&bare, "no ConfigMap volume spark-conf-volume-driver"),
            (&broken.driver, "spark.executor.memory is"),
            (&lost.driver, "spark-drv-lost-conf-map does not exist"),
        ] {
            assert_contains(driver.wait_for_event("SparkSizeUnknown").await?, cause);
            assert!(!driver.field(GATES).await?.is_null() && driver.workloads().await?.is_empty());
            driver.delete().await?;
            driver.wait_until_gone().await?;
        }

        late.configure(&alice, "executor.instances=1").await?;
        let inside = late.started(cluster).await?;
        wait_until_running(&inside.create(late.executor(1, "1")).await?).await?;
        queue.wait_for_reserved("2").await?;
        late.driver.delete().await?;
        cluster.pods("late-").wait_for([]).await?;
        queue.wait_for_reserved("0").await
    })
}
