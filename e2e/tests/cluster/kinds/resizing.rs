//! StatefulSets and elastic Jobs grow and shrink under quota, and their running pods keep running.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{job, pod, stateful_set};
use sluice_e2e::nodes::{STOP_AFTER, UNREADY};

use super::Slice::*;
use super::*;

/// Writes to the `scale` subresource, as an autoscaler does too.
async fn scale(cluster: &Cluster, set: &Object, replicas: u32) -> Result<()> {
    let line = format!("scale statefulset {} --replicas={replicas}", set.name());
    kubectl(cluster, &line).await.map(drop)
}

async fn stop_slowly(pod: &Object) -> Result<()> {
    pod.patch(json!({"metadata": {"annotations": {STOP_AFTER: "1h"}}})).await
}

#[test]
fn a_set_grows_shrinks_goes_to_zero_and_returns_without_restarting_a_pod() -> Result<()> {
    every_kind().run(async |cluster| {
        let mut queues = Vec::new();
        for (name, _) in POLICIES {
            queues.push(cluster.create_queue(name, "4").await?);
        }
        let recording = cluster.record().await?;
        let resize = async |((name, policy), queue): ((&str, &str), &Object)| {
            let pods = cluster.pods(name);
            let set =
                cluster.create(stateful_set(name, name).policy(policy).cpu("1").pods(2)).await?;
            pods.wait_for([Running; 2]).await?;
            let blocker = cluster.create(pod(&format!("blocker-{name}"), name).cpu("2")).await?;
            queue.wait_for_reserved("4").await?;

            scale(cluster, &set, 3).await?;
            let [first, second] = wait_for_slices(&set, [Admitted(2), Waiting(3)]).await?;
            let replaces = second.field(&annotation(keys::SLICE_REPLACES)).await?;
            assert_eq!(replaces, format!("{}/{}", cluster.namespace(), first.name()));
            second.wait_until_waiting("1 more needed").await?;
            let [_, _, gated] = pods.wait_for([Running, Running, Gated]).await?;
            assert_eq!(gated.name(), format!("{name}-2"));
            blocker.succeed().await?;
            pods.wait_for([Running; 3]).await?;
            wait_for_slices(&set, [Replaced, Admitted(3)]).await?;

            set.patch(json!({"spec": {"replicas": 4}})).await?;
            let [.., last] = pods.wait_for([Running; 4]).await?;
            let [_, workload] = wait_for_slices(&set, [Replaced, Admitted(4)]).await?;

            // The quota of a surplus pod is held until it has stopped.
            stop_slowly(&last).await?;
            scale(cluster, &set, 3).await?;
            pods.wait_for([Running, Running, Running, Terminating]).await?;
            let rival = cluster.create(job(&format!("rival-{name}"), name).cpu("2")).await?;
            rival.wait_until_waiting("2 more needed").await?;
            remove_annotation(&last, STOP_AFTER).await?;
            workload.wait_for_field("/spec/podSets/0/count", 3).await?;
            queue.wait_for_reserved("3").await?;

            scale(cluster, &set, 0).await?;
            rival.wait_for_running_pods(1).await?;
            workload.wait_for_message("QuotaReserved", "False", "scaled to zero").await?;
            queue.wait_for_reserved("2").await?;
            queue.wait_for_field("/status/pendingWorkloads", 0).await?;

            // Nor does a set that never got its quota wait for it at zero.
            scale(cluster, &set, 9).await?;
            queue.wait_for_field("/status/pendingWorkloads", 1).await?;
            scale(cluster, &set, 0).await?;
            queue.wait_for_field("/status/pendingWorkloads", 0).await?;
            pods.wait_for([]).await?;

            scale(cluster, &set, 1).await?;
            pods.wait_for([Running]).await?;
            queue.wait_for_reserved("3").await?;
            let started = [0, 0, 1, 2, 3].map(|ordinal| format!("{name}-{ordinal}"));
            assert_eq!(recording.started(name).await?, started);
            anyhow::Ok(())
        };
        try_join_all(POLICIES.into_iter().zip(&queues).map(resize)).await?;
        recording.ensure_always_covered().await
    })
}

#[test]
fn an_ordered_set_shrinks_while_a_lower_pod_is_being_replaced_or_is_unready() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let recording = cluster.record().await?;
        let set = cluster.create(stateful_set("db", "team").cpu("1").pods(3)).await?;
        let pods = cluster.pods("db");
        let [lowest, ..] = pods.wait_for([Running; 3]).await?;
        stop_slowly(&lowest).await?;
        lowest.delete().await?;
        set.wait_for_field("/status/updatedReplicas", 2).await?;
        scale(cluster, &set, 2).await?;
        remove_annotation(&lowest, STOP_AFTER).await?;
        pods.wait_for([Running; 2]).await?;
        queue.wait_for_reserved("2").await?;
        assert_eq!(recording.started("db").await?, ["db-0", "db-0", "db-1", "db-2"]);

        for pod in pods.wait_for([Running; 2]).await? {
            pod.patch(json!({"metadata": {"annotations": {UNREADY: "true"}}})).await?;
        }
        set.wait_for_field("/status/readyReplicas", Value::Null).await?;
        scale(cluster, &set, 0).await?;
        pods.wait_for([]).await?;
        set.workload().await?.wait_for_message("QuotaReserved", "False", "scaled to zero").await?;
        recording.ensure_always_covered().await
    })
}

#[test]
fn growth_that_waits_puts_no_timeout_on_the_pods_that_run() -> Result<()> {
    let config = "waitForPodsReady: {timeout: 30m, recoveryTimeout: 1s}";
    every_kind_and(config).run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let recording = cluster.record().await?;
        let set =
            cluster.create(stateful_set("db", "team").policy("Parallel").cpu("1").pods(2)).await?;
        let clock = cluster.create(pod("clock", "team").cpu("1")).await?;
        for owner in [&set, &clock] {
            owner.workload().await?.wait_for_condition("PodsReady", "True").await?;
        }
        scale(cluster, &set, 5).await?;
        wait_for_slices(&set, [Admitted(2), Waiting(5)]).await?;
        scale(cluster, &set, 4).await?;
        let [running, _] = wait_for_slices(&set, [Admitted(2), Waiting(4)]).await?;
        let pods = cluster.pods("db");
        pods.wait_for([Running, Running, Gated, Gated]).await?;

        // This pod's eviction shows that the timeout has passed since the set grew.
        clock.patch(json!({"metadata": {"annotations": {UNREADY: "true"}}})).await?;
        clock.wait_until_gone().await?;
        assert!(running.is("PodsReady").await? && !running.is("Evicted").await?);

        scale(cluster, &set, 2).await?;
        wait_for_slices(&set, [Admitted(2)]).await?;
        pods.wait_for([Running; 2]).await?;
        assert_eq!(recording.started("db").await?, ["db-0", "db-1"]);
        queue.wait_for_reserved("2").await
    })
}

#[test]
fn a_sets_pod_that_requests_more_than_the_template_waits_for_the_difference() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let recording = cluster.record().await?;
        let defaults =
            |cpu| json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": cpu}}]});
        let range = cluster
            .create(json!({
                "apiVersion": "v1",
                "kind": "LimitRange",
                "metadata": {"name": "defaults"},
                "spec": defaults("1"),
            }))
            .await?;
        let wait_for_default = async |cpu: &str| {
            let probe = "run probe --image=busybox --dry-run=server -o jsonpath={..requests.cpu}";
            eventually("the API server to apply the default", async || {
                let given = kubectl(cluster, probe).await?;
                ensure!(given == cpu, "it gives {given:?}");
                Ok(())
            })
            .await
        };
        wait_for_default("1").await?;
        let set = cluster.create(stateful_set("db", "team").pods(2)).await?;
        let blocker = cluster.create(pod("blocker", "team").cpu("2")).await?;
        let pods = cluster.pods("db");
        let [_, second] = pods.wait_for([Running; 2]).await?;
        queue.wait_for_reserved("4").await?;

        range.patch(json!({"spec": defaults("2")})).await?;
        wait_for_default("2").await?;
        second.delete().await?;
        let [_, slice] = wait_for_slices(&set, [Admitted(2), Waiting(2)]).await?;
        slice.wait_until_waiting("more needed").await?;
        pods.wait_for([Running, Gated]).await?;
        blocker.succeed().await?;
        pods.wait_for([Running; 2]).await?;
        wait_for_slices(&set, [Replaced, Admitted(2)]).await?;
        assert_eq!(recording.started("db").await?, ["db-0", "db-1", "db-1"]);
        recording.ensure_always_covered().await
    })
}

#[test]
fn an_elastic_job_grows_and_shrinks_without_restarting_a_pod() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let recording = cluster.record().await?;
        let elastic = job("train", "team").annotation(keys::ELASTIC_JOB, "true").cpu("1");
        let job = cluster.create(elastic.spec(json!({"parallelism": 2, "completions": 4}))).await?;
        let set_parallelism =
            async |count: u32| job.patch(json!({"spec": {"parallelism": count}})).await;
        let pods = cluster.pods("train");
        pods.wait_for([Running; 2]).await?;
        let first_pods = pods.uids().await?;
        let blocker = cluster.create(pod("blocker", "team").cpu("1")).await?;
        queue.wait_for_reserved("3").await?;

        set_parallelism(4).await?;
        let [_, slice] = wait_for_slices(&job, [Admitted(2), Waiting(4)]).await?;
        slice.wait_until_waiting("1 more needed").await?;
        pods.wait_for([Running, Running, Gated, Gated]).await?;
        blocker.succeed().await?;
        pods.wait_for([Running; 4]).await?;
        wait_for_slices(&job, [Replaced, Admitted(4)]).await?;
        let grown = pods.uids().await?;
        assert!(grown.is_superset(&first_pods));

        set_parallelism(3).await?;
        let [done, also_done, _] = pods.wait_for([Running; 3]).await?;
        wait_for_slices(&job, [Replaced, Admitted(3)]).await?;
        queue.wait_for_reserved("3").await?;
        assert!(pods.uids().await?.is_subset(&grown));
        assert_eq!(recording.started("train").await?.len(), 4);

        done.succeed().await?;
        also_done.succeed().await?;
        pods.wait_for([Running, Running, Succeeded, Succeeded]).await?;
        job.wait_for_field("/status/succeeded", 2).await?;
        recording.ensure_always_covered().await?;
        assert_eq!(slice.field("/status/reclaimablePods").await?, Value::Null);

        set_active(&slice, false).await?;
        pods.wait_for([Succeeded; 2]).await?;
        queue.wait_for_reserved("0").await?;
        set_active(&slice, true).await?;
        job.succeed().await?;
        job.wait_for_condition("Complete", "True").await?;
        wait_for_slices(&job, [Replaced, Ended]).await?;
        queue.wait_for_reserved("0").await
    })
}

#[test]
fn an_elastic_job_holds_quota_only_for_the_completions_that_remain() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let size = |pods: u32| json!({"parallelism": pods, "completions": pods});
        let job = job("sweep", "team").annotation(keys::ELASTIC_JOB, "true").cpu("1");
        let job =
            cluster.create(job.spec(size(4)).spec(json!({"completionMode": "Indexed"}))).await?;
        for pod in &job.wait_for_running_pods(4).await?[..2] {
            pod.succeed().await?;
        }
        queue.wait_for_reserved("2").await?;

        job.patch(json!({"spec": size(6)})).await?;
        job.wait_for_running_pods(4).await?;
        queue.wait_for_reserved("4").await?;
        job.patch(json!({"spec": {"parallelism": 1}})).await?;
        job.wait_for_running_pods(1).await?;
        queue.wait_for_reserved("1").await
    })
}

#[test]
fn an_elastic_job_of_which_kueue_has_reclaimed_pods_can_still_replace_the_rest() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let job = job("sweep", "team").annotation(keys::ELASTIC_JOB, "true").cpu("1").pods(4);
        let job = cluster.create(job.spec(json!({"backoffLimit": 6}))).await?;
        let pods = job.wait_for_running_pods(4).await?;
        let workload = job.workload().await?;
        cluster.uninstall_operator().await?;
        tokio::try_join!(pods[0].succeed(), pods[1].succeed())?;
        job.wait_for_field("/status/succeeded", 2).await?;
        let reclaimed = json!({"reclaimablePods": [{"name": "main", "count": 2}]});
        workload.patch_status(json!({"status": reclaimed})).await?;

        cluster.start_operator().await?;
        wait_for_slices(&job, [Replaced, Admitted(2)]).await?;
        pods[2].delete().await?;
        pods[2].wait_until_gone().await?;
        job.wait_for_running_pods(2).await?;
        queue.wait_for_reserved("2").await
    })
}
