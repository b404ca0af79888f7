//! The quota that a Workload was given, and the checks that stand between that and its start.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DelayedTopologyRequestState, TopologyAssignment, default_pod_set_name};
use crate::{ResourceList, schema};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    /// The ClusterQueue that the quota is reserved in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::name)]
    pub cluster_queue: Option<String>,
    /// What each pod set was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 18), transform = schema::by_name)]
    pub pod_set_assignments: Vec<PodSetAssignment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSetAssignment {
    /// The name of the pod set. Defaults to main.
    #[schemars(transform = schema::label)]
    pub name: String,
    /// The ResourceFlavor that each resource comes from.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = schema::each(schema::name))]
    pub flavors: BTreeMap<String, String>,
    /// What the whole pod set was charged when its quota was reserved.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resource_usage: ResourceList,
    /// How many pods the quota covers. If absent, the pod set's count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub count: Option<i32>,
    /// Pending while the topology assignment waits for an admission check, then Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delayed_topology_request: Option<DelayedTopologyRequestState>,
    /// How many pods go to each topology domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_assignment: Option<TopologyAssignment>,
}

impl Default for PodSetAssignment {
    fn default() -> Self {
        Self {
            name: default_pod_set_name(),
            flavors: BTreeMap::new(),
            resource_usage: ResourceList::new(),
            count: None,
            delayed_topology_request: None,
            topology_assignment: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckState {
    /// The name of the AdmissionCheck.
    #[schemars(length(min = 1, max = 316))]
    pub name: String,
    /// Pending until the check answers. Ready lets the Workload start, Retry sends it back to its
    /// queue, and Rejected deactivates it.
    pub state: CheckState,
    /// When the state last changed.
    pub last_transition_time: Time,
    /// Why, for a person to read. May be empty.
    #[schemars(length(max = 32768))]
    pub message: String,
    /// With Retry, how long after lastTransitionTime the Workload may be queued again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub requeue_after_seconds: Option<i32>,
    /// How many times this check has asked for a retry.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub retry_count: Option<i32>,
    /// What the check adds to the pods when they start. It cannot change while the state is Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 18))]
    pub pod_set_updates: Vec<PodSetUpdate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CheckState {
    #[default]
    Pending,
    Ready,
    Retry,
    Rejected,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetUpdate {
    /// The name of the pod set.
    #[schemars(transform = schema::label)]
    pub name: String,
    /// Labels to add to the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to add to the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Entries to add to the pods' node selector.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Tolerations to add to the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::tolerations")]
    pub tolerations: Vec<Toleration>,
}

impl PodSetAssignment {
    /// Whether the pods are to be placed on a topology, and have not been yet.
    pub fn awaits_places(&self) -> bool {
        self.delayed_topology_request == Some(DelayedTopologyRequestState::Pending)
    }
}
