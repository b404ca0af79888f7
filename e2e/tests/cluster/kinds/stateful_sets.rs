//! StatefulSets of a fixed size.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{job, pod, stateful_set};

use super::Slice::*;
use super::*;

#[test]
fn a_set_rolls_under_the_quota_that_it_fills_and_returns_after_an_eviction() -> Result<()> {
    every_kind().run(async |cluster| {
        let mut queues = Vec::new();
        for (name, _) in POLICIES {
            queues.push(cluster.create_queue(name, "3").await?);
        }
        let recording = cluster.record().await?;
        let roll = async |(name, policy)| {
            let set =
                cluster.create(stateful_set(name, name).policy(policy).cpu("1").pods(3)).await?;
            let pods = cluster.pods(name);
            pods.wait_for([Running; 3]).await?;
            let [workload] = wait_for_slices(&set, [Admitted(3)]).await?;
            let owner = workload.field("/metadata/ownerReferences/0").await?;
            assert_ne!(owner["controller"], true);
            let admitted = workload.wait_for_condition("Admitted", "True").await?;
            let rival = cluster.create(job(&format!("rival-{name}"), name).cpu("1")).await?;

            let reshape = format!("set resources statefulset {name} --requests=cpu=2");
            assert_refused(kubectl(cluster, &reshape).await, "keep their requests");
            let old = pods.uids().await?;
            kubectl(cluster, &format!("set image statefulset {name} main=busybox:next")).await?;
            pods.wait_until_replaced(&old).await?;
            pods.wait_for([Running; 3]).await?;
            wait_for_slices(&set, [Admitted(3)]).await?;
            assert_eq!(workload.wait_for_condition("Admitted", "True").await?, admitted);
            assert_eq!(recording.created(&format!("rival-{name}")).await?, [""; 0]);
            anyhow::Ok((set, pods, workload, rival))
        };
        let rolled = try_join_all(POLICIES.map(roll)).await?;
        recording.ensure_always_covered().await?;

        try_join_all(rolled.iter().map(async |(set, pods, workload, rival)| {
            let (old, uid) = (pods.uids().await?, workload.field(UID).await?);
            set_active(workload, false).await?;
            pods.wait_until_replaced(&old).await?;
            rival.wait_for_running_pods(1).await?;
            set_active(workload, true).await?;
            workload.wait_until_waiting("1 more needed").await?;
            assert_eq!(recording.started(set.name()).await?.len(), 6);
            rival.succeed().await?;
            pods.wait_for([Running; 3]).await?;
            assert_eq!(set.workload().await?.field(UID).await?, uid);
            anyhow::Ok(())
        }))
        .await?;
        for queue in queues {
            queue.wait_for_reserved("3").await?;
        }
        Ok(())
    })
}

#[test]
fn owners_with_long_or_generated_names_each_get_a_workload_and_run() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "8").await?;
        let mut manifests: Vec<Value> = Vec::new();
        for last in ["a", "b"] {
            let name = |length: usize, letter: &str| letter.repeat(length - 1) + last;
            let generated = json!({"metadata": {"name": null, "generateName": "db-"}});
            manifests.extend([
                stateful_set(&name(52, "s"), "team").cpu("1").into(),
                job(&name(63, "j"), "team").annotation(keys::ELASTIC_JOB, "true").cpu("1").into(),
                pod(&name(253, "p"), "team").cpu("1").into(),
                stateful_set(last, "team").cpu("1").merge(generated).into(),
            ]);
        }
        let owners = try_join_all(manifests.into_iter().map(|it| cluster.create(it))).await?;
        cluster.pods("").wait_for([Running; 8]).await?;
        for owner in owners {
            wait_for_slices(&owner, [Admitted(1)]).await?;
        }
        queue.wait_for_reserved("8").await
    })
}
