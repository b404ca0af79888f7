//! The operator or the API server is down.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{job, plain_job, scenario};

#[test]
fn without_the_operator_unlabelled_work_runs_and_labelled_work_cannot_start() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "1").await?;
        let waiting = cluster.create(job("waiting", "team").cpu("2")).await?;
        waiting.wait_until_waiting("insufficient quota").await?;
        cluster.kill_operator().await;

        let plain = cluster.create(plain_job("plain")).await?;
        let spec = &Value::from(plain_job("plain"))["spec"]["template"]["spec"];
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "plain"}, "spec": spec});
        cluster.create(pod).await?.wait_for_field("/status/phase", "Running").await?;
        plain.wait_for_running_pods(1).await?;

        let kubectl = cluster.kubectl();
        let resume = ["patch", "job", "waiting", "-p", r#"{"spec": {"suspend": false}}"#];
        for refusal in [
            kubectl.apply_refused(&job("new", "team").text()).await?,
            kubectl.run_refused(&resume).await?,
        ] {
            assert!(refusal.contains("failed calling webhook"), "{refusal}");
        }
        assert_eq!(waiting.field("/spec/suspend").await?, true);

        cluster.start_operator().await?;
        queue.wait_for_field("/status/pendingWorkloads", 1).await?;
        let new = cluster.create(job("new", "team").cpu("1")).await?;
        new.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn an_api_server_that_is_down_is_named_in_the_log_and_retried() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let first = cluster.create(job("first", "team").cpu("1")).await?;
        first.wait_for_running_pods(1).await?;
        let second = cluster.create(job("second", "team").cpu("1")).await?;
        second.wait_until_waiting("1 more needed").await?;
        let view = ["config", "view", "--output=jsonpath={.clusters[0].cluster.server}"];
        let server = cluster.kubectl().run(&view).await?;

        cluster.stop_api_server().await;
        eventually("the log to name the API server", async || {
            let log = cluster.operator_log()?;
            ensure!(
                log.lines().any(|line| line.contains("will retry") && line.contains(&server)),
                "{log}"
            );
            Ok(())
        })
        .await?;
        cluster.start_api_server().await?;

        first.delete().await?;
        second.wait_for_running_pods(1).await.map(drop)
    })
}
