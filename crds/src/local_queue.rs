use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema::{self, cel};
use crate::{FairSharing, Quantity, ResourceList, StopPolicy};

kind! {
    /// A LocalQueue is a namespace's way into a ClusterQueue. A job names one in the label
    /// kueue.x-k8s.io/queue-name; the one called default takes the jobs that name none.
    #[schemars(transform = cel::immutable(".spec.clusterQueue"))]
    LocalQueue {
        plural: "localqueues",
        scope: NamespaceResourceScope,
        spec: LocalQueueSpec,
        status: LocalQueueStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueueSpec {
    /// The ClusterQueue whose quota this queue uses. It cannot change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::name)]
    pub cluster_queue: Option<String>,
    /// None, the default, lets the queue run. Hold admits nothing more and lets admitted Workloads
    /// finish. HoldAndDrain evicts them too.
    pub stop_policy: StopPolicy,
    /// How this queue competes with the others of its ClusterQueue under admission fair sharing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueueStatus {
    /// Active says whether Workloads submitted here can be admitted and, if not, why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// How many Workloads wait for quota. It is 0 while the queue is stopped.
    #[schemars(transform = schema::no_default)]
    pub pending_workloads: i32,
    /// How many unfinished Workloads hold quota, admitted or not.
    #[schemars(transform = schema::no_default)]
    pub reserving_workloads: i32,
    /// How many unfinished Workloads are admitted.
    #[schemars(transform = schema::no_default)]
    pub admitted_workloads: i32,
    /// The quota that this queue's Workloads hold, admitted or not, by flavor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = schema::by_name)]
    pub flavors_reservation: Vec<LocalQueueFlavorUsage>,
    /// The quota that this queue's admitted Workloads hold, by flavor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = schema::by_name)]
    pub flavors_usage: Vec<LocalQueueFlavorUsage>,
    /// The queue's standing, present only while admission fair sharing is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<LocalQueueFairSharingStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueFlavorUsage {
    /// The name of the ResourceFlavor.
    #[schemars(transform = schema::name)]
    pub name: String,
    /// The use of each resource of the flavor.
    #[schemars(length(max = 64), transform = schema::by_name)]
    pub resources: Vec<LocalQueueResourceUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueResourceUsage {
    /// The name of the resource.
    pub name: String,
    /// How much is in use.
    #[serde(default)]
    #[schemars(transform = schema::no_default)]
    pub total: Quantity,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LocalQueueFairSharingStatus {
    /// Always 0 for a LocalQueue.
    pub weighted_share: i64,
    /// The past use that decides whose turn it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission_fair_sharing_status: Option<AdmissionFairSharingStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionFairSharingStatus {
    /// The average use of each resource, in which older samples count for less.
    pub consumed_resources: ResourceList,
    /// When use was last sampled.
    pub last_update: Time,
}
