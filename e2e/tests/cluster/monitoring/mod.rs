//! The alerts and the Grafana dashboard, in a real Prometheus.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::*;
use sluice_e2e::{Port, Prometheus, eventually, workspace_path};

use crate::metrics::promtool;

fn shipped(file: &str) -> Result<Value> {
    let text =
        std::fs::read_to_string(workspace_path("charts/sluice/files/monitoring").join(file))?;
    Ok(serde_saphyr::from_str(&text)?)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn expression_of(alert: &str) -> Result<String> {
    let rules = shipped("alerts.yaml")?;
    let rule = items(&rules["groups"][0]["rules"]).find(|it| it["alert"] == alert);
    Ok(rule.and_then(|it| it["expr"].as_str()).context("there is no such alert")?.to_owned())
}

async fn wait_for_series(
    prometheus: &Prometheus,
    expression: &str,
    are_wanted: bool,
) -> Result<()> {
    eventually(&format!("the series of {expression}"), async || {
        let series = prometheus.query(expression).await?;
        ensure!(series.is_empty() != are_wanted, "it gives {series:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn each_alert_fires_for_its_cause_and_none_for_a_stopped_queue() -> Result<()> {
    let cases = workspace_path("e2e/tests/cluster/monitoring/alerts.yaml");
    promtool(&["test", "rules", &cases.to_string_lossy()], "").await
}

#[test]
fn the_dashboard_and_the_alerts_find_the_series_that_the_operator_serves() -> Result<()> {
    let (port, folder) = (Port::claim()?, tempfile::tempdir()?);
    let config = format!("metrics: {{bindAddress: '{port}', enableClusterQueueResources: true}}");
    Scenario::default().config(&config).proxied().run(async |cluster| {
        let (kubectl, namespace) = (cluster.kubectl(), cluster.namespace());
        let reader = format!("--serviceaccount={namespace}:default");
        kubectl.run(&["create", "clusterrolebinding", namespace, "--clusterrole=kueue-metrics-reader", &reader]).await?;
        let token = kubectl.run(&["create", "token", "default"]).await?;
        let prometheus = Prometheus::start(folder.path(), &port, token.trim())?;

        let queue = cluster.create_queue("a", "2").await?;
        let budget = json!({"period": "Month", "resourceHours": {"cpu": "1m"}});
        let policy = json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "QueuePolicy", "metadata": {"name": "a"}, "spec": {"budget": budget}});
        let brief = job("brief", "a").cpu("1").label("kueue.x-k8s.io/max-exec-time-seconds", "1");
        cluster.create(brief).await?.workload().await?.wait_for_condition(keys::EVICTED, "True").await?;
        cluster.create(job("running", "a").cpu("1")).await?.wait_for_running_pods(1).await?;
        cluster.create(policy).await?;
        cluster.create(job("waiting", "a").cpu("2")).await?;

        let dashboard = shipped("grafana-dashboard.json")?;
        let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
        let queries = Vec::from_iter(targets.filter_map(|it| it["expr"].as_str()));
        assert!(queries.len() > 10, "{queries:?}");
        for query in queries {
            let query = query.replace("$queue", ".*").replace("$resource", ".*").replace("$__rate_interval", "1m");
            wait_for_series(&prometheus, &query, true).await?;
        }
        for variable in items(&dashboard["templating"]["list"]).filter(|it| it["type"] == "query") {
            let call = variable["query"].as_str().and_then(|it| it.strip_prefix("label_values(")?.strip_suffix(')'));
            let (metric, label) = call.and_then(|it| it.split_once(", ")).context("it is no call of label_values")?;
            wait_for_series(&prometheus, &format!("{metric}{{{label}!=''}}"), true).await?;
        }

        let long_wait = expression_of("SluiceWorkWaitsLong")?.replace("24 * 3600", "1");
        let about_the_queue = [long_wait, expression_of("SluiceBudgetIsSpent")?];
        for alert in &about_the_queue {
            wait_for_series(&prometheus, alert, true).await?;
        }
        queue.patch(json!({"spec": {"stopPolicy": "Hold"}})).await?;
        wait_for_series(&prometheus, "kueue_cluster_queue_status{status='pending'} == 1", true).await?;
        for alert in about_the_queue.iter().chain([&expression_of("SluiceQueueIsInactive")?]) {
            wait_for_series(&prometheus, alert, false).await?;
        }

        let blind = expression_of("SluiceLeaderIsBlind")?;
        wait_for_series(&prometheus, &blind, false).await?;
        let _fault = cluster.inject(Fault::Fail(500), Requests::watches_of("workloads"))?;
        cluster.replicas()[0].expire_watches()?;
        wait_for_series(&prometheus, &blind, true).await
    })
}
