//! Sluice's watches, reconcilers, webhooks and writer.

mod health;
mod listen;
mod webhooks;

use std::collections::BTreeSet;
use std::sync::Arc;

use sluice_crds::config::{self, Configuration, DEFAULT_NAMESPACE};
use tokio::sync::watch;

pub use self::webhooks::WebhookUrl;

/// With the operator's user name, this marks a write as its own.
const FIELD_MANAGER: &str = "sluice";

const SERVICE_ACCOUNT_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// How the operator is to run.
#[derive(Debug)]
pub struct Options {
    pub config: Configuration,
    /// The address that the API server calls in place of the webhooks' Service.
    pub webhook_url: Option<WebhookUrl>,
}

/// Why the operator could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid configuration")]
    Config(#[from] config::Error),
    #[error("failed to build a client for the cluster")]
    Client(#[source] Box<kube::Error>),
    #[error(transparent)]
    Listen(#[from] listen::Error),
    #[error(transparent)]
    Webhooks(#[from] webhooks::Error),
}

/// Runs the operator until it fails or the future is dropped.
pub async fn run(cluster: kube::Config, options: Options) -> Result<(), Error> {
    let Options {
        config,
        webhook_url,
    } = options;
    let namespace = own_namespace(&config).await;
    config.check_own_namespace(&namespace)?;
    for warning in config.warnings() {
        tracing::warn!("{warning}");
    }
    let (ready, readiness) = watch::channel(false);
    health::start(&config.health, readiness).await?;

    let client = kube::Client::try_from(cluster).map_err(|error| Error::Client(error.into()))?;
    let settings = webhooks::Settings {
        namespace,
        url: webhook_url,
        config: Arc::new(config),
    };
    let webhooks = webhooks::start(client, settings).await?;
    let (_, default_queue_namespaces) = watch::channel(BTreeSet::new());
    let (registered, mut registration) = watch::channel(None);
    tokio::spawn(async move {
        ready.send_replace(registration.wait_for(Option::is_some).await.is_ok());
    });
    Err(webhooks
        .keep_registered(default_queue_namespaces, registered)
        .await
        .into())
}

async fn own_namespace(config: &Configuration) -> String {
    if let Some(namespace) = &config.namespace {
        return namespace.clone();
    }
    let of_pod = tokio::fs::read_to_string(SERVICE_ACCOUNT_NAMESPACE).await;
    of_pod
        .as_deref()
        .unwrap_or(DEFAULT_NAMESPACE)
        .trim()
        .to_owned()
}
