//! Quota and its use, as ClusterQueues and Cohorts state them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Quantity;
use crate::schema::{self, cel};

/// Resources that a pod set takes from one and the same flavor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".flavors",
    "self.flavors.all(f, size(f.resources) == size(self.coveredResources))",
    "flavors must have the same number of resources as the coveredResources",
))]
pub struct ResourceGroup {
    /// The resources of this group, such as cpu and memory. A resource is in one group at most.
    #[schemars(length(min = 1, max = 64))]
    pub covered_resources: Vec<String>,
    /// The flavors that offer these resources, in the order in which they are tried. A flavor is in
    /// one group at most.
    #[schemars(length(min = 1, max = 64), transform = schema::by_name)]
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorQuotas {
    /// The name of a ResourceFlavor.
    #[schemars(transform = schema::name)]
    pub name: String,
    /// The quota for each of coveredResources, in the same order.
    #[schemars(length(min = 1, max = 64), transform = schema::by_name)]
    pub resources: Vec<ResourceQuota>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceQuota {
    /// The name of the resource.
    pub name: String,
    /// How much can be used without borrowing.
    pub nominal_quota: Quantity,
    /// The most that may be borrowed on top of nominalQuota. If absent, whatever the cohort has to
    /// spare. Only a member of a cohort can set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub borrowing_limit: Option<Quantity>,
    /// The most that others may borrow; the rest is kept back even when idle. If absent, all unused
    /// quota is lent. Only a member of a cohort can set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lending_limit: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorUsage {
    /// The name of the ResourceFlavor.
    #[schemars(transform = schema::name)]
    pub name: String,
    /// The use of each resource of the flavor.
    #[schemars(length(max = 64), transform = schema::by_name)]
    pub resources: Vec<ResourceUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceUsage {
    /// The name of the resource.
    pub name: String,
    /// How much is in use, borrowed quota included.
    #[serde(default)]
    #[schemars(transform = schema::no_default)]
    pub total: Quantity,
    /// How much of the total is above nominalQuota.
    #[serde(default)]
    #[schemars(transform = schema::no_default)]
    pub borrowed: Quantity,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FairSharing {
    /// The claim on spare quota, relative to its siblings: twice the weight earns twice as much.
    /// With 0 it is always the last served. Defaults to 1.
    #[schemars(extend("default" = 1))]
    pub weight: Quantity,
}

impl Default for FairSharing {
    fn default() -> Self {
        Self { weight: Quantity::from_units(1) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FairSharingStatus {
    /// The largest share of any resource that it borrows, divided by its weight. It is 0 when
    /// nothing is borrowed, and the largest int64 when borrowing with a weight of 0.
    pub weighted_share: i64,
}
