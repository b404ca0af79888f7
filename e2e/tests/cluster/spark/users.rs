//! What each user learns of an application's failures.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::nodes::HANDS_OFF;

use super::submit::{Application, create_queue};
use super::{assert_contains, spark};

#[test]
fn the_crash_of_an_executor_is_on_the_workload_and_its_log_on_the_driver_alone() -> Result<()> {
    spark().run(async |cluster| {
        create_queue(cluster, "4").await?;
        let pi = Application::submit(&cluster.user("alice").await?, "pi", "").await?;
        let inside = pi.started(cluster).await?;
        let executor = inside.create(pi.executor(1, "1").annotation(HANDS_OFF, "true")).await?;
        let is_bound = |pod: &Value| pod["spec"]["nodeName"].is_string();
        executor.wait_until("have a node", is_bound).await?;
        let state = json!({"terminated": {"exitCode": 52, "reason": "Error", "message": "bad jar"}});
        let container = json!({"name": "spark-kubernetes-executor", "image": "x", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        executor.patch_status(json!({"status": {"phase": "Failed", "containerStatuses": [container]}})).await?;
        executor.delete().await?;
        executor.wait_until_gone().await?;
        let workload = pi.driver.workload().await?;
        let failing = workload.wait_for_message("PodsFailing", "True", "exit code 52").await?;
        assert_eq!(failing.reason, "ContainerFailed");
        assert_contains(pi.driver.wait_for_event("PodsFailing").await?, "exit code 52");
        let shared = cluster.kubectl().run(&["get", "workloads,events", "-o=json"]).await?;
        assert!(!shared.contains("bad jar"), "{shared}");

        pi.driver.wait_until("hold the log", |pod: &Value| pod.to_string().contains("bad jar")).await?;
        assert_contains(cluster.kubectl().run(&["describe", "pod/pi-driver"]).await?, "bad jar");
        let explain = ["explain", "pod/pi-driver"];
        assert_contains(cluster.sluice(cluster.kubectl()).await.run(&explain).await?, "bad jar");

        let onlooker = cluster.user("carol").await?;
        let grant = "create role onlooker --verb=get,list --resource=workloads";
        let bind = "create rolebinding onlooker --role=onlooker --user=carol";
        for command in ["delete rolebindings --all", grant, bind] {
            cluster.kubectl().run(&command.split(' ').collect::<Vec<_>>()).await?;
        }
        let sluice = cluster.sluice(onlooker.kubectl()).await;
        eventually("the narrower role to take effect", async || {
            let text = sluice.run(&explain).await?;
            ensure!(text.contains("exit code 52") && !text.contains("bad jar"), "{text}");
            Ok(())
        })
        .await?;
        Ok(())
    })
}
