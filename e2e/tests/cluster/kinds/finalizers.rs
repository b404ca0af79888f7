//! Sluice's finalizer leaves a pod whatever did or did not happen to the pod's owner.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::{Workload, keys};
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{Fault, Requests};

use super::groups::member;
use super::*;

const VERSION: &str = "/metadata/resourceVersion";

/// Gives a pod the finalizer, as an older Kueue would have left it.
async fn plant(pod: &Object) -> Result<()> {
    pod.patch(json!({"metadata": {"finalizers": [keys::MANAGED]}})).await
}

async fn running_group(cluster: &Cluster, name: &str) -> Result<(Object, [Object; 3])> {
    for suffix in ["a", "b", "c"] {
        cluster.create(member(name, suffix, 3)).await?;
    }
    let pods = cluster.pods(name).wait_for([Running; 3]).await?;
    Ok((cluster.object::<Workload>(name).await?, pods))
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
