//! Gives the WorkloadPriorityClass `default`, if there is one, to new work that names no class.

use serde_json::json;
use sluice_crds::{WorkloadPriorityClass, keys};

use super::{CREATE, Hook, POD, Phase, Review, Scope, Verdict};
use crate::kinds::Config;
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::Kind;
use crate::scope::{names_queue, wants_queue};

const DEFAULT_CLASS: &str = "default";

/// This hook must be listed after the kind's hook for the default queue, and before its others.
pub(super) fn hook(config: &Config, kind: &'static Kind) -> Hook {
    let mut condition = wants_queue(config) & !Field::label(keys::PRIORITY_CLASS).is_present();
    if kind == POD {
        condition = condition
            & !Field::annotation(keys::SUSPENDING_PARENT).is_present()
            & (names_queue("metadata") | !Rule::HAS_CONTROLLER);
    }
    let applies = condition.clone();
    let give = move |review: &Review<'_>| {
        if !applies.holds_for(review.new)
            || review.stored.get(Kind::of::<WorkloadPriorityClass>(), "", DEFAULT_CLASS).is_none()
        {
            return Verdict::default();
        }
        Verdict::merging(
            review.new,
            &json!({"metadata": {"labels": {keys::PRIORITY_CLASS: DEFAULT_CLASS}}}),
        )
    };
    Hook::new(Phase::Mutating, kind, CREATE, Scope::Managed, condition, give)
        .named("default-priority")
}
