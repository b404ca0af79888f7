//! Ways round the queue, and what stops them.

use anyhow::Result;
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{job, plain_pod, pod, stateful_set};

use super::*;

async fn resize(cluster: &Cluster, pod: &Object, cpu: &str) -> Result<String> {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": cpu}}});
    let (name, patch) = (pod.name(), json!({"spec": {"containers": [container]}}));
    kubectl(cluster, &format!("patch pod {name} --subresource=resize -p {patch}")).await
}

#[test]
fn a_lifted_gate_a_forged_mark_or_a_resize_in_place_gets_nothing_past_the_quota() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        let recording = cluster.record().await?;
        let elastic = job("elastic", "team").annotation(keys::ELASTIC_JOB, "true");
        let elastic = cluster.create(elastic.cpu("1").spec(json!({"completions": 2}))).await?;
        let set = cluster.create(stateful_set("set", "team").policy("Parallel").cpu("1")).await?;
        let first = cluster.create(pod("first", "team").cpu("1")).await?;
        let running = cluster.pods("").wait_for([Running; 3]).await?;
        for pod in &running {
            assert_refused(resize(cluster, pod, "2").await, "cannot grow");
        }
        resize(cluster, &first, "500m").await?;

        elastic.patch(json!({"spec": {"parallelism": 2}})).await?;
        set.patch(json!({"spec": {"replicas": 2}})).await?;
        let second = cluster.create(pod("second", "team").cpu("1")).await?;
        let [_, _, _, gated @ ..] =
            cluster.pods("").wait_for([Running, Running, Running, Gated, Gated, Gated]).await?;
        for pod in &gated {
            let lifted = pod.patch(json!({"spec": {"schedulingGates": null}})).await;
            assert_refused(lifted, "cannot be removed by hand");
        }
        let unmarked = first.patch(json!({"metadata": {"labels": {keys::MANAGED: null}}}));
        assert_refused(unmarked.await, keys::MANAGED);

        let forged = || plain_pod("forged").cpu("1");
        for (manifest, key) in [
            (forged().label(keys::MANAGED, "true"), keys::MANAGED),
            (forged().queue("team").label(keys::MANAGED, "false"), keys::MANAGED),
            (forged().annotation(keys::SUSPENDING_PARENT, "statefulset"), keys::SUSPENDING_PARENT),
            (forged().annotation(keys::SUSPENDING_PARENT, "deployment"), keys::SUSPENDING_PARENT),
            (forged().queue("team").group("group", 0), keys::POD_GROUP_TOTAL_COUNT),
        ] {
            assert_refused(cluster.create(manifest).await, key);
        }

        // A gated pod may grow, and is then charged its new size.
        resize(cluster, &second, "2").await?;
        elastic.patch(json!({"spec": {"parallelism": 1}})).await?;
        set.patch(json!({"spec": {"replicas": 0}})).await?;
        wait_for_slices(&elastic, [Slice::Admitted(1)]).await?;
        first.wait_for_field("/status/phase", "Running").await?;
        first.succeed().await?;
        second.wait_for_field("/status/phase", "Running").await?;
        queue.wait_for_reserved("3").await?;
        recording.ensure_always_covered().await
    })
}
