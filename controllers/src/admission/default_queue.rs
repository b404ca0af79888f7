//! Gives the queue `default` to an object that names no queue, in the namespaces that have such a LocalQueue.

use kube::ResourceExt;
use kube::core::ApiResource;
use serde_json::json;
use sluice_crds::config::Configuration;
use sluice_crds::keys::QUEUE_NAME;

use super::cel::{self, NEW};
use super::{DEFAULT_QUEUE, Decide, Hook, Phase, Review, Scope, Verdict, label};

/// This hook must be listed before the kind's other hooks, which then see the label.
pub(super) fn hook(
    resource: &ApiResource,
    operations: &[&str],
    condition: String,
    decide: Decide,
) -> Hook {
    Hook::new(Phase::Mutating, resource, operations, Scope::DefaultQueue, condition, decide)
        .named("default-queue")
}

/// In CEL: whether [`give`] would change the object.
pub(super) fn applies(config: &Configuration) -> String {
    format!(
        "!{} && !{}",
        cel::names_queue(NEW, "metadata"),
        cel::has_external_controller(config, NEW)
    )
}

pub(super) fn give(&Review { config, new, .. }: &Review<'_>) -> Verdict {
    let owners = new.owner_references();
    if label(new, QUEUE_NAME).is_some() || config.integrations.has_external_controller(owners) {
        return Verdict::default();
    }
    Verdict::merging(new, &json!({"metadata": {"labels": {QUEUE_NAME: DEFAULT_QUEUE}}}))
}
