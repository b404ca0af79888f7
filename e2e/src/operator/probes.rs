//! Tells whether the API server calls the webhooks. It learns of a changed webhook configuration a
//! moment after storing it, and only a request shows when it has.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::OperatorConfig;

const DRY_RUN: PostParams = PostParams { dry_run: true, field_manager: None };

pub(super) async fn ensure_webhooks_active(client: &Client, config: &OperatorConfig) -> Result<()> {
    let default = Api::<Namespace>::all(client.clone()).get("default").await?;
    if config.manages("batch/job", &json!(default)) {
        ensure!(job_is_suspended(client).await?, "a labelled Job is not suspended");
    } else {
        let flavor = create_flavor(client, json!({})).await?;
        ensure!(!flavor.finalizers().is_empty(), "a new flavor gets no finalizer");
    }
    match create_flavor(client, invalid_labels()).await {
        Err(kube::Error::Api(status)) if status.message.contains("denied the request") => Ok(()),
        Err(error) => Err(error.into()),
        Ok(_) => bail!("a flavor with an invalid node label is not refused"),
    }
}

pub(super) async fn ensure_webhooks_inactive(client: &Client) -> Result<()> {
    ensure!(!job_is_suspended(client).await?, "a labelled Job is still suspended");
    create_flavor(client, invalid_labels()).await?;
    Ok(())
}

fn invalid_labels() -> Value {
    json!({"not a label": "value"})
}

async fn job_is_suspended(client: &Client) -> Result<bool> {
    let job: Job = serde_json::from_value(json!({
        "metadata": {"name": "webhook-probe", "labels": {"kueue.x-k8s.io/queue-name": "probe"}},
        "spec": {"template": {"spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "busybox"}],
        }}},
    }))?;
    let job = Api::namespaced(client.clone(), "default").create(&DRY_RUN, &job).await?;
    Ok(job.spec.and_then(|spec| spec.suspend) == Some(true))
}

async fn create_flavor(client: &Client, node_labels: Value) -> kube::Result<DynamicObject> {
    let kind = GroupVersionKind::gvk("kueue.x-k8s.io", "v1beta2", "ResourceFlavor");
    let kind = ApiResource::from_gvk(&kind);
    let flavor = DynamicObject::new("webhook-probe", &kind)
        .data(json!({"spec": {"nodeLabels": node_labels}}));
    Api::all_with(client.clone(), &kind).create(&DRY_RUN, &flavor).await
}
