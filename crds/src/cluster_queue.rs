use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema::{self, cel};
use crate::{
    AdmissionChecksStrategy, AdmissionScope, ClusterQueuePreemption, ConcurrentAdmissionPolicy,
    FairSharing, FairSharingStatus, FlavorFungibility, FlavorUsage, QueueingStrategy,
    ResourceGroup, StopPolicy,
};

kind! {
    /// A ClusterQueue is a pool of quota, with the rules for who gets it and in what order.
    ClusterQueue {
        plural: "clusterqueues",
        scope: ClusterResourceScope,
        spec: ClusterQueueSpec,
        status: ClusterQueueStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".resourceGroups",
    "has(self.cohortName) || !has(self.resourceGroups) || \
     self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r, !has(r.borrowingLimit))))",
    "borrowingLimit must be nil when cohort is empty",
))]
pub struct ClusterQueueSpec {
    /// The cohort in which this queue borrows and lends. No Cohort object has to exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::name)]
    pub cohort_name: Option<String>,
    /// The quota, by group of resources and by flavor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub resource_groups: Vec<ResourceGroup>,
    /// Workloads wait by priority, then by age. With StrictFIFO one that does not fit holds up those
    /// behind it. With BestEffortFIFO, the default, they may pass it.
    pub queueing_strategy: QueueingStrategy,
    /// The namespaces whose Workloads may be admitted. An empty selector, {}, allows all. If absent,
    /// none is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::label_selector")]
    pub namespace_selector: Option<LabelSelector>,
    /// Whether to settle for a flavor that needs borrowing or preemption, or try the next.
    pub flavor_fungibility: FlavorFungibility,
    /// Which Workloads may be evicted to make room for one that waits here.
    pub preemption: ClusterQueuePreemption,
    /// The AdmissionChecks that a Workload must pass between getting quota and starting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission_checks_strategy: Option<AdmissionChecksStrategy>,
    /// None, the default, lets the queue run. Hold admits nothing more and lets admitted Workloads
    /// finish. HoldAndDrain evicts them too.
    pub stop_policy: StopPolicy,
    /// How this queue competes in its cohort under fair sharing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharing>,
    /// How the LocalQueues that feed this queue take turns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission_scope: Option<AdmissionScope>,
    /// How a Workload tries several flavors at once. It cannot change. Sluice stores it but does not
    /// act on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrent_admission_policy: Option<ConcurrentAdmissionPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueStatus {
    /// Active says whether the queue can admit Workloads and, if not, why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// How many Workloads wait for quota.
    #[schemars(transform = schema::no_default)]
    pub pending_workloads: i32,
    /// How many unfinished Workloads hold quota, admitted or not.
    #[schemars(transform = schema::no_default)]
    pub reserving_workloads: i32,
    /// How many unfinished Workloads are admitted.
    #[schemars(transform = schema::no_default)]
    pub admitted_workloads: i32,
    /// The quota that Workloads hold, admitted or not, by flavor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = schema::by_name)]
    pub flavors_reservation: Vec<FlavorUsage>,
    /// The quota that admitted Workloads hold, by flavor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), transform = schema::by_name)]
    pub flavors_usage: Vec<FlavorUsage>,
    /// The queue's standing, present only while fair sharing is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharingStatus>,
}
