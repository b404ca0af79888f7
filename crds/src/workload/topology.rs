//! Topology requests and assignments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::cel;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetTopologyRequest {
    /// The level, as a node label, of which one domain must hold all the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub required: Option<String>,
    /// The level, as a node label, of which one domain should hold all the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub preferred: Option<String>,
    /// Whether the pods may go to any domains that have room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconstrained: Option<bool>,
    /// The pod label that holds a pod's rank.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub pod_index_label: Option<String>,
    /// The pod label that holds the rank of a pod's subgroup.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub sub_group_index_label: Option<String>,
    /// How many subgroups the pod set has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_group_count: Option<i32>,
    /// Pod sets that share this name are placed together.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub pod_set_group_name: Option<String>,
    /// The level, as a node label, of which one domain must hold each slice. Needs podSetSliceSize.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub pod_set_slice_required_topology: Option<String>,
    /// How many pods make a slice. Needs podSetSliceRequiredTopology.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_slice_size: Option<i32>,
    /// Slices within slices, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3))]
    pub podset_slice_required_topology_constraints: Vec<PodsetSliceRequiredTopologyConstraint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodsetSliceRequiredTopologyConstraint {
    /// The level, as a node label, of which one domain must hold each slice.
    #[schemars(length(min = 1, max = 63))]
    pub topology: String,
    /// How many pods make a slice.
    #[schemars(range(min = 1))]
    pub size: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum DelayedTopologyRequestState {
    Pending,
    Ready,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = cel::rule(
    ".slices",
    "self.slices.all(s, size(s.valuesPerLevel) == size(self.levels))",
    "valuesPerLevel must have one entry for each level",
))]
pub struct TopologyAssignment {
    /// The node labels that identify a domain, widest first.
    #[schemars(length(min = 1, max = 16), inner(length(max = 317)))]
    pub levels: Vec<String>,
    /// The domains, in batches that are each stored compactly.
    #[schemars(length(max = 1000))]
    pub slices: Vec<TopologyAssignmentSlice>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".valuesPerLevel",
    "self.valuesPerLevel.all(v, !has(v.individual) || size(v.individual.roots) == self.domainCount)",
    "roots must have domainCount items",
))]
#[schemars(transform = cel::rule(
    ".podCounts.individual",
    "!has(self.podCounts.individual) || size(self.podCounts.individual) == self.domainCount",
    "must have domainCount items",
))]
pub struct TopologyAssignmentSlice {
    /// How many domains this slice describes.
    #[schemars(range(min = 1))]
    pub domain_count: i32,
    /// The domains' label values, with one entry for each level.
    #[schemars(length(min = 1, max = 16))]
    pub values_per_level: Vec<TopologyAssignmentSliceLevelValues>,
    /// How many pods go to each domain.
    pub pod_counts: TopologyAssignmentSlicePodCounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = universal_or_individual)]
pub struct TopologyAssignmentSliceLevelValues {
    /// The value that every domain of the slice has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub universal: Option<String>,
    /// A value for each domain, made of prefix, root and suffix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub individual: Option<TopologyAssignmentSliceLevelIndividualValues>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TopologyAssignmentSliceLevelIndividualValues {
    /// What every value starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub prefix: Option<String>,
    /// What every value ends with.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub suffix: Option<String>,
    /// The middle of each domain's value.
    #[schemars(length(min = 1, max = 100_000), inner(length(max = 63)))]
    pub roots: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = universal_or_individual)]
pub struct TopologyAssignmentSlicePodCounts {
    /// The count that every domain of the slice has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub universal: Option<i32>,
    /// A count for each domain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 100_000), inner(range(min = 1)))]
    pub individual: Vec<i32>,
}

fn universal_or_individual(schema: &mut schemars::Schema) {
    let expression = "has(self.universal) != has(self.individual)";
    cel::rule("", expression, "exactly one of universal and individual must be set")(schema);
}
