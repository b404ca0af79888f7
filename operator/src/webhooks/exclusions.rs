//! What a platform adds to the selectors of every webhook, to keep them away from its own objects.
//!
//! The platform would add such an exclusion again each time that it was removed, so the exclusion
//! stays. Any other edit of a selector is undone.

use serde_json::{Value, json};
use sluice_controllers::prepare::items;

/// Annotation on a webhook configuration: the selector of the managed namespaces when Sluice last wrote
/// it. The annotation tells an exclusion of an earlier Configuration file from a platform's.
pub(super) const OWN_SELECTOR: &str = "sluice.dev/managed-namespaces";

const EXPRESSIONS: &str = "matchExpressions";

/// Judges the requirements in the stored entries of one configuration.
pub(super) struct Exclusions {
    /// What Sluice wrote and no longer wants. `None` if the entries are not known to be Sluice's.
    withdrawn: Option<Vec<Value>>,
}

impl Exclusions {
    pub(super) fn new(recorded: Option<&str>, managed: &Value) -> Self {
        let recorded = recorded.and_then(|text| serde_json::from_str::<Value>(text).ok());
        let withdrawn = recorded.map(|recorded| {
            let is_withdrawn = |it: &&Value| !items(&managed[EXPRESSIONS]).contains(it);
            items(&recorded[EXPRESSIONS]).iter().filter(is_withdrawn).cloned().collect()
        });
        Self { withdrawn }
    }

    /// Adds to the wanted entry what a platform has added to the stored one, in the stored order.
    pub(super) fn keep(&self, wanted: &mut Value, stored: &Value) {
        for selector in ["namespaceSelector", "objectSelector"] {
            let [own, stored] = [&*wanted, stored].map(|it| items(&it[selector][EXPRESSIONS]));
            let kept = stored.iter().filter(|it| own.contains(it) || self.is_foreign(it));
            let all: Vec<_> = kept.chain(own.iter().filter(|it| !stored.contains(it))).collect();
            if !all.is_empty() {
                wanted[selector][EXPRESSIONS] = json!(all);
            }
        }
    }

    fn is_foreign(&self, requirement: &Value) -> bool {
        matches!(requirement["operator"].as_str(), Some("NotIn" | "DoesNotExist"))
            && self.withdrawn.as_ref().is_some_and(|withdrawn| !withdrawn.contains(requirement))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requirement(key: &str, operator: &str) -> Value {
        json!({"key": key, "operator": operator, "values": ["true"]})
    }

    fn entry(requirements: &[&Value]) -> Value {
        json!({"namespaceSelector": {EXPRESSIONS: requirements}, "objectSelector": {}})
    }

    fn kept(recorded: Option<&[&Value]>, own: &[&Value], stored: &Value) -> Value {
        let recorded = recorded.map(|it| json!({EXPRESSIONS: it}).to_string());
        let mut wanted = entry(own);
        Exclusions::new(recorded.as_deref(), &json!({EXPRESSIONS: own})).keep(&mut wanted, stored);
        wanted
    }

    #[test]
    fn an_exclusion_stays_wherever_it_was_put_and_any_other_edit_is_undone() {
        let (own, added) = (&requirement("own", "NotIn"), &requirement("control-plane", "NotIn"));
        let mut on_objects = entry(&[own]);
        on_objects["objectSelector"][EXPRESSIONS] = json!([requirement("a", "DoesNotExist")]);
        for stored in [entry(&[own, added]), entry(&[added, own]), on_objects] {
            assert_eq!(kept(Some(&[own]), &[own], &stored), stored);
        }
        let narrowed = entry(&[added, &requirement("never", "In")]);
        assert_eq!(kept(Some(&[own]), &[own], &narrowed), entry(&[added, own]));
    }

    #[test]
    fn an_exclusion_of_an_earlier_file_or_of_kueue_goes() {
        let [old, new, added] =
            &["old", "new", "control-plane"].map(|key| requirement(key, "NotIn"));
        assert_eq!(kept(Some(&[old]), &[new], &entry(&[old, added])), entry(&[added, new]));
        assert_eq!(kept(None, &[new], &entry(&[old])), entry(&[new]));
    }
}
