use anyhow::{Result, ensure};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{Cluster, Object, Scenario, job, local_queue, scenario};

use super::try_create;

async fn secret(cluster: &Cluster) -> Result<Object> {
    cluster.object_in::<Secret>("kueue-system", "kueue-webhook-server-cert").await
}

async fn wait_until_jobs_are_suspended(cluster: &Cluster) -> Result<()> {
    eventually("a labelled Job to be suspended", async || {
        let (created, _) = try_create(cluster, job("j", "q")).await?;
        ensure!(created["spec"]["suspend"] == true, "it is not");
        Ok(())
    })
    .await
}

#[test]
fn a_restart_writes_neither_the_certificate_nor_the_registration() -> Result<()> {
    let config = "managedJobsNamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}\n\
                  integrations: {frameworks: [batch/job, pod]}";
    Scenario::default().config(config).run(async |cluster| {
        // The audit log may trail the operator's readiness, and versions cannot.
        let versions = async || {
            let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,secrets";
            let output = "--output=jsonpath={.items[*].metadata.resourceVersion}";
            cluster.kubectl().run(&["get", kinds, "--namespace=kueue-system", output]).await
        };
        let before = versions().await?;
        let logged_before = cluster.operator_log()?.len();
        cluster.restart_operator().await?;
        assert_eq!(versions().await?, before);
        // A write that changes nothing leaves the version alone, but not the log.
        assert!(!cluster.operator_log()?[logged_before..].contains("wrote kueue-"));
        Ok(())
    })
}

#[test]
fn an_edited_or_deleted_registration_is_repaired() -> Result<()> {
    scenario(async |cluster| {
        let name = "kueue-mutating-webhook-configuration";
        let configuration = cluster.object::<MutatingWebhookConfiguration>(name).await?;
        let entries = configuration.get::<Value>().await?["webhooks"].take();

        configuration
            .patch(json!({"metadata": {"labels": {"kept": "yes"}}, "webhooks": [entries[0]]}))
            .await?;
        configuration.wait_for_field("/webhooks", entries.clone()).await?;
        configuration.wait_for_field("/metadata/labels/kept", "yes").await?;

        configuration.delete().await?;
        configuration.wait_for_field("/webhooks", entries).await?;
        wait_until_jobs_are_suspended(cluster).await
    })
}

#[test]
fn what_the_platform_excludes_from_every_webhook_stays_excluded() -> Result<()> {
    scenario(async |cluster| {
        let exclusion = json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]});
        let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
        // Does one pass of the platform's controller, and returns the entries that lacked it.
        let enforce = async || {
            let kubectl = cluster.kubectl();
            let mut list: Value =
                serde_json::from_str(&kubectl.run(&["get", kinds, "-o=json"]).await?)?;
            let mut lacking = Vec::new();
            let stored = list["items"].as_array_mut().into_iter().flatten();
            for entry in stored.flat_map(|it| it["webhooks"].as_array_mut()).flatten() {
                let expressions = &mut entry["namespaceSelector"]["matchExpressions"];
                let mut all = expressions.as_array().cloned().unwrap_or_default();
                if !all.contains(&exclusion) {
                    all.push(exclusion.clone());
                    *expressions = all.into();
                    lacking.push(entry["name"].to_string());
                }
            }
            let output = kubectl.output(&["replace", "-f", "-"], &list.to_string()).await?;
            ensure!(output.status.success(), "{output:?}");
            Ok(lacking)
        };
        let logged_before = cluster.operator_log()?.len();
        assert!(enforce().await?.concat().contains("vjob.kb.io"));
        cluster.restart_operator().await?;
        assert_eq!(enforce().await?, [""; 0]);
        let log = cluster.operator_log()?;
        assert!(!log[logged_before..].contains("-webhook-configuration"), "{log}");

        // A write for a reason of the operator's own keeps it too.
        cluster.create_queue("q", "1").await?;
        let default = cluster.create(local_queue("default", "q")).await?;
        default.wait_for_condition("Active", "True").await?;
        let lacking = enforce().await?;
        assert!(lacking.iter().all(|name| name.contains("default-queue")), "{lacking:?}");
        Ok(())
    })
}

#[test]
fn an_empty_or_garbled_secret_is_filled_again() -> Result<()> {
    scenario(async |cluster| {
        let secret = secret(cluster).await?;
        for damage in
            [json!({"data": null}), json!({"stringData": {"ca.crt": "?", "tls.key": "?"}})]
        {
            cluster.kill_operator().await;
            secret.patch(damage).await?;
            cluster.start_operator().await?;
            wait_until_jobs_are_suspended(cluster).await?;
            assert_eq!(secret.get::<Secret>().await?.data.unwrap_or_default().len(), 4);
        }
        Ok(())
    })
}
