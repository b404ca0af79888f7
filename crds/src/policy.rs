//! How a queue orders, places, preempts and stops its Workloads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, cel};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum QueueingStrategy {
    StrictFIFO,
    #[default]
    BestEffortFIFO,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StopPolicy {
    #[default]
    None,
    Hold,
    HoldAndDrain,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".preference",
    "!has(self.preference) || self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor'",
    "can only be set when both whenCanBorrow and whenCanPreempt are TryNextFlavor",
))]
pub struct FlavorFungibility {
    /// What to do when a flavor fits only by borrowing. MayStopSearch, the default, takes it.
    /// TryNextFlavor looks for a better one first.
    pub when_can_borrow: FlavorFungibilityPolicy,
    /// What to do when a flavor fits only by preempting. MayStopSearch takes it. TryNextFlavor, the
    /// default, looks for a better one first.
    pub when_can_preempt: FlavorFungibilityPolicy,
    /// Whether borrowing or preempting wins once every flavor has been tried. If absent, borrowing.
    /// Both of the other fields must be TryNextFlavor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preference: Option<FlavorFungibilityPreference>,
}

impl Default for FlavorFungibility {
    fn default() -> Self {
        Self {
            when_can_borrow: FlavorFungibilityPolicy::MayStopSearch,
            when_can_preempt: FlavorFungibilityPolicy::TryNextFlavor,
            preference: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FlavorFungibilityPolicy {
    MayStopSearch,
    TryNextFlavor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FlavorFungibilityPreference {
    BorrowingOverPreemption,
    PreemptionOverBorrowing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".borrowWithinCohort.policy",
    "self.reclaimWithinCohort != 'Never' || self.borrowWithinCohort.policy == 'Never'",
    "must be Never while reclaimWithinCohort is Never",
))]
pub struct ClusterQueuePreemption {
    /// Which Workloads of this queue a waiting one may preempt: none (Never, the default), those of
    /// lower priority (LowerPriority), or also newer ones of equal priority
    /// (LowerOrNewerEqualPriority).
    #[schemars(extend("enum" = ["Never", "LowerPriority", "LowerOrNewerEqualPriority"]))]
    pub within_cluster_queue: PreemptionPolicy,
    /// Which Workloads of queues that borrow may be preempted to get this queue's quota back: none
    /// (Never, the default), those of lower priority (LowerPriority), or all (Any).
    #[schemars(extend("enum" = ["Never", "LowerPriority", "Any"]))]
    pub reclaim_within_cohort: PreemptionPolicy,
    /// Whether a Workload that must itself borrow may preempt in other queues.
    pub borrow_within_cohort: BorrowWithinCohort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionPolicy {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BorrowWithinCohort {
    /// Never, the default, or LowerPriority to preempt Workloads of lower priority. The latter
    /// needs a reclaimWithinCohort other than Never.
    pub policy: BorrowWithinCohortPolicy,
    /// The highest priority that can be preempted in this way. If absent, there is no ceiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_priority_threshold: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BorrowWithinCohortPolicy {
    #[default]
    Never,
    LowerPriority,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionChecksStrategy {
    /// The checks, and the flavors that each applies to.
    #[schemars(length(min = 1, max = 64), transform = schema::by_name)]
    pub admission_checks: Vec<AdmissionCheckStrategyRule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionCheckStrategyRule {
    /// The name of an AdmissionCheck.
    #[schemars(length(min = 1, max = 316))]
    pub name: String,
    /// The check applies to Workloads that get one of these flavors of the queue. If empty, to all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    #[schemars(transform = schema::each(schema::name))]
    pub on_flavors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionScope {
    /// UsageBasedAdmissionFairSharing serves first the LocalQueue that has lately used least.
    /// NoAdmissionFairSharing ignores past use.
    pub admission_mode: AdmissionMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AdmissionMode {
    UsageBasedAdmissionFairSharing,
    NoAdmissionFairSharing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConcurrentAdmissionPolicy {
    /// Whether an admitted Workload may move to another flavor.
    pub migration: ConcurrentAdmissionMigration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConcurrentAdmissionMigration {
    /// TryPreferredFlavors moves it when an earlier flavor has room. RetainFirstAdmission leaves it.
    pub mode: ConcurrentAdmissionMigrationMode,
    /// Bounds on where it may move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraints: Option<ConcurrentAdmissionConstraints>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrentAdmissionMigrationMode {
    TryPreferredFlavors,
    RetainFirstAdmission,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConcurrentAdmissionConstraints {
    /// The last flavor, in the queue's order, that is worth moving to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::name)]
    pub last_acceptable_flavor_name: Option<String>,
}
