//! Gives the queue `default` to an object that names no queue, in the namespaces that have such a LocalQueue.

use crate::kinds::Config;
use serde_json::{Value, json};
use sluice_crds::keys::QUEUE_NAME;

use super::{DEFAULT_QUEUE, Hook, Phase, Review, Scope, Verdict};
use crate::model::Rule;
use crate::model::field::Field;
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

pub(super) fn applies(config: &Config) -> Rule {
    !names_queue("metadata") & !is_delegated(config)
}

pub(super) fn give(&Review { config, new, .. }: &Review<'_>) -> Verdict {
    if !applies(config).holds_for(new) {
        return Verdict::default();
    }
    Verdict::merging(new, &label())
}

/// A JSON merge patch.
pub(super) fn label() -> Value {
    json!({"metadata": {"labels": {QUEUE_NAME: DEFAULT_QUEUE}}})
}

/// An update only gets back the label that its manifest never had.
pub(super) fn is_new_or_had_it() -> Rule {
    Rule::on_create(Rule::ALWAYS, Field::label(QUEUE_NAME).is(DEFAULT_QUEUE).before())
}
