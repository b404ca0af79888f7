//! The pod that Spark builds a role's pods on.

use json_patch::merge;
use serde_json::{Value, json};
use serde_saphyr::UserMessageFormatter;
use sluice_engine::PodShape;

use super::Sizing;

/// The `spec` in `spark.kubernetes.executor.podTemplateFile`. The default stands for no file.
#[derive(Debug, Default)]
pub(crate) struct Template(Value);

impl Template {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let pod: Option<Value> = (serde_saphyr::read(&mut text.as_bytes()).next().transpose())
            .map_err(|it| it.without_snippet().render_with_formatter(&UserMessageFormatter))?;
        Self::of(pod.unwrap_or_default()["spec"].clone())
    }

    pub(crate) fn of(spec: Value) -> Result<Self, String> {
        if !spec.is_null() {
            PodShape::from_spec(&spec).map_err(|why| format!("spec: {why}"))?;
        }
        Ok(Self(spec))
    }

    /// The `spec` of a pod, as far as admission depends on it.
    pub(crate) fn pod(&self, sizing: &Sizing) -> Value {
        let mut containers = self.0["containers"].as_array().cloned().unwrap_or_default();
        let named = (sizing.container_name.as_deref())
            .and_then(|name| containers.iter().position(|container| container["name"] == name));
        let mut own = json!({"name": format!("spark-kubernetes-{}", sizing.role)});
        if !containers.is_empty() {
            merge(&mut own, &containers.remove(named.unwrap_or(0)));
        }
        merge(&mut own, &sizing.container);
        containers.push(own);
        let mut spec = self.0.clone();
        let additions = json!({
            "containers": containers,
            "nodeSelector": sizing.node_selector,
            "restartPolicy": "Never",
        });
        merge(&mut spec, &additions);
        spec
    }
}
