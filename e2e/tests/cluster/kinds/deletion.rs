//! Every way of deleting frees the quota, and leaves nothing Terminating.

use anyhow::Result;
use serde_json::json;
use sluice_crds::{Workload, keys};
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{deployment, job, local_queue, pod, stateful_set};

use super::groups::member;
use super::*;

#[test]
fn a_foreground_or_orphaning_delete_frees_the_quota_but_that_of_orphans_which_run_on() -> Result<()>
{
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "20").await?;
        let set = |name: &str| stateful_set(name, "team").policy("Parallel").cpu("1").pods(2);
        let cascades = ["background", "foreground", "orphan"];
        for cascade in cascades {
            cluster.create(set(&format!("set-{cascade}"))).await?;
            cluster.create(pod(&format!("pod-{cascade}"), "team").cpu("1")).await?;
            for suffix in ["a", "b"] {
                cluster.create(member(&format!("group-{cascade}"), suffix, 2)).await?;
            }
        }
        cluster.create(deployment("web", "team").cpu("1")).await?;
        for suffix in ["a", "b"] {
            cluster.create(member("dropped", suffix, 2)).await?;
        }
        cluster.pods("").wait_for([Running; 18]).await?;
        let pods = cluster.pods("set-orphan");
        let orphans = pods.uids().await?;

        for it in cascades {
            let objects = format!("sts/set-{it} pod/pod-{it} pod/group-{it}-a pod/group-{it}-b");
            kubectl(cluster, &format!("delete {objects} --cascade={it} --wait=false")).await?;
        }
        kubectl(cluster, "delete deployment web --cascade=foreground --wait=false").await?;
        let dropped = cluster.object::<Workload>("dropped").await?;
        dropped.delete().await?;
        dropped.wait_until_gone().await?;
        cluster.pods("").wait_for([Running; 2]).await?;
        queue.wait_for_reserved("2").await?;
        eventually("the owners to go", async || {
            let left = kubectl(cluster, "get statefulsets,deployments -o name").await?;
            ensure!(left.is_empty(), "{left}");
            Ok(())
        })
        .await?;
        assert_eq!(pods.uids().await?, orphans);

        let heir = cluster.create(set("set-orphan")).await?;
        wait_for_slices(&heir, [Slice::Admitted(2)]).await?;
        heir.wait_for_field("/status/readyReplicas", 2).await?;
        assert_eq!(pods.uids().await?, orphans);
        queue.wait_for_reserved("2").await
    })
}

#[test]
fn a_namespace_goes_with_running_and_waiting_work_of_every_kind_in_it() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "6").await?;
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "doomed"}});
        let namespace = cluster.create(namespace).await?;
        eventually("the namespace to take pods", async || {
            kubectl(cluster, "get serviceaccount default -n doomed").await
        })
        .await?;
        let create = async |mut manifest: Value| {
            manifest["metadata"]["namespace"] = "doomed".into();
            cluster.create(manifest).await
        };
        create(local_queue("team", "team").into()).await?;
        let set = create(stateful_set("set", "team").cpu("1").into()).await?;
        create(job("job", "team").annotation(keys::ELASTIC_JOB, "true").cpu("1").into()).await?;
        create(deployment("web", "team").cpu("1").into()).await?;
        for manifest in [
            pod("pod", "team").cpu("1"),
            pod("large", "team").cpu("9"),
            member("whole", "a", 2),
            member("whole", "b", 2),
            member("partial", "a", 2),
        ] {
            create(manifest.into()).await?;
        }
        queue.wait_for_reserved("6").await?;
        set.patch(json!({"spec": {"replicas": 2}})).await?;
        wait_for_slices(&set, [Slice::Admitted(1), Slice::Waiting(2)]).await?;

        namespace.delete().await?;
        namespace.wait_until_gone().await?;
        queue.wait_for_reserved("0").await?;
        queue.wait_for_field("/status/pendingWorkloads", 0).await
    })
}
