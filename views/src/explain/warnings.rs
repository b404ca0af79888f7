//! The causes that are in no Workload's status, and come from the operator's warnings.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::core::ObjectMeta;
use sluice_controllers::{Config, Diagnosis};
use sluice_crds::keys;

use crate::api::{Cluster, Error, if_allowed};
use crate::target::ResolvedTarget;

/// Why an object has no Workload, or is held although its Workload is admitted.
///
/// The cause is computed here if the caller may read enough. Otherwise it is the operator's latest event.
pub(super) async fn cause(
    cluster: &Cluster,
    config: &Config,
    found: &ResolvedTarget,
    object: &ObjectMeta,
) -> Result<String, Error> {
    let diagnosis = if_allowed(diagnose(cluster, config).await)?;
    let mut uids = object.uid.iter().chain(&found.owners);
    if let Some(warning) = uids.find_map(|uid| diagnosis.as_ref()?.get(uid)) {
        return Ok(warning.clone());
    }
    let is_warning = |it: &Event| {
        it.type_.as_deref() == Some("Warning") || it.reason.as_deref() == Some("Waiting")
    };
    if let Some(message) = latest(cluster, object, is_warning).await? {
        return Ok(message);
    }
    let label = |key| object.labels.as_ref()?.get(key);
    let others = "it has no pods to run, its group is incomplete, its kind or namespace is not managed, or Sluice is not running";
    Ok(match (label(keys::QUEUE_NAME), label(keys::PRIORITY_CLASS)) {
        _ if !found.workloads.is_empty() => {
            "It has not been started, although its Workload is admitted".into()
        }
        (None, _) => format!("It is in no queue, since it lacks the label {}", keys::QUEUE_NAME),
        _ if diagnosis.is_some() => format!("It has no Workload: {others}"),
        (_, Some(class)) => format!(
            "It has no Workload. You may not read whether its priority class {class} exists. If it does: {others}"
        ),
        (_, None) => format!("It has no Workload: something that it names is missing, {others}"),
    })
}

/// The warning about a write that fails, unless a condition of the Workload has changed since.
pub(super) async fn failing_write(
    cluster: &Cluster,
    object: &ObjectMeta,
    last_transition: Option<Timestamp>,
) -> Result<Option<String>, Error> {
    let is_current = |it: &Event| {
        it.reason.as_deref().is_some_and(|reason| reason.starts_with("Write"))
            && it.last_timestamp.as_ref().map(|time| time.0) >= last_transition
    };
    latest(cluster, object, is_current).await
}

async fn latest(
    cluster: &Cluster,
    object: &ObjectMeta,
    is_wanted: impl Fn(&Event) -> bool,
) -> Result<Option<String>, Error> {
    let uid = object.uid.as_deref().unwrap_or_default();
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid},source=sluice"));
    let events = if_allowed(cluster.list::<Event>(Some(&cluster.namespace), params).await)?;
    let wanted = events.into_iter().flatten().filter(is_wanted);
    Ok(wanted.max_by_key(|it| it.last_timestamp.clone()).and_then(|it| it.message))
}

async fn diagnose(cluster: &Cluster, config: &Config) -> Result<HashMap<String, String>, Error> {
    let mut diagnosis = Diagnosis::new(config).map_err(|it| Error::Request(it.to_string()))?;
    for feed in diagnosis.feeds() {
        let namespace = feed.is_namespaced.then_some(cluster.namespace.as_str());
        let add = &mut |object: &_| diagnosis.add(&feed, object);
        match cluster.visit_json(feed.kind, namespace, ListParams::default(), add).await {
            // A kind from a CRD that is absent, or not for the caller to read, says nothing about other work.
            Err(Error::MissingCrd(_) | Error::Forbidden(_)) if feed.is_optional() => {}
            outcome => outcome?,
        }
    }
    Ok(diagnosis.warnings(Timestamp::now()))
}
