//! Which unready work is left to run, and which is evicted.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;
use sluice_e2e::nodes::{HANDS_OFF, UNREADY};

use super::support::*;

/// Makes a Workload's or a pod's conditions look as if nothing had happened for 31 minutes.
async fn backdate(object: &Object) -> Result<()> {
    let then =
        Timestamp::from_second(Timestamp::now().as_second())? - SignedDuration::from_mins(31);
    let mut conditions = object.field("/status/conditions").await?;
    for condition in conditions.as_array_mut().context("it has no conditions")? {
        condition["lastTransitionTime"] = json!(then);
    }
    object.patch_status(json!({"status": {"conditions": conditions}})).await
}

#[test]
fn by_default_only_work_that_is_in_trouble_and_makes_no_progress_is_evicted() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        cluster.create_queue("a", "1").await?;
        let nowhere = || json!({"nodeSelector": {"pool": "none"}});
        let mut spared = Vec::new();

        // Slow to start. The ordered set has no second pod until its first is ready.
        let init = json!({"initContainers": [{"name": "fetch", "image": "x"}]});
        let slow = pod("slow", "a").pod_spec(init).pod_annotation(HANDS_OFF, "true");
        spared.push(cluster.create(slow).await?);
        let warming = stateful_set("warming", "a").pods(2).pod_annotation(UNREADY, "true");
        spared.push(cluster.create(warming).await?);
        spared.push(cluster.create(job("cold", "a").pod_annotation(UNREADY, "true")).await?);

        // Serving work that has been ready, and now has a pod that fails.
        let set = cluster.create(stateful_set("db", "a").pods(2)).await?;
        cluster.create(deployment("web", "a")).await?;
        let [replica, other] = cluster.pods("db-").wait_for([Running; 2]).await?;
        let [web] = cluster.pods("web-").wait_for([Running]).await?;
        for (owner, pod) in [(&set, &replica), (&web, &web)] {
            let workload = owner.workload().await?;
            workload.wait_for_condition("PodsReady", "True").await?;
            pod.patch(json!({"metadata": {"annotations": {HANDS_OFF: "true"}}})).await?;
            let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
            let main = json!({"name": "main", "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": state});
            let unready = json!({"type": "Ready", "status": "False"});
            let status = json!({"conditions": [unready], "containerStatuses": [main]});
            pod.patch_status(json!({"status": status})).await?;
            workload.wait_for_condition("PodsFailing", "True").await?;
            spared.push(owner.clone());
        }
        backdate(&other).await?;

        // One member has no node, but the other has only just come up.
        let up = cluster.create(pod("half-up", "a").group("half", 2)).await?;
        cluster.create(pod("half-lost", "a").group("half", 2).pod_spec(nowhere())).await?;
        cluster.pods("half-").wait_for([Running, Starting]).await?;
        spared.push(up.clone());

        let lost = cluster.create(job("lost", "a").pod_spec(nowhere())).await?;
        let unmade = job("unmade", "a").pod_spec(json!({"serviceAccountName": "none"}));
        let unmade = cluster.create(unmade).await?;
        let mut workloads = Vec::new();
        for owner in spared.iter().chain([&lost, &unmade]) {
            let workload = owner.workload().await?;
            workload.wait_for_condition("Admitted", "True").await?;
            workload.wait_for_condition("PodsReady", "False").await?;
            workloads.push(workload);
        }
        cluster.wait_for_rest().await?;
        cluster.uninstall_operator().await?;
        for workload in &workloads {
            backdate(workload).await?;
        }
        cluster.start_operator().await?;
        for stalled in [&lost, &unmade] {
            wait_until_evicted(stalled, "PodsReadyTimeout").await?;
        }
        cluster.wait_for_rest().await?;
        for workload in &workloads[..spared.len()] {
            assert!(workload.field("/status/schedulingStats").await?.is_null(), "{workload}");
        }

        let group = up.workload().await?;
        backdate(&up).await?;
        wait_for_reason(&group, "Evicted", "True", "PodsReadyTimeout").await?;
        // Their backoffs would end while the invariants are checked.
        for ended in [&lost, &unmade, &group] {
            ended.delete().await?;
        }
        Ok(())
    })
}

#[test]
fn the_rest_runs_to_its_end_when_a_failed_pod_will_not_be_made_again() -> Result<()> {
    let config = format!("{}waitForPodsReady: {{}}", OperatorConfig::EVERY_KIND);
    Scenario::default().config(&config).run(async |cluster| {
        let queue = cluster.create_queue("a", "3").await?;
        let spec =
            json!({"completionMode": "Indexed", "backoffLimitPerIndex": 0, "backoffLimit": null});
        let indexed = cluster.create(job("indexed", "a").cpu("1").pods(3).spec(spec)).await?;
        for name in ["once-a", "once-b"] {
            let member = pod(name, "a").group("once", 2);
            cluster.create(member.annotation(keys::RETRIABLE_IN_GROUP, "false")).await?;
        }
        let [first, ..] = cluster.pods("indexed-").wait_for([Running; 3]).await?;
        let [member, _] = cluster.pods("once-").wait_for([Running; 2]).await?;
        let workloads = [indexed.workload().await?, member.workload().await?];
        for (pod, workload) in [&first, &member].into_iter().zip(&workloads) {
            workload.wait_for_condition("PodsReady", "True").await?;
            pod.fail().await?;
        }
        indexed.wait_for_field("/status/failedIndexes", "0").await?;
        queue.wait_for_reserved("2").await?;
        workloads[1].wait_for_condition("WaitingForReplacementPods", "True").await?;
        for workload in &workloads {
            assert!(workload.is("PodsReady").await?, "{workload}");
        }

        indexed.succeed().await?;
        indexed.wait_for_field("/status/completedIndexes", "1,2").await?;
        workloads[0].wait_for_condition("Finished", "True").await.map(drop)
    })
}
