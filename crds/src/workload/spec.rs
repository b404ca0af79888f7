use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PodSetTopologyRequest, default_pod_set_name};
use crate::schema::{self, cel};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".priority",
    "!has(self.priorityClassRef) || has(self.priority)",
    "must be set when priorityClassRef is set",
))]
pub struct WorkloadSpec {
    /// The groups of identical pods, which are admitted together or not at all. While quota is
    /// reserved, the only change allowed is a lower count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 18), transform = schema::by_name)]
    pub pod_sets: Vec<PodSet>,
    /// The LocalQueue, in the same namespace, to wait in. It cannot change while quota is reserved.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::name)]
    pub queue_name: Option<String>,
    /// The class that the priority comes from. While quota is reserved, the only change allowed is
    /// from one WorkloadPriorityClass to another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_ref: Option<PriorityClassRef>,
    /// Higher priorities are admitted first and preempted last. If absent, 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Set it to false to evict the Workload and keep it out of its queue. Defaults to true.
    pub active: bool,
    /// How long the Workload may be admitted, over all its runs, before it is deactivated. It cannot
    /// change while the Workload is admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub maximum_execution_time_seconds: Option<i32>,
    /// Gates that must open before this Workload preempts. Sluice stores them but does not act on
    /// them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), transform = schema::by_name)]
    pub preemption_gates: Vec<PreemptionGate>,
}

impl Default for WorkloadSpec {
    fn default() -> Self {
        Self {
            pod_sets: Vec::new(),
            queue_name: None,
            priority_class_ref: None,
            priority: None,
            active: true,
            maximum_execution_time_seconds: None,
            preemption_gates: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = cel::rule(
    ".minCount",
    "!has(self.minCount) || self.minCount <= self.count",
    "must be less than or equal to count",
))]
pub struct PodSet {
    /// The name of the pod set. Defaults to main.
    #[serde(default = "default_pod_set_name")]
    #[schemars(transform = schema::label)]
    pub name: String,
    /// The pods' template, as in a Job; see `kubectl explain job.spec.template`. Its requests, node
    /// selector, affinity and tolerations decide the quota and the flavors.
    pub template: PodTemplate,
    /// How many pods there are. Defaults to 1.
    #[serde(default = "default_count")]
    #[schemars(range(min = 0))]
    pub count: i32,
    /// The fewest pods worth starting when count does not fit. One pod set at most can set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub min_count: Option<i32>,
    /// How close together the pods must run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_request: Option<PodSetTopologyRequest>,
}

fn default_count() -> i32 {
    1
}

impl Default for PodSet {
    fn default() -> Self {
        Self {
            name: default_pod_set_name(),
            template: PodTemplate::default(),
            count: default_count(),
            min_count: None,
            topology_request: None,
        }
    }
}

/// A core `PodTemplateSpec`, kept as JSON so that fields of a newer Kubernetes survive.
///
/// The API server does not look inside it, so a stored one may hold anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
pub struct PodTemplate(pub serde_json::Value);

impl Default for PodTemplate {
    fn default() -> Self {
        Self(serde_json::json!({}))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = cel::rule(
    ".kind",
    "(self.group == 'kueue.x-k8s.io') == (self.kind == 'WorkloadPriorityClass')",
    "must be WorkloadPriorityClass in kueue.x-k8s.io, or PriorityClass in scheduling.k8s.io",
))]
pub struct PriorityClassRef {
    /// kueue.x-k8s.io for a WorkloadPriorityClass, scheduling.k8s.io for a PriorityClass.
    pub group: PriorityClassGroup,
    /// The kind of the class.
    pub kind: PriorityClassKind,
    /// The name of the class.
    #[schemars(transform = schema::name)]
    pub name: String,
}

impl PriorityClassRef {
    /// A reference with the group that belongs to `kind`.
    pub fn new(kind: PriorityClassKind, name: &str) -> Self {
        let group = match kind {
            PriorityClassKind::WorkloadPriorityClass => PriorityClassGroup::Kueue,
            PriorityClassKind::PriorityClass => PriorityClassGroup::Scheduling,
        };
        let name = name.to_owned();
        Self { group, kind, name }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassGroup {
    #[serde(rename = "kueue.x-k8s.io")]
    Kueue,
    #[serde(rename = "scheduling.k8s.io")]
    Scheduling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PriorityClassKind {
    WorkloadPriorityClass,
    PriorityClass,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionGate {
    /// The name of the gate.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
}
