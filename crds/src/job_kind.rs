use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kind::kind;
use crate::schema;

kind! {
    /// A JobKind makes the objects of the CRD of the same name queueable. Whatever Sluice writes is
    /// a JSON pointer, and whatever it computes is a CEL expression over `object`.
    JobKind in queue_policy {
        plural: "jobkinds",
        scope: ClusterResourceScope,
        spec: JobKindSpec,
        status: JobKindStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobKindSpec {
    /// The version of the CRD that the pointers and expressions are written for.
    #[schemars(transform = schema::label)]
    pub version: String,
    /// The field that holds a job back. Without it the job's pods are gated, and are deleted to stop it.
    /// It is immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<SuspendField>,
    /// The field that tells the kind's controller to leave a job alone. With it, jobs can be sent to worker clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<ManagedByField>,
    /// Values that later variables and all other expressions can use by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub variables: Vec<Variable>,
    /// Where the job has its pod templates, and how many pods each makes.
    #[schemars(length(min = 1, max = 18))]
    pub pod_sets: Vec<PodSetRule>,
    /// Whether the job's controller is still at work after a suspend. Its pods are awaited in any case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<String>,
    /// Whether the job is up. It also is when all of its pods are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<String>,
    /// Whether the job has ended well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<String>,
    /// Whether the job has failed for good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
    /// Text that says how a job has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Whether somebody other than Sluice holds the job. It is then stopped, and does not wait for quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_hold: Option<String>,
    /// Whether the object makes no pods of its own, and so is left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignore: Option<String>,
    /// The name of the job's PriorityClass. If it is empty, that of the pod templates applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class: Option<String>,
    /// Whether a job with the annotation kueue.x-k8s.io/elastic-job may grow while it runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(transform = schema::no_default)]
    pub elastic: bool,
    /// What a job must satisfy to be queued.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub validations: Vec<JobValidation>,
    /// The user names of the kind's own controller. What it creates inherits its owner's submitter.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub controllers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspendField {
    /// A pointer into `spec`, or to a label or an annotation.
    pub path: String,
    /// A second field that is given the same values, for a kind that reads another one in some releases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub also_at: Option<String>,
    /// The value that holds a job. By default, true.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "schema::anything")]
    pub held: Value,
    /// The value that lets a job run. By default the opposite of a boolean `held`. With any other `held`
    /// the field is then removed, and every value of it holds the job.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "schema::anything")]
    pub released: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManagedByField {
    /// A pointer into `spec`.
    pub path: String,
    /// The value that names the kind's own controller, and so means the same as none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Variable {
    /// A CEL identifier.
    pub name: String,
    /// What it stands for.
    pub expression: String,
}

/// The expressions here can use `item`: what `each` or `at` points to, or else the whole object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSetRule {
    /// A list or a map, with one pod set for each item. The expressions can use its `key` too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub each: Option<String>,
    /// The keys of the map `each` that come first, in any case. The rest follow in alphabetical order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub order: Vec<String>,
    /// One item, which is skipped if it is absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// Whether the item makes pods. By default it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The pod set's name, which is lower-cased. By default the key of a map, or else `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// How many pods run at once. By default, 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<String>,
    /// A pointer to the pod template, from the item.
    pub template: String,
    /// An expression for the pod template to assume where the job has none. It is written to the job when that starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_template: Option<String>,
    /// Where the labels and annotations of the pods go, from the object's root, if the template has no metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_metadata: Option<String>,
    /// A list of the containers that the controller adds to each pod. They are charged, and never written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_containers: Option<String>,
    /// A map of the least that the first container requests. It is charged, and never written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_requests: Option<String>,
    /// A map of annotations that the template of a new job is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotations: Option<String>,
    /// How many of the pod set's `count` pods will never be needed again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reclaimable: Option<String>,
    /// The label in which a pod has its rank.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::label_key)]
    pub pod_index_label: Option<String>,
    /// The label in which a pod has the index of its subgroup, such as one Job of a JobSet.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::label_key)]
    pub sub_group_index_label: Option<String>,
    /// How many subgroups there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_group_count: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobValidation {
    /// A job for which this is false is refused.
    pub rule: String,
    /// A pointer to the field that the refusal names.
    pub path: String,
    /// What the refusal says of that field.
    #[schemars(length(max = 1024))]
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobKindStatus {
    /// The `kind` of the CRD's objects, as last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The last `spec.version` that was found to be served. It stays in use while that names another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Active says whether the kind is queued, and else what is missing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
}
