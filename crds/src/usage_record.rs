use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema::cel;

kind! {
    /// A UsageRecord holds about a day of what one ClusterQueue's work has used. Sluice writes it, and
    /// deletes it after 400 days. `sluice usage` adds the records up.
    UsageRecord in queue_policy {
        plural: "usagerecords",
        scope: ClusterResourceScope,
        spec: UsageRecordSpec,
    }
}

/// For each resource, the amount that was reserved times the seconds for which it was. CPU is in cores, and
/// memory in bytes.
pub type ResourceSeconds = BTreeMap<String, f64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel::immutable(".clusterQueue"))]
pub struct UsageRecordSpec {
    /// The name of the ClusterQueue, which need not exist any more.
    #[schemars(length(max = 253))]
    pub cluster_queue: String,
    /// What the queue used before this time is in this record or an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// Together these are all that was used.
    #[serde(default)]
    pub users: Vec<UserUsage>,
    /// The same use once more, for each group of its submitter.
    #[serde(default)]
    pub groups: Vec<GroupUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UserUsage {
    /// The day in UTC, as in 2027-01-31.
    #[schemars(extend("format" = "date"))]
    pub day: String,
    /// The namespace of the work.
    pub namespace: String,
    /// Its submitter, or else namespace:NAME.
    pub user: String,
    /// The name of the ResourceFlavor.
    pub flavor: String,
    /// For each resource, the amount times the seconds for which it was reserved.
    pub seconds: ResourceSeconds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupUsage {
    /// The day in UTC, as in 2027-01-31.
    #[schemars(extend("format" = "date"))]
    pub day: String,
    /// The name of the group.
    pub group: String,
    /// For each resource, the amount times the seconds for which it was reserved.
    pub seconds: ResourceSeconds,
}
