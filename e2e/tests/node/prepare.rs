use anyhow::Result;
use serde_json::json;
use sluice_e2e::RealNode;
use sluice_e2e::harness::*;

use crate::{log, on_node, shell_job};

const KEY: &str = "open sesame";
const KEY_SHA256: &str = "41ef4bb0b23661e66301aac36066912dac037827b4ae63a7b1165a5aa93ed4eb";

/// Creates the queue `a`, whose prepare step runs `script` with the key in `/credentials/store-key`.
async fn create_prepared_queue(cluster: &Cluster, script: &str) -> Result<()> {
    cluster.create_queue("a", "1").await?;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "store"},
        "stringData": {"store-key": KEY},
    });
    cluster.create(secret).await?;
    let policy = json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": "QueuePolicy",
        "metadata": {"name": "a"},
        "spec": {"prepare": {
            "initContainers": [{
                "name": "fetch",
                "image": RealNode::BUSYBOX,
                "command": ["sh", "-c", script],
                "volumeMounts": [{"name": "credentials", "mountPath": "/credentials"}],
            }],
            "volumes": [{"name": "credentials", "secret": {"secretName": "store"}}],
            "sharedPath": "/deps",
        }},
    });
    cluster.create(policy).await?.wait_for_condition("Active", "True").await.map(drop)
}

#[test]
fn the_main_container_gets_the_file_and_not_the_secret() -> Result<()> {
    on_node(Scenario::default(), async |cluster, _| {
        create_prepared_queue(cluster, "sha256sum </credentials/store-key >/deps/digest").await?;
        let script = "cut -d' ' -f1 /deps/digest
            cat /credentials/store-key 2>&1
            find / -path /proc -prune -o -path /sys -prune -o -name store-key -print | wc -l";
        let job = cluster.user("alice").await?.create(shell_job("train", "a", script)).await?;
        let finished = job.workload().await?.wait_for_condition("Finished", "True").await?;
        assert_eq!(finished.reason, "Succeeded");

        let output = log(cluster, "job/train").await?;
        let refusal = "cat: can't open '/credentials/store-key': No such file or directory";
        assert_eq!(output.lines().collect::<Vec<_>>(), [KEY_SHA256, refusal, "0"]);
        println!(
            "  the prepare container read the Secret, and the main one read its SHA-256 in /deps: {KEY_SHA256}"
        );
        println!("  the main container found no file of the Secret anywhere: {refusal:?}");
        Ok(())
    })
}

#[test]
fn after_a_failure_the_main_container_never_runs() -> Result<()> {
    on_node(Scenario::default(), async |cluster, _| {
        create_prepared_queue(cluster, "echo the store refused the key >&2; exit 7").await?;
        let job = cluster.user("alice").await?.create(shell_job("train", "a", "true")).await?;
        let workload = job.workload().await?;
        assert_eq!(workload.wait_for_condition("Finished", "True").await?.reason, "Failed");

        let [pod] = cluster.pods("train-").wait_for([PodState::Failed]).await?;
        let main = pod.field("/status/containerStatuses/0").await?;
        assert!(main["containerID"].is_null() && main["state"]["waiting"].is_object(), "{main}");
        println!(
            "  {} failed, and its main container was never created: {}",
            pod.name(),
            main["state"]
        );

        let failing = workload.wait_for_condition("PodsFailing", "True").await?;
        assert!(!failing.message.contains("the store refused the key"), "{}", failing.message);
        let sluice = cluster.sluice(cluster.kubectl()).await;
        let explanation = sluice.run(&["explain", "job/train"]).await?;
        assert!(explanation.contains("the store refused the key"), "{explanation}");
        assert_eq!(failing.reason, "InitContainerFailed");
        for part in [pod.name(), "fetch", "exit code 7"] {
            assert!(failing.message.contains(part), "{}", failing.message);
        }
        println!("  the Workload has PodsFailing, {}: {:?}", failing.reason, failing.message);
        Ok(())
    })
}
