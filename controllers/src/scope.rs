//! Which objects are Sluice's to hold back. One rule serves every kind, in the webhooks and in the
//! reconcilers.
//!
//! An object is managed if `managedJobsNamespaceSelector` selects its namespace and [`wants_queue`]
//! holds. For the webhooks the API server applies that same selector.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::ObjectMeta;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys;

use crate::model::object::{annotation, label};

/// The LocalQueue that takes the unlabelled work of its namespace.
pub(crate) const DEFAULT_QUEUE: &str = "default";

/// The label by which Spark tells its pods apart. Sluice marks the Spark pods that it queues with the same values.
pub(crate) const SPARK_ROLE_LABEL: &str = "spark-role";
pub(crate) const DRIVER: &str = "driver";
pub(crate) const EXECUTOR: &str = "executor";
/// The volume that holds `spark.properties`. `spark-submit` gives it to a driver in cluster mode.
pub(crate) const SPARK_CONF_VOLUME: &str = "spark-conf-volume-driver";

/// The namespaces in which the webhooks see work that names no queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WebhookNamespaces {
    /// The namespaces that have a `default` LocalQueue.
    pub default_queue: BTreeSet<String>,
    /// The namespaces that have a queued Spark driver, each with the serial of the request to cover it.
    pub executors: BTreeMap<String, u64>,
}

pub(crate) fn wants_queue(config: &Configuration, metadata: &ObjectMeta) -> bool {
    (label(metadata, keys::QUEUE_NAME).is_some() || config.manage_jobs_without_queue_name)
        && !is_delegated(config, metadata)
}

/// What one of `externalFrameworks` controls is queued with its owner, and not again by itself.
pub(crate) fn is_delegated(config: &Configuration, metadata: &ObjectMeta) -> bool {
    config
        .integrations
        .has_external_controller(metadata.owner_references.as_deref().unwrap_or_default())
}

/// Whether a pod is gated for a controller outside Sluice. That controller hands the pod over, as a
/// plain Pod or a member of a group, by giving it the label [`keys::MANAGED`].
pub(crate) fn has_foreign_parent(config: &Configuration, pod: &ObjectMeta) -> bool {
    let built_in = [Framework::DEPLOYMENT.name, Framework::STATEFUL_SET.name];
    config.integrations.has(Framework::POD)
        && annotation(pod, keys::SUSPENDING_PARENT).is_some_and(|it| !built_in.contains(&it))
}

/// Whether a pod that is held is to have a Workload of its own, or its group's.
pub(crate) fn is_queued_as_pod(config: &Configuration, pod: &ObjectMeta) -> bool {
    let has = |framework| config.integrations.has(framework);
    let is_of_spark = matches!(label(pod, SPARK_ROLE_LABEL), Some(DRIVER | EXECUTOR));
    match annotation(pod, keys::SUSPENDING_PARENT) {
        None => has(Framework::POD) || (config.extensions.spark && is_of_spark),
        Some(parent) if parent == Framework::DEPLOYMENT.name => has(Framework::DEPLOYMENT),
        Some(_) => has_foreign_parent(config, pod) && label(pod, keys::MANAGED).is_some(),
    }
}
