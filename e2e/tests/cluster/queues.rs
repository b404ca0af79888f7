//! Queues: their order, their status, and what happens when they or their parts are missing.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::{LocalQueue, ResourceFlavor};
use sluice_e2e::harness::{cluster_queue, flavor, job, local_queue, scenario};

const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";

fn priority_class(name: &str, value: i32) -> Value {
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "WorkloadPriorityClass",
        "metadata": {"name": name},
        "value": value,
    })
}

#[test]
fn priority_decides_the_head_and_only_strict_fifo_waits_for_it() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        queue.patch(json!({"spec": {"queueingStrategy": "StrictFIFO"}})).await?;
        cluster.create(priority_class("high", 100)).await?;
        cluster
            .create(json!({
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": "medium"},
                "value": 50,
            }))
            .await?;
        let running = cluster.create(job("running", "team").cpu("3")).await?;
        running.wait_for_running_pods(1).await?;
        let medium =
            job("medium", "team").cpu("3").pod_spec(json!({"priorityClassName": "medium"}));
        let medium = cluster.create(medium).await?;
        medium.workload().await?.wait_for_field("/spec/priority", 50).await?;
        let high =
            cluster.create(job("high", "team").cpu("3").label(PRIORITY_CLASS, "high")).await?;
        high.workload().await?.wait_for_field("/spec/priority", 100).await?;
        let small = cluster.create(job("small", "team").cpu("1")).await?;
        small.wait_until_waiting("behind the Workload at the head").await?;

        queue.patch(json!({"spec": {"queueingStrategy": "BestEffortFIFO"}})).await?;
        small.wait_for_running_pods(1).await?;
        running.delete().await?;
        high.wait_for_running_pods(1).await?;
        medium.wait_until_waiting("insufficient unused quota").await.map(drop)
    })
}

#[test]
fn a_job_names_each_thing_that_it_lacks_and_starts_once_all_are_there() -> Result<()> {
    scenario(async |cluster| {
        let job =
            cluster.create(job("early", "local").cpu("1").label(PRIORITY_CLASS, "high")).await?;
        let event = job.wait_for_event("ErrWorkloadCompose").await?;
        assert!(event.contains("WorkloadPriorityClass high doesn't exist"), "{event}");
        cluster.create(priority_class("high", 100)).await?;

        job.wait_until_waiting("LocalQueue local doesn't exist").await?;
        let local = cluster.create(local_queue("local", "shared")).await?;
        job.wait_until_waiting("ClusterQueue shared doesn't exist").await?;
        assert_eq!(
            local.wait_for_condition("Active", "False").await?.reason,
            "ClusterQueueDoesNotExist"
        );

        let selector = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}});
        let queue = cluster
            .create(cluster_queue("shared").quota("large", "cpu", "1").spec(selector))
            .await?;
        job.wait_until_waiting("missing ResourceFlavor(s): large").await?;
        assert_eq!(queue.wait_for_condition("Active", "False").await?.reason, "FlavorNotFound");

        cluster.create(flavor("large")).await?;
        job.wait_until_waiting("namespace doesn't match ClusterQueue selector").await?;
        assert_eq!(job.field("/spec/suspend").await?, true);
        cluster.kubectl().run(&["label", "namespace", cluster.namespace(), "team=a"]).await?;
        job.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn a_queue_reports_its_use_and_goes_with_its_flavor_only_once_that_ends() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let local = cluster.object::<LocalQueue>("team").await?;
        let flavor = cluster.object::<ResourceFlavor>("default").await?;
        let running = cluster.create(job("running", "team").cpu("1500m").pods(2)).await?;
        running.wait_for_running_pods(2).await?;
        let waiting = cluster.create(job("waiting", "team").cpu("2")).await?;
        for queue in [&queue, &local] {
            assert_eq!(queue.wait_for_condition("Active", "True").await?.reason, "Ready");
            queue.wait_for_field("/status/pendingWorkloads", 1).await?;
            queue.wait_for_field("/status/admittedWorkloads", 1).await?;
            queue.wait_for_reserved("3").await?;
        }
        let workload = running.workload().await?;
        for (object, reason, text) in [
            (&running, "CreatedWorkload", workload.name()),
            (&workload, "QuotaReserved", "ClusterQueue team"),
            (&workload, "Admitted", "ClusterQueue team"),
            (&waiting.workload().await?, "Pending", "1 more needed"),
        ] {
            let message = object.wait_for_event(reason).await?;
            assert!(message.contains(text), "{message}");
        }

        flavor.delete().await?;
        queue.delete().await?;
        assert_eq!(queue.wait_for_condition("Active", "False").await?.reason, "Terminating");
        waiting.wait_until_waiting("being deleted").await?;
        assert!(flavor.exists().await?);

        // Neither a finished Workload nor a waiting one keeps the queue.
        running.succeed().await?;
        queue.wait_until_gone().await?;
        flavor.wait_until_gone().await?;
        running.wait_for_event("FinishedWorkload").await?;
        waiting.wait_until_waiting("ClusterQueue team doesn't exist").await.map(drop)
    })
}
