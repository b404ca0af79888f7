//! The `metrics` section.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::ObjectMeta;
use serde::Deserialize;

use crate::config::decode::{non_empty, or_default};
use crate::config::rules::Rules;
use crate::config::selector::Selector;
use crate::config::{BindAddress, Features};

/// Where metrics are served, and which of the optional ones.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    pub bind_address: BindAddress,
    pub has_cluster_queue_resources: bool,
    /// The LocalQueues that have series of their own. `None` means none.
    pub local_queues: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Fields {
    bind_address: Option<BindAddress>,
    enable_cluster_queue_resources: bool,
    local_queue_metrics: Option<LocalQueueMetrics>,
    #[serde(deserialize_with = "or_default")]
    custom_labels: Vec<CustomLabel>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct LocalQueueMetrics {
    enable: bool,
    #[serde(deserialize_with = "or_default")]
    local_queue_selector: Selector,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CustomLabel {
    pub name: String,
    #[serde(deserialize_with = "non_empty")]
    source_label_key: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    source_annotation_key: Option<String>,
    pub source_kind: SourceKind,
    #[serde(deserialize_with = "or_default")]
    tracked_values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum SourceKind {
    #[default]
    ClusterQueue,
    LocalQueue,
    Cohort,
    Workload,
}

impl Fields {
    pub(super) fn resolve(&self, features: &Features) -> Metrics {
        let local_queues = match &self.local_queue_metrics {
            None => Some(LabelSelector::default()),
            Some(it) => it.enable.then(|| it.local_queue_selector.to_label_selector()),
        };
        let default_address = BindAddress::On { host: None, port: 8443 };
        Metrics {
            bind_address: self.bind_address.clone().unwrap_or(default_address),
            has_cluster_queue_resources: self.enable_cluster_queue_resources,
            local_queues: local_queues.filter(|_| features.has_local_queue_metrics),
        }
    }

    pub(super) fn custom_labels(&self) -> &[CustomLabel] {
        &self.custom_labels
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        if let Some(it) = &self.local_queue_metrics {
            it.local_queue_selector.check(rules, "metrics.localQueueMetrics.localQueueSelector");
        }
        let labels = &self.custom_labels;
        rules.unique("metrics.customLabels[].name", labels.iter().map(|label| &label.name));
        for (index, label) in labels.iter().enumerate() {
            label.check(rules, &format!("metrics.customLabels[{index}]"));
        }
        for (kind, most) in [
            (SourceKind::ClusterQueue, 6),
            (SourceKind::LocalQueue, 6),
            (SourceKind::Cohort, 6),
            (SourceKind::Workload, 2),
        ] {
            let count = labels.iter().filter(|label| label.source_kind == kind).count();
            let message = format_args!("at most {most} may have the sourceKind {kind:?}");
            rules.require(count <= most, "metrics.customLabels", message);
        }
    }
}

impl CustomLabel {
    /// The key that the value is read from, and whether it is an annotation's.
    pub fn source(&self) -> (&str, bool) {
        let key = self.source_annotation_key.as_ref().or(self.source_label_key.as_ref());
        (key.unwrap_or(&self.name), self.source_annotation_key.is_some())
    }

    pub fn value_for<'a>(&self, metadata: &'a ObjectMeta) -> &'a str {
        let (key, is_annotation) = self.source();
        let all = if is_annotation { &metadata.annotations } else { &metadata.labels };
        let value = all.as_ref().and_then(|it| it.get(key)).map_or("", String::as_str);
        let is_tracked =
            self.tracked_values.is_empty() || self.tracked_values.iter().any(|it| it == value);
        if is_tracked { value } else { "kueue.x-k8s.io/_UNTRACKED_VALUE_" }
    }

    fn check(&self, rules: &mut Rules, path: &str) {
        let valid_name = self.name.starts_with(|c: char| c.is_ascii_alphabetic())
            && self.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        rules.syntax(valid_name, format_args!("{path}.name"), &self.name, "metric label name");
        match (&self.source_label_key, &self.source_annotation_key) {
            (Some(_), Some(_)) => {
                rules.refuse(path, "must not have both sourceLabelKey and sourceAnnotationKey")
            }
            (Some(key), None) => rules.label_key(format_args!("{path}.sourceLabelKey"), key),
            (None, Some(key)) => rules.label_key(format_args!("{path}.sourceAnnotationKey"), key),
            (None, None) => {}
        }
        let path = format!("{path}.trackedValues");
        let allowed = if self.source_kind == SourceKind::Workload { 1..=12 } else { 0..=16 };
        rules.count(&path, self.tracked_values.len(), allowed);
        rules.unique(&path, &self.tracked_values);
    }
}
