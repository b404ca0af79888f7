use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::kind;
use crate::schema::{self, cel};

kind! {
    /// A Topology describes how nodes nest in a data center: blocks, racks, hosts.
    #[schemars(transform = cel::immutable(".spec.levels"))]
    Topology {
        plural: "topologies",
        scope: ClusterResourceScope,
        spec: TopologySpec,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologySpec {
    /// The levels, widest first. They cannot change.
    #[schemars(transform = cel::rule(
        "",
        "self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))",
        "must be unique",
    ))]
    #[schemars(transform = cel::rule(
        "",
        "self.all(a, a.nodeLabel != 'kubernetes.io/hostname' || a == self[size(self) - 1])",
        "kubernetes.io/hostname can only be the last level",
    ))]
    #[schemars(length(min = 1, max = 16))]
    pub levels: Vec<TopologyLevel>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyLevel {
    /// The node label whose values tell this level's domains apart.
    #[schemars(transform = schema::label_key)]
    pub node_label: String,
}
