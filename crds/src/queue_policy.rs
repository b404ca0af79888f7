use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::parse_duration;
use crate::kind::kind;
use crate::{PrepareStep, ResourceList, schema};

pub(crate) const GROUP: &str = "sluice.dev";
pub(crate) const VERSION: &str = "v1alpha1";
pub(crate) const API_VERSION: &str = "sluice.dev/v1alpha1";

kind! {
    /// A QueuePolicy limits what each user and group may hold in the ClusterQueue of the same name,
    /// sets that queue's budget and its rules about time, and prepares its pods.
    QueuePolicy in queue_policy {
        plural: "queuepolicies",
        scope: ClusterResourceScope,
        spec: QueuePolicySpec,
        status: QueuePolicyStatus,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueuePolicySpec {
    /// A user is bound by the entry that names them, or else by the one for "*", and by every entry
    /// that names one of their groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub limits: Vec<SubmitterLimit>,
    /// The most that the whole queue may use in each period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    /// Keeps small work from passing the first in line for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backfill: Option<Backfill>,
    /// The queue's work is not preempted before it has run this long, as in 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_runtime: Option<Span>,
    /// The time limit of work that declares none, and the most that work may declare, as in 72h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_runtime: Option<Span>,
    /// What runs in each of the queue's pods before the pod's own containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prepare: Option<PrepareStep>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubmitterLimit {
    /// The users who are each limited separately. "*" is everyone whom no other entry names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// The groups whose members are limited together, group by group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// The most that may be reserved at once, over all flavors.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub max_resources: ResourceList,
    /// The most Workloads that may hold quota at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_workloads: Option<i32>,
    /// Work of a higher priority waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<i32>,
    /// The most that may be used in each period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    /// Day, Week (from Monday) or Month, in UTC.
    pub period: Period,
    /// For each resource, the amount that is reserved times the hours for which it is.
    pub resource_hours: ResourceList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Period {
    Day,
    Week,
    Month,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backfill {
    /// Once the first in line has waited this long, as in 4h, other work may start only if that does not delay it.
    pub protect_after: Span,
}

/// A duration such as 90m or 72h.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Span(pub String);

impl Span {
    /// `None` unless it is a duration from a second to a year.
    pub fn duration(&self) -> Option<Duration> {
        let allowed = Duration::from_secs(1)..=Duration::from_hours(366 * 24);
        let seconds = parse_duration(&self.0).ok().filter(|it| allowed.contains(it))?.as_secs_f64();
        Some(Duration::from_secs(seconds.round() as u64))
    }
}

impl SubmitterLimit {
    /// Among `users`, everyone whom no other entry names.
    pub const EVERYONE: &str = "*";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueuePolicyStatus {
    /// Active says whether the policy is in force.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// What the largest users hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub usage: Vec<SubmitterUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubmitterUsage {
    /// The user's name.
    pub user: String,
    /// How many of their Workloads hold quota.
    pub workloads: i32,
    /// What those hold, over all flavors.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub resources: ResourceList,
}
