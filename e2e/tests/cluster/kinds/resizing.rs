//! StatefulSets and elastic Jobs grow and shrink under quota, and their running pods keep running.

use anyhow::Result;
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
