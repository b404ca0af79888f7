//! The causes that are in no Workload's status, and come from the operator's warnings.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Event, LimitRange, Namespace, Pod};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::api::ListParams;
use kube::core::ObjectMeta;
use sluice_controllers::model::object::Kind;
use sluice_controllers::{Diagnosis, WorkKind};
use sluice_crds::config::Configuration;
use sluice_crds::{
    ClusterQueue, LocalQueue, QueuePolicy, ResourceFlavor, Workload, WorkloadPriorityClass, keys,
};

use crate::cluster::{Cluster, Error, ResolvedTarget, if_allowed};

/// Why an object has no Workload, or is held although its Workload is admitted.
///
/// The cause is computed here if the caller may read enough. Otherwise it is the operator's latest event.
pub(super) async fn cause(
    cluster: &Cluster,
    config: &Configuration,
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

async fn diagnose(
    cluster: &Cluster,
    config: &Configuration,
) -> Result<HashMap<String, String>, Error> {
    let mut diagnosis =
        Diagnosis::new(config.clone()).map_err(|it| Error::Request(it.to_string()))?;
    let mut read = async |kind: &Kind, namespace: Option<&str>| {
        let add = &mut |object: &_| diagnosis.add(kind.name, object);
        cluster.visit_json(kind, namespace, ListParams::default(), add).await
    };
    let own = Some(cluster.namespace.as_str());
    read(Kind::of::<WorkloadPriorityClass>(), None).await?;
    read(Kind::of::<PriorityClass>(), None).await?;
    read(Kind::of::<ClusterQueue>(), None).await?;
    read(Kind::of::<QueuePolicy>(), None).await?;
    read(Kind::of::<ResourceFlavor>(), None).await?;
    read(Kind::of::<RuntimeClass>(), None).await?;
    read(Kind::of::<Namespace>(), None).await?;
    read(Kind::of::<LimitRange>(), own).await?;
    read(Kind::of::<LocalQueue>(), own).await?;
    read(Kind::of::<Workload>(), own).await?;
    let is_read = |kind: &&WorkKind| {
        kind.is_job() && (!kind.is_custom() || config.integrations.has(kind.framework))
    };
    for kind in WorkKind::all().iter().filter(is_read) {
        match read(&kind.api, own).await {
            // A kind from a CRD that is absent, or not for the caller to read, says nothing about other work.
            Err(Error::MissingCrd(_) | Error::Forbidden(_)) if kind.is_custom() => {}
            outcome => outcome?,
        }
    }
    read(Kind::of::<StatefulSet>(), own).await?;
    read(Kind::of::<Pod>(), own).await?;
    Ok(diagnosis.warnings(Timestamp::now()))
}
