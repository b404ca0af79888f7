//! Plain Pods.

use anyhow::{Context, Result};
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{Fault, Requests, pod};
use sluice_e2e::nodes::STOP_AFTER;

use super::*;

#[test]
fn a_pod_that_is_preempted_or_loses_its_workload_is_told_why_and_deleted() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "1").await?;
        let preemption = json!({"withinClusterQueue": "LowerPriority"});
        queue.patch(json!({"spec": {"preemption": preemption}})).await?;
        cluster
            .create(json!({
                "apiVersion": "kueue.x-k8s.io/v1beta2",
                "kind": "WorkloadPriorityClass",
                "metadata": {"name": "high"},
                "value": 100,
            }))
            .await?;
        let slow = |name| pod(name, "team").cpu("1").annotation(STOP_AFTER, "1h");
        let low = cluster.create(slow("low")).await?;
        low.wait_for_field("/status/phase", "Running").await?;

        let high = cluster.create(slow("high").label(keys::PRIORITY_CLASS, "high")).await?;
        let stopped = low.wait_for_condition("TerminationTarget", "True").await?;
        assert_eq!(stopped.reason, "WorkloadEvictedDueToPreempted");
        cluster.pods("low").wait_for([Terminating]).await?;
        remove_annotation(&low, STOP_AFTER).await?;
        low.wait_until_gone().await?;
        high.wait_for_field("/status/phase", "Running").await?;

        let gated = cluster.create(pod("gated", "team").cpu("1")).await?;
        gated.wait_until_waiting("1 more needed").await?;
        gated.workload().await?.delete().await?;
        gated.wait_until_gone().await?;

        high.workload().await?.delete().await?;
        let stopped = high.wait_for_condition("TerminationTarget", "True").await?;
        assert_eq!(stopped.reason, "WorkloadDeleted");
        remove_annotation(&high, STOP_AFTER).await?;
        high.wait_until_gone().await?;
        queue.wait_for_reserved("0").await
    })
}

#[test]
fn writes_to_a_pod_keep_what_others_put_there_even_unseen() -> Result<()> {
    const FOREIGN: &str = "example.com/keep";
    every_kind().proxied().run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        // No field of this API server is newer than Sluice's types. One would survive because a
        // write names only what it changes, so a write that repeats the containers is made to fail.
        let writes = || Requests::writes_to(&["pods"]);
        let _whole = cluster.inject(Fault::Fail(500), writes().containing("busybox"))?;
        let gates = json!([{"name": FOREIGN}]);
        let manifest = pod("shared", "team").cpu("1").annotation(FOREIGN, "yes");
        let pod = cluster.create(manifest.spec(json!({"schedulingGates": gates}))).await?;
        pod.wait_for_field("/spec/schedulingGates", gates).await?;
        assert_eq!(pod.field(&annotation(FOREIGN)).await?, "yes");
        pod.patch(json!({"spec": {"schedulingGates": null}})).await?;
        pod.wait_for_field("/status/phase", "Running").await?;

        // The removal of the finalizer is made to fail until the operator's copy is out of date.
        let failing = cluster.inject(Fault::Fail(500), writes())?;
        pod.succeed().await?;
        failing.wait_for_hits(1).await?;
        let blind = cluster.inject(Fault::HoldReply, Requests::watches_of("pods"))?;
        pod.patch(json!({"metadata": {"finalizers": [keys::MANAGED, FOREIGN]}})).await?;
        let before = cluster.operator_writes()?.len();
        drop(failing);
        eventually("a write from the old copy", async || {
            let mut writes = cluster.operator_writes()?.into_iter().skip(before);
            writes.find(|write| write.resource == "pods").context("there was none")
        })
        .await?;
        drop(blind);

        pod.wait_for_field(FINALIZERS, json!([FOREIGN])).await?;
        pod.patch(json!({"metadata": {"finalizers": null}})).await
    })
}
