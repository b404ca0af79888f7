//! A Spark driver and its executors are queued as one unit.

mod client_mode;
mod counts;
mod prepare;
pub(crate) mod submit;
mod users;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_crds::{LocalQueue, keys};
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
fn an_application_waits_whole_and_its_executors_and_their_replacements_share_one_workload()
-> Result<()> {
    spark().run(async |cluster| {
        let recording = cluster.record().await?;
        let queue = create_queue(cluster, "3").await?;
        let blocker = cluster.create(job("blocker", "a").cpu("1")).await?;
        queue.wait_for_reserved("1").await?;
        let alice = cluster.user("alice").await?;
        let pi = Application::submit(&alice, "pi", "").await?;
        let workload = pi.driver.workload().await?;
        workload.wait_until_waiting("1 more needed").await?;
        cluster.pods("pi-").wait_for([Gated]).await?;
        let events = pi.driver.events().await?;
        assert!(events.iter().all(|it| it.type_.as_deref() == Some("Normal")), "{events:?}");

        blocker.succeed().await?;
        let inside = pi.started(cluster).await?;
        queue.wait_for_reserved("3").await?;
        let executors = cluster.pods("pi-exec");
        inside.create(pi.executor(1, "1")).await?;
        inside.create(pi.executor(2, "1").queue("elsewhere")).await?;
        let [first, second] = executors.wait_for([Running; 2]).await?;
        for pod in [&pi.driver, &second] {
            assert_eq!(pod.field("/spec/nodeSelector/pool").await?, "reserved");
            assert_eq!(pod.field("/metadata/finalizers").await?, Value::Null);
            let policy = pod.field("/spec/containers/0/terminationMessagePolicy").await?;
            assert_eq!(policy, "FallbackToLogsOnError");
        }

        // A replacement that comes early asks for quota, and takes the place if that is free first.
        let third = inside.create(pi.executor(3, "1")).await?;
        wait_for_sizes(&pi.driver, &[2, 3]).await?;
        for change in [
            json!({"labels": {"spark-role": null}}),
            json!({"annotations": {keys::SPARK_ROLE: "driver"}}),
            json!({"ownerReferences": null}),
        ] {
            assert_contains(third.patch(json!({"metadata": change})).await, "is immutable");
        }
        assert_contains(third.patch(json!({"spec": {"schedulingGates": null}})).await, "by hand");
        first.fail().await?;
        executors.wait_for([Running, Running, Failed]).await?;
        wait_for_sizes(&pi.driver, &[2]).await?;
        assert_eq!(pi.driver.workloads().await?.len(), 1);

        // Executors stay under control when the namespace loses its last LocalQueue.
        let local = cluster.object::<LocalQueue>("a").await?;
        local.delete().await?;
        local.wait_until_gone().await?;
        cluster.restart_operator().await?;
        inside.create(pi.executor(4, "1")).await?;
        executors.wait_for([Running, Running, Gated, Failed]).await?;

        // A driver that is killed has no time to delete its executors.
        pi.driver.fail().await?;
        assert_eq!(workload.wait_for_condition("Finished", "True").await?.reason, "Failed");
        executors.wait_for([Failed]).await?;
        queue.wait_for_reserved("0").await?;
        recording.ensure_always_covered().await
    })
}

#[test]
fn ten_applications_that_arrive_together_run_three_at_a_time_and_all_finish() -> Result<()> {
    spark().run(async |cluster| {
        let recording = cluster.record().await?;
        let queue = create_queue(cluster, "10").await?;
        let alice = cluster.user("alice").await?;
        let names: Vec<_> = (0..10).map(|index| format!("app{index}")).collect();
        let submissions =
            names.iter().map(|name| Application::submit(&alice, name, "executor.instances=2"));
        let mut waiting = try_join_all(submissions).await?;
        for wave in [3, 3, 3, 1] {
            queue.wait_for_field("/status/pendingWorkloads", waiting.len() - wave).await?;
            let ungated = eventually("the next drivers to start", async || {
                let mut ungated = Vec::new();
                for application in &waiting {
                    ungated.push(application.driver.field(GATES).await?.is_null());
                }
                ensure!(ungated.iter().filter(|it| **it).count() == wave, "{ungated:?}");
                Ok(ungated)
            });
            let mut ungated = ungated.await?.into_iter();
            let running: Vec<_> =
                waiting.extract_if(.., |_| ungated.next() == Some(true)).collect();
            for application in &running {
                let inside = application.started(cluster).await?;
                for id in [1, 2] {
                    inside.create(application.executor(id, "1")).await?;
                }
            }
            try_join_all(running.iter().map(|it| it.driver.wait_for_running_pods(2))).await?;
            for application in &running {
                application.driver.succeed().await?;
            }
            for application in &running {
                let workload = application.driver.workload().await?;
                assert_eq!(
                    workload.wait_for_condition("Finished", "True").await?.reason,
                    "Succeeded"
                );
            }
        }
        queue.wait_for_reserved("0").await?;
        recording.ensure_always_covered().await
    })
}

#[test]
fn dynamic_allocation_takes_what_fits_and_gives_it_back_down_to_its_minimum() -> Result<()> {
    spark().run(async |cluster| {
        let recording = cluster.record().await?;
        let queue = create_queue(cluster, "6").await?;
        let alice = cluster.user("alice").await?;
        let properties = "dynamicAllocation.enabled=true dynamicAllocation.minExecutors=1 dynamicAllocation.initialExecutors=3";
        let pi = Application::submit(&alice, "pi", properties).await?;
        let (inside, executors) = (pi.started(cluster).await?, cluster.pods("pi-exec"));

        // Nothing is given up before the initial executors have all come, also by a new operator.
        cluster.restart_operator().await?;
        for id in 1..=3 {
            wait_until_running(&inside.create(pi.executor(id, "1")).await?).await?;
        }
        pi.driver.workload().await?.wait_for_field("/spec/podSets/1/count", 3).await?;

        // It asks for more than the queue could ever hold.
        cluster.kill_operator().await;
        assert_contains(inside.create(pi.executor(4, "1")).await, "failed calling webhook");
        cluster.start_operator().await?;
        try_join_all((4..=9).map(|id| inside.create(pi.executor(id, "1")))).await?;
        let all = [Running, Running, Running, Running, Running, Gated, Gated, Gated, Gated];
        let all = executors.wait_for(all).await?;
        wait_for_sizes(&pi.driver, &[5, 6]).await?;

        for executor in all.iter().rev() {
            executor.delete().await?;
        }
        executors.wait_for([]).await?;
        cluster.restart_operator().await?;
        wait_for_sizes(&pi.driver, &[1]).await?;
        queue.wait_for_reserved("2").await?;

        // An application with no minimum starts with one executor, and may give it up.
        let lazy = Application::submit(&alice, "lazy", "dynamicAllocation.enabled=true").await?;
        let inside = lazy.started(cluster).await?;
        queue.wait_for_reserved("4").await?;
        let only = inside.create(lazy.executor(1, "1")).await?;
        wait_until_running(&only).await?;
        wait_for_sizes(&lazy.driver, &[1]).await?;
        only.delete().await?;
        wait_for_sizes(&lazy.driver, &[0]).await?;
        recording.ensure_always_covered().await
    })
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
