use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Taint, Toleration};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema::{self, cel};

kind! {
    /// A ResourceFlavor names one variety of node, such as a GPU model or spot capacity, so that
    /// quota can be set for it.
    #[schemars(transform = freeze_under_topology)]
    ResourceFlavor {
        plural: "resourceflavors",
        scope: ClusterResourceScope,
        spec: ResourceFlavorSpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".nodeLabels",
    "!has(self.topologyName) || has(self.nodeLabels) && size(self.nodeLabels) > 0",
    "at least one node label is required when topologyName is set",
))]
pub struct ResourceFlavorSpec {
    /// The labels of this flavor's nodes. A pod set gets the flavor only if its node selector and
    /// affinity allow them, and they are added to its node selector when it starts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 8, "x-kubernetes-map-type" = "atomic"))]
    pub node_labels: BTreeMap<String, String>,
    /// The taints of this flavor's nodes. A pod set gets the flavor only if it tolerates those
    /// whose effect is NoSchedule or NoExecute.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::taints")]
    pub node_taints: Vec<Taint>,
    /// Tolerations that are added to the pods that get this flavor.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::tolerations")]
    pub tolerations: Vec<Toleration>,
    /// The Topology of this flavor's nodes. Once it is set, it cannot change, and neither can
    /// nodeLabels or tolerations.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::name)]
    pub topology_name: Option<String>,
}

fn freeze_under_topology(schema: &mut Schema) {
    let had_topology = cel::present("oldSelf", ".spec.topologyName");
    for path in [".spec.topologyName", ".spec.nodeLabels", ".spec.tolerations"] {
        let expression = format!("!({had_topology}) || {}", cel::unchanged(path));
        cel::rule(path, &expression, "field is immutable once topologyName is set")(schema);
    }
}
