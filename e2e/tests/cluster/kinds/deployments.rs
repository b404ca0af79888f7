//! Deployments.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{deployment, plain_deployment};
use sluice_e2e::nodes::UNREADY;

use super::*;

#[test]
fn a_deployment_is_admitted_pod_by_pod_and_can_change_queue_until_a_replica_is_ready() -> Result<()>
{
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let other = cluster.create_queue("other", "3").await?;
        let recording = cluster.record().await?;
        let web = cluster.create(deployment("web", "team").cpu("1").pods(2)).await?;
        let pods = cluster.pods("web");
        for pod in pods.wait_for([Running; 2]).await? {
            wait_for_slices(&pod, [Slice::Admitted(1)]).await?;
        }
        assert!(web.workloads().await?.is_empty());
        assert_eq!(kubectl(cluster, "get replicasets -o name").await?.lines().count(), 1);

        let old = pods.uids().await?;
        kubectl(cluster, "set image deployment web main=busybox:next").await?;
        pods.wait_until_replaced(&old).await?;
        pods.wait_for([Running; 2]).await?;
        kubectl(cluster, "scale deployment web --replicas=4").await?;
        let [evicted, .., gated] = pods.wait_for([Running, Running, Running, Gated]).await?;
        gated.wait_until_waiting("1 more needed").await?;
        web.wait_for_field("/status/readyReplicas", 3).await?;
        assert_refused(set_queue(&web, "other").await, "scale it to 0");
        recording.ensure_always_covered().await?;

        set_active(&evicted.workload().await?, false).await?;
        evicted.wait_until_gone().await?;
        pods.wait_for([Running, Running, Running, Gated]).await?;
        kubectl(cluster, "scale deployment web --replicas=1").await?;
        queue.wait_for_reserved("1").await?;

        let unready = |name| plain_deployment(name).cpu("1").pod_annotation(UNREADY, "true");
        for (manifest, state) in [
            (deployment("misspelled", "missing").cpu("1"), Gated),
            (unready("moved").queue("team"), Running),
            (unready("added"), Running),
        ] {
            let deployment = cluster.create(manifest).await?;
            let pods = cluster.pods(deployment.name());
            let [old] = pods.wait_for([state]).await?;
            set_queue(&deployment, "other").await?;
            // Kubernetes keeps the old pod until the new one is available.
            let new = eventually("a pod to run in the new queue", async || {
                let selector =
                    format!("app={},{}=other", deployment.name(), keys::CLUSTER_QUEUE_NAME);
                let name = kubectl(
                    cluster,
                    &format!("get pods -l {selector} -o jsonpath={{.items[0].metadata.name}}"),
                )
                .await?;
                cluster.object::<Pod>(&name).await
            })
            .await?;
            remove_annotation(&new, UNREADY).await?;
            old.wait_until_gone().await?;
            pods.wait_for([Running]).await?;
        }
        queue.wait_for_reserved("1").await?;
        other.wait_for_reserved("3").await
    })
}

#[test]
fn a_rollout_that_its_own_old_pods_hold_up_is_told_what_to_change() -> Result<()> {
    every_kind().run(async |cluster| {
        let strategy = json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}});
        cluster.create_queue("full", "2").await?;
        cluster.create_queue("other", "2").await?;
        let stuck = cluster.create(deployment("web", "full").cpu("1").pods(2)).await?;
        let rolling = deployment("web-api", "other").cpu("1").pods(2).spec(strategy.clone());
        let rolling = cluster.create(rolling).await?;
        let pods = cluster.pods("web-");
        pods.wait_for([Running; 4]).await?;
        let old = pods.uids().await?;

        kubectl(cluster, "set image deployments --all main=busybox:next").await?;
        let advice = stuck.wait_for_event("RolloutStuck").await?;
        assert!(advice.contains("rollingUpdate.maxUnavailable to 1 or more"), "{advice}");
        stuck.patch(json!({"spec": strategy})).await?;
        pods.wait_until_replaced(&old).await?;
        pods.wait_for([Running; 4]).await?;
        let events = rolling.events().await?;
        assert!(events.iter().all(|it| it.type_.as_deref() == Some("Normal")), "{events:?}");
        Ok(())
    })
}
