//! What a pod says about its role in a Spark application.

use kube::core::ObjectMeta;
use serde_json::Value;
use sluice_crds::{Submitter, keys};

use crate::model::object::{annotation, label};
use crate::scope::{DRIVER, SPARK_CONF_VOLUME};

const TEMPLATE_VOLUME: &str = "pod-template-volume";
const EXECUTOR_ID: &str = "spark-exec-id";

#[derive(Debug)]
pub(crate) struct SparkPod {
    pub(crate) submitter: Option<String>,
    /// `None` for an executor.
    pub(crate) driver: Option<Driver>,
    /// Spark numbers an application's executors from 1, in the order in which it makes them. 0 if unknown.
    pub(crate) executor_id: i32,
}

#[derive(Debug)]
pub(crate) struct Driver {
    /// The name of the ConfigMap that holds `spark.properties`.
    pub(crate) properties: Option<String>,
    /// The name of the ConfigMap that holds the executors' pod template.
    pub(crate) template: Option<String>,
    pub(crate) has_made_executors: bool,
}

/// The role that the webhook gave the pod. A pod that only Spark has labelled is no part of an
/// application: it may be a plain Pod, or date from before Spark was queued as one unit.
pub(crate) fn role(metadata: &ObjectMeta) -> Option<&str> {
    label(metadata, keys::MANAGED).and(annotation(metadata, keys::SPARK_ROLE))
}

impl SparkPod {
    pub(crate) fn of(metadata: &ObjectMeta, spec: &Value) -> Option<Self> {
        let config_map = |name: &str| {
            let volume =
                spec["volumes"].as_array()?.iter().find(|volume| volume["name"] == name)?;
            volume["configMap"]["name"].as_str().map(str::to_owned)
        };
        let driver = (role(metadata)? == DRIVER).then(|| Driver {
            properties: config_map(SPARK_CONF_VOLUME),
            template: config_map(TEMPLATE_VOLUME),
            has_made_executors: annotation(metadata, keys::SPARK_STARTED).is_some(),
        });
        let submitter = Submitter::of(metadata).map(|submitter| submitter.user);
        let executor_id = label(metadata, EXECUTOR_ID).and_then(|id| id.parse().ok()).unwrap_or(0);
        Some(Self { submitter, driver, executor_id })
    }

    pub(crate) fn is_driver(&self) -> bool {
        self.driver.is_some()
    }
}
