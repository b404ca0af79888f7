//! Gives the queue `default` to an object that names no queue, in the namespaces that have such a LocalQueue.

use serde_json::json;
use sluice_crds::config::Configuration;
use sluice_crds::keys::QUEUE_NAME;

use super::{DEFAULT_QUEUE, Hook, Phase, Review, Scope, Verdict};
use crate::model::Rule;
use crate::model::object::Kind;
use crate::scope::{is_delegated, names_queue};

/// This hook must be listed before the kind's other hooks, which then see the label.
pub(super) fn hook(
    kind: &'static Kind,
    operations: &[&str],
    condition: Rule,
    decide: impl Fn(&Review<'_>) -> Verdict + Send + Sync + 'static,
) -> Hook {
    Hook::new(Phase::Mutating, kind, operations, Scope::DefaultQueue, condition, decide)
        .named("default-queue")
}

pub(super) fn applies(config: &Configuration) -> Rule {
    !names_queue("metadata") & !is_delegated(config)
}

pub(super) fn give(&Review { config, new, .. }: &Review<'_>) -> Verdict {
    if !applies(config).holds_for(new) {
        return Verdict::default();
    }
    Verdict::merging(new, &json!({"metadata": {"labels": {QUEUE_NAME: DEFAULT_QUEUE}}}))
}
