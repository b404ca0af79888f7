//! What the webhooks and the reconcilers both know about the prepare step.

pub(crate) mod isolation;
pub(crate) mod reserved_names;

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use sluice_crds::{PrepareStep, keys};

use crate::model::object::annotation;

/// The value of [`keys::PREPARE`]: what a ClusterQueue's step was when the work was created. The fact that
/// there was none is recorded too, or a step that is added later would apply to older work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Preparation {
    /// Absent while the work's queue does not exist, so that its step is still to be settled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster_queue: Option<String>,
    /// The step as JSON text, since each Workload in the cache has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<Box<RawValue>>,
}

impl Preparation {
    /// This key is in an annotation's text only if the annotation has a step.
    pub(crate) const STEP_KEY: &str = r#""step":"#;

    pub(crate) fn new(cluster_queue: &str, step: Option<&PrepareStep>) -> Self {
        let step = step.filter(|step| **step != PrepareStep::default());
        let step = step.and_then(|step| to_raw_value(step).ok());
        Self { cluster_queue: Some(cluster_queue.to_owned()), step }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub(crate) fn of(metadata: &ObjectMeta) -> Option<Self> {
        Self::parse(annotation(metadata, keys::PREPARE)?)
    }

    pub(crate) fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(crate) fn is_for(&self, cluster_queue: &str) -> bool {
        self.cluster_queue.as_deref() == Some(cluster_queue)
    }

    pub(crate) fn has_step(&self) -> bool {
        self.step.is_some()
    }

    pub(crate) fn step(&self) -> Option<PrepareStep> {
        serde_json::from_str(self.step.as_ref()?.get()).ok()
    }
}

impl PartialEq for Preparation {
    fn eq(&self, other: &Self) -> bool {
        self.cluster_queue == other.cluster_queue
            && self.step.as_deref().map(RawValue::get) == other.step.as_deref().map(RawValue::get)
    }
}

/// The items of a list, and none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn find_by_name<'a>(list: &'a [Value], name: &Value) -> Option<&'a Value> {
    list.iter().find(|item| item["name"] == *name)
}
