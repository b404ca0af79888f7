use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ports::Port;
use crate::sandbox::OPERATOR_NAMESPACE;

/// What a user of the sandbox adds to the operator's Configuration file and command line.
#[derive(Clone, Debug)]
pub struct OperatorConfig {
    pub(crate) settings: Value,
    pub(crate) flags: Vec<String>,
}

impl Default for OperatorConfig {
    fn default() -> Self {
        Self { settings: json!({}), flags: Vec::new() }
    }
}

impl OperatorConfig {
    /// The field of a Configuration file that turns on every kind that needs no CRD.
    pub const EVERY_KIND: &str =
        "integrations:\n  frameworks: [batch/job, pod, deployment, statefulset]\n";

    /// Takes top-level fields of a Configuration file, which are merged over the sandbox's own.
    pub fn from_yaml(yaml: &str) -> Result<Self> {
        let fields: Option<BTreeMap<String, Value>> =
            serde_saphyr::from_str(yaml).context("failed to parse the operator's configuration")?;
        Ok(Self { settings: json!(fields.unwrap_or_default()), flags: Vec::new() })
    }

    /// Adds an argument to `sluice run`.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    pub(crate) fn elects_leader(&self) -> bool {
        self.settings["leaderElection"]["leaderElect"] == true
    }

    pub(super) fn file(&self, webhook: &Port, health: &Port) -> Result<String> {
        let mut file = json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "namespace": OPERATOR_NAMESPACE,
            "webhook": {"host": "127.0.0.1", "port": webhook.number()},
            "health": {"healthProbeBindAddress": health.to_string()},
            "metrics": {"bindAddress": "0"},
            "leaderElection": {"leaderElect": false},
        });
        json_patch::merge(&mut file, &self.settings);
        Ok(serde_saphyr::to_string(&file)?)
    }

    /// Whether labelled work of a framework in `namespace`, a whole object, is managed by the operator.
    pub(crate) fn manages(&self, framework: &str, namespace: &Value) -> bool {
        let enabled = match self.settings["integrations"]["frameworks"].as_array() {
            Some(names) if !names.is_empty() => names.contains(&json!(framework)),
            _ => framework == "batch/job",
        };
        let selected = match &self.settings["managedJobsNamespaceSelector"] {
            Value::Null => {
                let name = &namespace["metadata"]["name"];
                name != "kube-system" && name != OPERATOR_NAMESPACE
            }
            selector => selects(selector, namespace),
        };
        enabled && selected
    }
}

/// Whether a label selector matches an object. One that is absent or invalid matches nothing.
pub(crate) fn selects(selector: &Value, object: &Value) -> bool {
    let labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
    let selector = LabelSelector::deserialize(selector).ok();
    let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
    selector.is_some_and(|selector| selector.matches(&labels))
}
