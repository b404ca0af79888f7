//! Objects that Kubernetes takes, and that are hard to read.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::*;

const LAST_SECOND: &str = "9999-12-31T23:59:59Z";

/// A merge patch that replaces an object's `managedFields`.
fn managed_in_the_year_9999(api_version: &str) -> Value {
    json!({"metadata": {"managedFields": [{
        "manager": "odd", "operation": "Update", "apiVersion": api_version, "time": LAST_SECOND,
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {"f:odd": {}}}},
    }]}})
}

#[test]
fn an_object_with_a_time_at_the_end_of_the_year_9999_takes_effect() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        // The harness's own types cannot hold such a time.
        let patch = async |object: &str, patch: &Value| {
            let words: Vec<_> = object.split(' ').collect();
            let text = patch.to_string();
            let args = [&["patch", "--type=merge", "-p", &text], &words[..]];
            cluster.kubectl().run(&args.concat()).await
        };
        cluster.create_queue("team", "3").await?;
        let range = json!({
            "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"},
            "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]},
        });
        cluster.create(range).await?;
        let running = cluster.create(pod("running", "team")).await?;
        running.wait_for_condition("Ready", "True").await?;
        let usual = json!({"status": {"conditions": running.field("/status/conditions").await?}});
        let mut odd = usual.clone();
        odd["status"]["conditions"][0]["lastTransitionTime"] = json!(LAST_SECOND);
        patch("pod/running --subresource=status", &odd).await?;
        let objects = [
            ("limitrange/defaults", "v1"),
            ("pod/running", "v1"),
            ("namespace/kueue-system", "v1"),
            ("clusterqueue/team", "kueue.x-k8s.io/v1beta2"),
        ];
        for (object, api_version) in objects {
            patch(object, &managed_in_the_year_9999(api_version)).await?;
        }
        cluster.restart_operator().await?;

        let waiting = cluster.create(job("waiting", "team")).await?;
        waiting.wait_until_waiting("1 more needed").await?;
        let sluice = cluster.sluice(cluster.kubectl()).await;
        let answer = sluice.run(&["explain", "job/waiting"]).await?;
        assert!(answer.contains("/running"), "{answer}");
        sluice.run(&["explain", "pod/running"]).await?;

        // The webhooks see this edit.
        patch("clusterqueue/team", &cluster_queue("team").cpu("4").into()).await?;
        waiting.wait_for_field("/spec/suspend", false).await?;

        for (object, _) in objects {
            patch(object, &json!({"metadata": {"managedFields": [{}]}})).await?;
        }
        patch("pod/running --subresource=status", &usual).await.map(drop)
    })
}

#[test]
fn a_workload_has_managed_fields_only_once_it_is_applied_on_the_server() -> Result<()> {
    Scenario::default().run(async |cluster| {
        cluster.create_queue("team", "2").await?;
        let (kubectl, folder) = (cluster.kubectl(), tempfile::tempdir()?);
        let file = folder.path().join("workload.json").to_string_lossy().into_owned();
        let managers = async |name: &str| {
            let path = "--output=jsonpath={.metadata.managedFields[*].manager}";
            kubectl.run(&["get", "workload", name, "--show-managed-fields", path]).await
        };
        let plain = cluster.create(workload("plain", "team").cpu("1")).await?;
        plain.wait_for_condition("Admitted", "True").await?;
        assert_eq!(managers("plain").await?, "");
        for name in ["plain", "applied"] {
            std::fs::write(&file, workload(name, "team").cpu("1").label("a", "b").text())?;
            kubectl.run(&["apply", "--server-side", "--filename", &file]).await?;
            assert!(managers(name).await?.contains("kubectl"), "{name}");
        }
        Ok(())
    })
}

#[test]
fn a_list_of_large_pods_takes_little_memory() -> Result<()> {
    const PODS: usize = 16;
    Scenario::default().operator_stopped().run(async |cluster| {
        let variable = |n| json!({"name": format!("VARIABLE_{n:05}"), "value": "0123456789"});
        let env: Vec<_> = (0..15_000).map(variable).collect();
        let container = json!({"name": "main", "image": "busybox", "env": env});
        // A manager for every variable would be more than etcd takes.
        let spec = json!({"schedulerName": "none", "containers": [container]});
        let manifest =
            plain_pod("large").pod_spec(spec).merge(json!({"metadata": {"managedFields": [{}]}}));
        let manifest = Value::from(manifest).to_string();
        let pods = format!("/api/v1/namespaces/{}/pods", cluster.namespace());
        for n in 0..PODS {
            let body = manifest.replace("\"large\"", &format!("\"large-{n}\""));
            let request = http::Request::post(&pods).header("content-type", "application/json");
            cluster.client().request_text(request.body(body.into())?).await?;
        }
        cluster.start_operator().await?;

        let pid = cluster.operator().await.pid()?;
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib: u64 = peak.context("no peak")?.trim_end_matches("kB").trim().parse()?;
        println!("peak {} MiB", kib >> 10);
        assert!(kib < 100 << 10, "the operator took {} MiB", kib >> 10);
        cluster.client().request_text(http::Request::delete(&pods).body(Vec::new())?).await?;
        Ok(())
    })
}
