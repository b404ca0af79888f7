//! Sluice's finalizer leaves a pod whatever did or did not happen to the pod's owner.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::{Workload, keys};
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{Fault, Requests, stateful_set};

use super::groups::member;
use super::*;

const VERSION: &str = "/metadata/resourceVersion";

/// Gives a pod the finalizer, as an older Kueue would have left it.
async fn plant(pod: &Object) -> Result<()> {
    pod.patch(json!({"metadata": {"finalizers": [keys::MANAGED]}})).await
}

async fn running_set(cluster: &Cluster, name: &str) -> Result<(Object, Object)> {
    let set = cluster.create(stateful_set(name, "team").cpu("1")).await?;
    let [pod] = cluster.pods(name).wait_for([Running]).await?;
    set.wait_for_field("/status/availableReplicas", 1).await?;
    assert_eq!(pod.field(FINALIZERS).await?, Value::Null);
    Ok((set, pod))
}

async fn running_group(cluster: &Cluster, name: &str) -> Result<(Object, [Object; 3])> {
    for suffix in ["a", "b", "c"] {
        cluster.create(member(name, suffix, 3)).await?;
    }
    let pods = cluster.pods(name).wait_for([Running; 3]).await?;
    Ok((cluster.object::<Workload>(name).await?, pods))
}

#[test]
fn it_leaves_a_sets_pod_when_only_the_pod_changed_the_set_is_gone_or_the_operator_was_down()
-> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let (set, pod) = running_set(cluster, "kept").await?;
        let (orphaning, orphan) = running_set(cluster, "orphaning").await?;
        let (deleted, dependent) = running_set(cluster, "deleted").await?;

        // Only the pod changes.
        let (version, uid) = (set.field(VERSION).await?, pod.field(UID).await?);
        plant(&pod).await?;
        pod.wait_for_field(FINALIZERS, Value::Null).await?;
        assert_eq!(set.field(VERSION).await?, version);
        assert_eq!(pod.field(UID).await?, uid);

        // The set is already gone.
        kubectl(cluster, "delete statefulset orphaning --cascade=orphan").await?;
        orphaning.wait_until_gone().await?;
        plant(&orphan).await?;
        orphan.wait_for_field(FINALIZERS, Value::Null).await?;

        // The operator is down, while one pod is deleted by itself and one with its set.
        cluster.kill_operator().await;
        for (stuck, delete) in [(&pod, &pod), (&dependent, &deleted)] {
            plant(stuck).await?;
            delete.delete().await?;
            stuck.wait_for_field("/metadata/deletionGracePeriodSeconds", 0).await?;
        }
        let old = cluster.pods("kept").uids().await?;
        cluster.start_operator().await?;
        dependent.wait_until_gone().await?;
        cluster.pods("kept").wait_until_replaced(&old).await?;
        cluster.pods("kept").wait_for([Running]).await?;
        queue.wait_for_reserved("2").await
    })
}

#[test]
fn it_leaves_a_member_when_only_the_pod_changed_the_workload_is_gone_or_the_operator_was_down()
-> Result<()> {
    every_kind().proxied().run(async |cluster| {
        let queue = cluster.create_queue("team", "12").await?;
        let (done, done_pods) = running_group(cluster, "done").await?;
        let (_, flaky_pods) = running_group(cluster, "flaky").await?;
        let (_, kept_pods) = running_group(cluster, "kept").await?;
        let (lost, lost_pods) = running_group(cluster, "lost").await?;

        // Only the pod changes.
        for pod in &done_pods {
            pod.succeed().await?;
        }
        for object in done_pods.iter().chain([&done]) {
            object.wait_for_field(FINALIZERS, Value::Null).await?;
        }
        let version = done.field(VERSION).await?;
        plant(&done_pods[0]).await?;
        done_pods[0].wait_for_field(FINALIZERS, Value::Null).await?;
        assert_eq!(done.field(VERSION).await?, version);

        // The Workload is already gone.
        done.delete().await?;
        done.wait_until_gone().await?;
        plant(&done_pods[1]).await?;
        done_pods[1].wait_for_field(FINALIZERS, Value::Null).await?;

        // The removal fails for one member, until that is all that is left of its group.
        let writes = Requests::writes_to(&["pods"]).named("flaky-c");
        let failing = cluster.inject(Fault::Fail(500), writes)?;
        for pod in &flaky_pods {
            pod.succeed().await?;
        }
        cluster.pods("flaky").wait_for([Succeeded; 3]).await?;
        kubectl(cluster, "delete pod flaky-a flaky-b flaky-c --wait=false").await?;
        cluster.pods("flaky").wait_for([Terminating]).await?;
        failing.wait_for_hits(1).await?;
        drop(failing);
        cluster.pods("flaky").wait_for([]).await?;

        // The operator is down, while one group loses a member and one everything.
        cluster.kill_operator().await;
        lost.patch(json!({"metadata": {"finalizers": null}})).await?;
        lost.delete().await?;
        for pod in lost_pods.iter().chain([&kept_pods[0]]) {
            pod.delete().await?;
            pod.wait_for_field("/metadata/deletionGracePeriodSeconds", 0).await?;
        }
        cluster.start_operator().await?;
        cluster.pods("lost").wait_for([]).await?;
        cluster.pods("kept").wait_for([Running; 2]).await?;
        queue.wait_for_reserved("3").await?;
        assert!(!done.exists().await? && !lost.exists().await?);
        Ok(())
    })
}
