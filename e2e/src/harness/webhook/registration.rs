//! The configuration of one webhook.
//!
//! The API server learns of a configuration a moment after storing it, and all at once. So each has
//! a second webhook, which refuses one dry run of the harness's own and so shows when the API server has.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::server::{PROBE, REVIEW, Server};
use crate::eventually;
use crate::harness::Cluster;
use crate::wait::{POLL, TIMEOUT};

const PROBE_LABEL: &str = "example.com/webhook-probe";

/// Which requests a webhook gets: by default the creates in the test's namespace. It fails closed.
#[derive(Clone, Debug)]
pub struct Hook {
    kind: &'static str,
    name: String,
    resources: Value,
    operations: Value,
    namespace: Option<String>,
    overrides: Value,
}

impl Hook {
    /// `name` is that of the configuration, and mutating webhooks are called in the order of these.
    /// A resource is a plural of any API group, with any subresource: `workloads/status`.
    pub fn mutating(name: &str, resources: &[&str]) -> Self {
        Self {
            kind: "MutatingWebhookConfiguration",
            name: name.to_owned(),
            resources: json!(resources),
            operations: json!(["CREATE"]),
            namespace: None,
            overrides: json!({}),
        }
    }

    /// As [`mutating`](Self::mutating).
    pub fn validating(name: &str, resources: &[&str]) -> Self {
        Self { kind: "ValidatingWebhookConfiguration", ..Self::mutating(name, resources) }
    }

    /// Some of `CREATE`, `UPDATE` and `DELETE`. A write to a status is an `UPDATE`.
    pub fn operations(mut self, operations: &[&str]) -> Self {
        self.operations = json!(operations);
        self
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.to_owned());
        self
    }

    /// How long the API server waits for an answer: whole seconds up to 30, and by default 10.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.merge(json!({"timeoutSeconds": timeout.as_secs()}))
    }

    /// Applies a JSON merge patch to the webhook, for a field such as `reinvocationPolicy`,
    /// `failurePolicy` or `objectSelector`.
    pub fn merge(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.overrides, &patch);
        self
    }

    fn configuration(&self, default_namespace: &str, server: &Server) -> Value {
        let webhook = |name: &str, path, operations: &Value, resources: &Value| {
            json!({
                "name": format!("{name}.example.com"),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": server.client_config(path),
                "rules": [{
                    "apiGroups": ["*"],
                    "apiVersions": ["*"],
                    "operations": operations,
                    "resources": resources,
                }],
            })
        };
        let mut review = webhook(&self.name, REVIEW, &self.operations, &self.resources);
        let namespace = self.namespace.as_deref().unwrap_or(default_namespace);
        review["namespaceSelector"] =
            json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        json_patch::merge(&mut review, &self.overrides);
        let mut probe = webhook("webhook-probe", PROBE, &json!(["CREATE"]), &json!(["configmaps"]));
        probe["objectSelector"] = json!({"matchLabels": probe_labels(server)});
        json!({"webhooks": [review, probe]})
    }
}

pub(super) struct Registration {
    client: Client,
    configurations: Api<DynamicObject>,
    name: String,
    probe: ConfigMap,
}

impl Registration {
    pub(super) async fn create(cluster: &Cluster, hook: &Hook, server: &Server) -> Result<Self> {
        let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", hook.kind);
        let kind = ApiResource::from_gvk(&kind);
        let configuration = DynamicObject::new(&hook.name, &kind)
            .data(hook.configuration(cluster.namespace(), server));
        let probe = json!({"metadata": {"name": "webhook-probe", "labels": probe_labels(server)}});
        let this = Self {
            client: cluster.client(),
            configurations: Api::all_with(cluster.client(), &kind),
            name: hook.name.clone(),
            probe: serde_json::from_value(probe)?,
        };
        // A webhook that has just been dropped may still have the name.
        eventually(&format!("the name {} to be free", this.name), async || {
            match this.configurations.get_opt(&this.name).await? {
                Some(_) => bail!("another configuration has it"),
                None => Ok(()),
            }
        })
        .await?;
        this.configurations.create(&PostParams::default(), &configuration).await?;
        let what = format!("the API server to call {}", this.name);
        eventually(&what, async || match this.send_probe().await {
            Err(kube::Error::Api(status)) if status.message.ends_with(PROBE) => Ok(()),
            Err(error) => Err(error.into()),
            Ok(()) => bail!("it does not"),
        })
        .await?;
        Ok(this)
    }

    /// This runs as a task, so it cannot use `eventually`, whose future the compiler does not see as `Send`.
    pub(super) async fn delete(self) -> Result<()> {
        let Self { configurations, name, .. } = &self;
        let removal = async {
            while configurations.delete_opt(name, &DeleteParams::default()).await.is_err() {
                sleep(POLL).await;
            }
            while self.send_probe().await.is_err() {
                sleep(POLL).await;
            }
        };
        timeout(TIMEOUT, removal)
            .await
            .with_context(|| format!("the API server still calls {name}"))
    }

    async fn send_probe(&self) -> kube::Result<()> {
        let dry_run = PostParams { dry_run: true, field_manager: None };
        Api::namespaced(self.client.clone(), "default")
            .create(&dry_run, &self.probe)
            .await
            .map(drop)
    }
}

fn probe_labels(server: &Server) -> Value {
    json!({PROBE_LABEL: server.port().to_string()})
}
