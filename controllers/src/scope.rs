//! Which objects are Sluice's to hold back. One rule serves every kind, in the webhooks and in the
//! reconcilers.
//!
//! An object is managed if `managedJobsNamespaceSelector` selects its namespace and [`wants_queue`]
//! holds. For the webhooks the API server applies that same selector.

use kube::core::ObjectMeta;
use sluice_crds::config::Configuration;
use sluice_crds::keys;

use crate::object::label;

/// The LocalQueue that takes the unlabelled work of its namespace.
pub(crate) const DEFAULT_QUEUE: &str = "default";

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
