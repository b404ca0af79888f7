use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::{FairSharing, FairSharingStatus, ResourceGroup, schema};

kind! {
    /// A Cohort is a set of ClusterQueues and other Cohorts that lend each other unused quota. The
    /// object is needed only to give the cohort a parent, a weight or quota of its own.
    Cohort {
        plural: "cohorts",
        scope: ClusterResourceScope,
        spec: CohortSpec,
        status: CohortStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CohortSpec {
    /// The cohort that this one belongs to. If absent, this one is the root of its tree.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::name)]
    pub parent_name: Option<String>,
    /// Quota that the members share on top of their own, and limits on what the whole cohort
    /// borrows and lends. Limits need a parent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub resource_groups: Vec<ResourceGroup>,
    /// How this cohort competes with its siblings under fair sharing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CohortStatus {
    /// The cohort's standing, present only while fair sharing is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair_sharing: Option<FairSharingStatus>,
}
