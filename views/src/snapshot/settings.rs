//! The settings that the operator runs with.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::ConfigMap;
use sluice_controllers::model::object::Kind;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE, Published};
use sluice_crds::keys;

use crate::api::{Cluster, Error, if_allowed, if_found};

pub const CONFIG_MAP: &str = "kueue-manager-config";
const CONFIG_KEY: &str = "controller_manager_config.yaml";
const WEBHOOKS: &str = "kueue-validating-webhook-configuration";

/// What the leader has published, else the file in the install's ConfigMap. `None` if they are not known.
pub async fn read(cluster: &Cluster) -> Result<Option<Configuration>, Error> {
    let stored = published(cluster).await;
    let has_operator = !matches!(stored, Err(Error::NotFound(_)));
    if let Some(published) = if_found(if_allowed(stored))?.flatten().flatten() {
        return Ok(published.configuration().ok());
    }
    match if_allowed(stored_file(cluster, DEFAULT_NAMESPACE, CONFIG_MAP).await) {
        Err(Error::NotFound(_)) => Ok((!has_operator).then(Configuration::default)),
        text => Ok(text?.flatten().and_then(|text| Configuration::parse(text.as_bytes()).ok())),
    }
}

/// `None` if the webhooks are Kueue's, or those of a release that published nothing.
pub async fn published(cluster: &Cluster) -> Result<Option<Published>, Error> {
    let webhooks =
        cluster.get_json(Kind::of::<ValidatingWebhookConfiguration>(), None, WEBHOOKS).await?;
    let text = webhooks["metadata"]["annotations"][keys::SETTINGS].as_str();
    Ok(text.and_then(|it| serde_json::from_str(it).ok()))
}

/// The Configuration file in a ConfigMap, if it holds one.
pub async fn stored_file(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Option<String>, Error> {
    let stored = cluster.get_json(Kind::of::<ConfigMap>(), Some(namespace), name).await?;
    Ok(stored["data"][CONFIG_KEY].as_str().map(str::to_owned))
}
