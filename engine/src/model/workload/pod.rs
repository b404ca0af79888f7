//! The part of a pod spec that admission depends on.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use sluice_crds::{PodSetUpdate, ResourceList};

/// Two pods of equal shape are charged the same and can use the same flavors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodShape {
    #[serde(deserialize_with = "or_default")]
    pub(super) containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub(super) init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    pub(super) resources: Resources,
    #[serde(deserialize_with = "or_default")]
    pub(super) overhead: ResourceList,
    pub(super) runtime_class_name: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) resource_claims: Vec<ResourceClaim>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) node_selector: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    pub(crate) tolerations: Vec<PodToleration>,
    /// Alternatives, of which a node must meet every requirement of one.
    #[serde(rename = "affinity", deserialize_with = "required_node_terms")]
    pub(crate) node_terms: Vec<Vec<NodeRequirement>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Container {
    #[serde(deserialize_with = "or_default")]
    pub(super) resources: Resources,
    pub(super) restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Resources {
    #[serde(deserialize_with = "or_default")]
    pub(super) requests: ResourceList,
    #[serde(deserialize_with = "or_default")]
    pub(super) limits: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ResourceClaim {
    pub(super) name: String,
    /// Absent for a claim that pods share by name.
    pub(super) resource_claim_template_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct PodToleration {
    #[serde(deserialize_with = "or_default")]
    pub(crate) key: String,
    #[serde(deserialize_with = "or_default")]
    pub(crate) operator: String,
    #[serde(deserialize_with = "or_default")]
    pub(crate) value: String,
    #[serde(deserialize_with = "or_default")]
    pub(crate) effect: String,
    #[serde(rename = "tolerationSeconds", deserialize_with = "is_set")]
    pub(crate) has_time_limit: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct NodeRequirement {
    pub(crate) key: String,
    pub(crate) operator: String,
    #[serde(default, deserialize_with = "or_default")]
    pub(crate) values: Vec<String>,
    /// The key names a field of the node, which can only be its name, and not a label.
    #[serde(skip)]
    pub(crate) is_on_field: bool,
}

impl PodShape {
    /// All of a pod's `spec` that [`Self::from_spec`] reads.
    pub const FIELDS: [&str; 9] = [
        "containers",
        "initContainers",
        "resources",
        "overhead",
        "runtimeClassName",
        "resourceClaims",
        "nodeSelector",
        "tolerations",
        "affinity",
    ];
    /// All of a container that [`Self::from_spec`] reads.
    pub const CONTAINER_FIELDS: [&str; 2] = ["resources", "restartPolicy"];

    /// Reads a pod's `spec`. The error names the field that does not decode.
    pub fn from_spec(spec: &Value) -> Result<Self, String> {
        serde_path_to_error::deserialize(spec).map_err(|error| error.to_string())
    }

    /// The pod as it is once an admission check has added to its selector and tolerations.
    pub(crate) fn with_update(mut self, update: &PodSetUpdate) -> Self {
        self.node_selector.extend(update.node_selector.clone());
        let added = update.tolerations.iter().map(|it| serde_json::from_value(json!(it)));
        self.tolerations.extend(added.filter_map(Result::ok));
        self
    }

    /// Whether the pod has a claim, or asks for a resource that a DeviceClass could stand behind.
    pub fn may_use_devices(&self) -> bool {
        let all = self.containers.iter().chain(&self.init_containers).map(|it| &it.resources);
        let mut names = all.flat_map(|it| it.requests.keys().chain(it.limits.keys()));
        !self.resource_claims.is_empty() || names.any(|name| name.contains('/'))
    }

    pub fn uses_claim_template(&self, name: &str) -> bool {
        self.resource_claims
            .iter()
            .any(|it| it.resource_claim_template_name.as_deref() == Some(name))
    }

    /// Whether both pods are charged the same, wherever they may run.
    pub fn same_requests(&self, other: &Self) -> bool {
        self.containers == other.containers
            && self.init_containers == other.init_containers
            && self.resources == other.resources
            && self.overhead == other.overhead
            && self.runtime_class_name == other.runtime_class_name
            && self.resource_claims == other.resource_claims
    }
}

/// Kubernetes reads `null` as an absent field, and stored templates are not pruned.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn is_set<'de, D: Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Ok(Option::<IgnoredAny>::deserialize(from)?.is_some())
}

fn required_node_terms<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<Vec<NodeRequirement>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Affinity {
        node_affinity: Option<NodeAffinity>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct NodeAffinity {
        required_during_scheduling_ignored_during_execution: Option<NodeSelector>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct NodeSelector {
        node_selector_terms: Option<Vec<Term>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Term {
        match_expressions: Option<Vec<NodeRequirement>>,
        match_fields: Option<Vec<NodeRequirement>>,
    }

    let affinity = Option::<Affinity>::deserialize(from)?.and_then(|it| it.node_affinity);
    let required = affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution);
    let terms = required.and_then(|it| it.node_selector_terms);
    let requirements = |term: Term| {
        let on_field = |it| NodeRequirement { is_on_field: true, ..it };
        let on_fields = term.match_fields.into_iter().flatten().map(on_field);
        term.match_expressions.into_iter().flatten().chain(on_fields).collect()
    };
    Ok(terms.into_iter().flatten().map(requirements).collect())
}
