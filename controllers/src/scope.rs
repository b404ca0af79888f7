//! Which objects are Sluice's to hold back. One rule serves every kind, in the webhooks and in the
//! reconcilers.
//!
//! An object is managed if `managedJobsNamespaceSelector` selects its namespace and [`wants_queue`]
//! holds. For the webhooks the API server applies that same selector.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::Selector;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};
use sluice_crds::keys;

use crate::model::Rule;
use crate::model::field::Field;

/// The LocalQueue that takes the unlabelled work of its namespace.
pub(crate) const DEFAULT_QUEUE: &str = "default";

/// The label by which Spark tells its pods apart. Sluice marks the Spark pods that it queues with the same values.
pub(crate) const SPARK_ROLE_LABEL: &str = "spark-role";
pub(crate) const DRIVER: &str = "driver";
pub(crate) const EXECUTOR: &str = "executor";
/// The volume that holds `spark.properties`. `spark-submit` gives it to a driver in cluster mode.
pub(crate) const SPARK_CONF_VOLUME: &str = "spark-conf-volume-driver";

#[derive(Debug, thiserror::Error)]
#[error("invalid managedJobsNamespaceSelector")]
pub struct InvalidSelector(#[from] kube::core::ParseExpressionError);

/// The namespaces in which the webhooks see work that names no queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WebhookNamespaces {
    /// The namespaces that have a `default` LocalQueue.
    pub default_queue: BTreeSet<String>,
    /// The namespaces that have a queued Spark driver, each with the serial of the request to cover it.
    pub executors: BTreeMap<String, u64>,
}

/// `managedJobsNamespaceSelector`, for a caller that does not run in the operator's namespace.
pub(crate) fn managed_namespaces(config: &Configuration) -> Result<Selector, InvalidSelector> {
    let own = config.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    Ok(config.managed_namespaces(own).try_into()?)
}

/// The metadata at this dotted path has a queue label that is not empty.
pub(crate) fn names_queue(metadata: &'static str) -> Rule {
    Field::at(metadata).key("labels").key(keys::QUEUE_NAME).is_set()
}

pub(crate) fn wants_queue(config: &Configuration) -> Rule {
    match config.manage_jobs_without_queue_name {
        true => !is_delegated(config),
        false => names_queue("metadata") & !is_delegated(config),
    }
}

/// What one of `externalFrameworks` controls is queued with its owner, and not again by itself.
pub(crate) fn is_delegated(config: &Configuration) -> Rule {
    let kinds = config.integrations.external_frameworks.iter();
    Rule::any(kinds.map(|external| Rule::controlled_by(&external.group, &external.kind)))
}
