use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema;

/// The `controllerName` of the AdmissionChecks that ask an autoscaler for nodes.
pub const PROVISIONING_CONTROLLER: &str = "kueue.x-k8s.io/provisioning-request";

kind! {
    /// A ProvisioningRequestConfig says how an AdmissionCheck asks an autoscaler for nodes.
    ProvisioningRequestConfig {
        plural: "provisioningrequestconfigs",
        scope: ClusterResourceScope,
        spec: ProvisioningRequestConfigSpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningRequestConfigSpec {
    /// How the autoscaler is to provide the nodes, as in best-effort-atomic-scale-up.autoscaling.x-k8s.io.
    #[schemars(transform = schema::name)]
    pub provisioning_class_name: String,
    /// Passed on to the autoscaler. A job's annotations provreq.kueue.x-k8s.io/KEY take precedence.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 100, "additionalProperties" = {"type": "string", "maxLength": 255}))]
    pub parameters: BTreeMap<String, String>,
    /// Nodes are asked for only for the pod sets that use one of these resources. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "set"))]
    pub managed_resources: Vec<String>,
    /// When a request that has failed is made again.
    #[serde(default)]
    pub retry_strategy: ProvisioningRetryStrategy,
    /// What the pods are given once the nodes are there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_updates: Option<ProvisioningPodSetUpdates>,
    /// Which pod sets are asked for as one. By default none are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_merge_policy: Option<PodSetMergePolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProvisioningRetryStrategy {
    /// How often a request is made again before the Workload is deactivated.
    pub backoff_limit_count: i32,
    /// The first pause, which doubles with each retry.
    pub backoff_base_seconds: i32,
    /// The longest pause.
    pub backoff_max_seconds: i32,
}

impl Default for ProvisioningRetryStrategy {
    fn default() -> Self {
        Self { backoff_limit_count: 3, backoff_base_seconds: 60, backoff_max_seconds: 1800 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningPodSetUpdates {
    /// Entries for the pods' node selector.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), transform = schema::keyed_by(&["key"]))]
    pub node_selector: Vec<ProvisioningNodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisioningNodeSelector {
    /// The key of the nodes' label.
    #[schemars(length(min = 1), transform = schema::label_key)]
    pub key: String,
    /// The key in the request's status.provisioningClassDetails that has the label's value.
    #[schemars(length(min = 1, max = 32768))]
    pub value_from_provisioning_class_detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PodSetMergePolicy {
    IdenticalPodTemplates,
    IdenticalWorkloadSchedulingRequirements,
}
