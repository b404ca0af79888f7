use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema::{self, cel};

/// The `controllerName` of the AdmissionChecks that send work to other clusters, and the `managedBy` of that work.
pub const MULTI_KUEUE_CONTROLLER: &str = "kueue.x-k8s.io/multikueue";

kind! {
    /// A MultiKueueConfig lists the worker clusters to which an AdmissionCheck sends work.
    MultiKueueConfig {
        plural: "multikueueconfigs",
        scope: ClusterResourceScope,
        spec: MultiKueueConfigSpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MultiKueueConfigSpec {
    /// The names of MultiKueueClusters, the most preferred first.
    #[schemars(length(min = 1, max = 20), inner(length(max = 256)))]
    #[schemars(transform = cel::rule("", "self.all(a, self.exists_one(b, a == b))", "must be unique"))]
    pub clusters: Vec<String>,
    /// Stored, with no effect. The manager's quota is always set by hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota_management: Option<QuotaManagement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum QuotaManagement {
    Manual,
    Automated,
}

kind! {
    /// A MultiKueueCluster says how to reach a worker cluster.
    MultiKueueCluster {
        plural: "multikueueclusters",
        scope: ClusterResourceScope,
        spec: MultiKueueClusterSpec,
        status: MultiKueueClusterStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MultiKueueClusterSpec {
    /// Where the credentials are.
    pub cluster_source: ClusterSource,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    "",
    "has(self.kubeConfig) != has(self.clusterProfileRef)",
    "exactly one of kubeConfig and clusterProfileRef must be set",
))]
pub struct ClusterSource {
    /// A kubeconfig for the worker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_config: Option<KubeConfig>,
    /// A ClusterProfile. Sluice does not read those, so such a cluster is not active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_profile_ref: Option<ClusterProfileReference>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KubeConfig {
    /// The name of a Secret in the operator's namespace that has the key kubeconfig, or the path of a file.
    #[schemars(length(min = 1, max = 256))]
    pub location: String,
    /// Which of the two that is.
    #[serde(default)]
    pub location_type: LocationType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum LocationType {
    #[default]
    Secret,
    Path,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterProfileReference {
    /// The name of the ClusterProfile.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MultiKueueClusterStatus {
    /// Active says whether the manager is connected to the worker, and else why not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
