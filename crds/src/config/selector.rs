//! A label selector that refuses unknown fields. The built-in type drops them,
//! which would turn a misspelt `matchLabels` into a selector for everything.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::SelectorExt;
use serde::Deserialize;

use super::decode::or_default;
use super::rules::Rules;

/// The label in which the API server repeats a namespace's name.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Selector {
    #[serde(deserialize_with = "or_default")]
    match_labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(default, deserialize_with = "or_default")]
    values: Vec<String>,
}

impl Selector {
    pub(super) fn all_but(namespaces: &[&str]) -> Self {
        let values = namespaces.iter().map(ToString::to_string).collect();
        let not_in =
            Requirement { key: NAMESPACE_NAME_LABEL.into(), operator: "NotIn".into(), values };
        Self { match_labels: BTreeMap::new(), match_expressions: vec![not_in] }
    }

    /// Empty collections are left out, as the API server does when it stores a selector.
    pub(super) fn to_label_selector(&self) -> LabelSelector {
        let expressions =
            self.match_expressions.iter().map(|requirement| LabelSelectorRequirement {
                key: requirement.key.clone(),
                operator: requirement.operator.clone(),
                values: Some(requirement.values.clone()).filter(|values| !values.is_empty()),
            });
        LabelSelector {
            match_labels: Some(self.match_labels.clone()).filter(|labels| !labels.is_empty()),
            match_expressions: Some(expressions.collect::<Vec<_>>()).filter(|all| !all.is_empty()),
        }
    }

    /// Matches a namespace by its name label alone.
    pub(super) fn matches_namespace(&self, name: &str) -> bool {
        let labels = BTreeMap::from([(NAMESPACE_NAME_LABEL.to_owned(), name.to_owned())]);
        kube::core::Selector::try_from(self.to_label_selector())
            .is_ok_and(|selector| selector.matches(&labels))
    }

    pub(super) fn check(&self, rules: &mut Rules, path: &str) {
        for (key, value) in &self.match_labels {
            rules.label_key(format_args!("{path}.matchLabels"), key);
            rules.label_value(format_args!("{path}.matchLabels"), value);
        }
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            let Requirement { key, operator, values } = requirement;
            let at = |field| format!("{path}.matchExpressions[{index}].{field}");
            rules.label_key(at("key"), key);
            for value in values {
                rules.label_value(at("values"), value);
            }
            let is_empty = values.is_empty();
            match operator.as_str() {
                "In" | "NotIn" => rules.require(!is_empty, at("values"), "must not be empty"),
                "Exists" | "DoesNotExist" => rules.require(is_empty, at("values"), "must be empty"),
                _ => rules.refuse(
                    at("operator"),
                    format_args!("{operator:?} is none of In, NotIn, Exists and DoesNotExist"),
                ),
            }
        }
    }
}
