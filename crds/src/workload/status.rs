use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Admission, AdmissionCheckState};
use crate::ResourceList;
use crate::schema::{self, cel};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".nominatedClusterNames",
    "!has(self.clusterName) || !has(self.nominatedClusterNames) || size(self.nominatedClusterNames) == 0",
    "must be empty while clusterName is set",
))]
pub struct WorkloadStatus {
    /// Where the Workload stands. QuotaReserved says whether it holds quota, or why it waits;
    /// Admitted that it may run; Evicted that it must stop; Finished that it has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The quota that is reserved. It can be set and cleared, but not changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Arc<Admission>>,
    /// The answers of the AdmissionChecks that the ClusterQueue requires.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), transform = schema::by_name)]
    pub admission_checks: Vec<AdmissionCheckState>,
    /// Pods that will not run again, and whose quota is given back early.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 18), transform = schema::by_name)]
    pub reclaimable_pods: Vec<ReclaimablePod>,
    /// What each pod set would be charged, shown while the Workload waits.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    #[schemars(length(max = 18), transform = schema::by_name)]
    pub resource_requests: Arc<[PodSetRequest]>,
    /// The back-off after an eviction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_state: Option<RequeueState>,
    /// How long the Workload was admitted in its earlier runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accumulated_past_execution_time_seconds: Option<i32>,
    /// Counts of what has happened to the Workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduling_stats: Option<SchedulingStats>,
    /// The MultiKueue clusters that are candidates to run the Workload.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), inner(length(max = 256)))]
    pub nominated_cluster_names: Vec<String>,
    /// The MultiKueue cluster that runs the Workload. It can be cleared, but not changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    #[schemars(transform = cel::rule("", "self == oldSelf", "field is immutable"))]
    pub cluster_name: Option<String>,
    /// Failed nodes of the topology assignment that need a replacement.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), transform = schema::by_name)]
    pub unhealthy_nodes: Vec<UnhealthyNode>,
    /// The position of each of spec.preemptionGates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), transform = schema::by_name)]
    pub preemption_gates: Vec<PreemptionGateState>,
}

impl Eq for WorkloadStatus {}

/// Of the fields in which statuses most often differ. Kubernetes' own types have no hash.
impl Hash for WorkloadStatus {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.admission, &self.resource_requests).hash(state);
        for condition in &self.conditions {
            (&condition.reason, &condition.message, condition.last_transition_time.0).hash(state);
        }
        for check in &self.admission_checks {
            (&check.message, check.last_transition_time.0).hash(state);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReclaimablePod {
    /// The name of the pod set.
    #[schemars(transform = schema::label)]
    pub name: String,
    /// How many of its pods need no more quota. It cannot fall while quota is reserved.
    #[schemars(range(min = 0))]
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetRequest {
    /// The name of the pod set.
    #[schemars(transform = schema::label)]
    pub name: String,
    /// The total for all of its pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequeueState {
    /// How many times the Workload has backed off.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub count: Option<i32>,
    /// When it returns to its queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulingStats {
    /// Evictions, counted by reason and cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    #[schemars(transform = schema::keyed_by(&["reason", "underlyingCause"]))]
    pub evictions: Vec<WorkloadSchedulingStatsEviction>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadSchedulingStatsEviction {
    /// The reason of the Evicted condition.
    #[schemars(length(max = 316))]
    pub reason: String,
    /// What lay behind that reason. May be empty.
    #[schemars(length(max = 316))]
    pub underlying_cause: String,
    /// How many such evictions there were.
    #[schemars(range(min = 0))]
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnhealthyNode {
    /// The name of the node.
    #[schemars(length(max = 63))]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionGateState {
    /// The name of the gate.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// Closed holds preemption back; Open allows it.
    pub position: PreemptionGatePosition,
    /// When the position last changed.
    pub last_transition_time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionGatePosition {
    Closed,
    Open,
}
