//! What the Job controller says in a Job's conditions.

use k8s_openapi::api::batch::v1::{JobCondition, JobStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

pub(super) const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

/// The `Suspended` condition. The Job controller turns it True once it has deleted the pods, and
/// nothing else shows that it has seen a suspension: `active` may lag behind the pods that it made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Suspension {
    Confirmed,
    Denied,
    Unreported,
    /// Another controller runs the Job, and may never set the condition.
    Foreign,
}

impl Suspension {
    pub(super) fn of(status: &JobStatus, managed_by: Option<&str>) -> Self {
        match conditions(status).find(|it| it.type_ == "Suspended").map(|it| it.status.as_str()) {
            Some("False") => Self::Denied,
            _ if managed_by.is_some_and(|it| it != JOB_CONTROLLER) => Self::Foreign,
            Some("True") => Self::Confirmed,
            _ => Self::Unreported,
        }
    }
}

/// The condition that leaves a stopped Job draining until the Job controller answers.
///
/// The reason and message must be the Job controller's own. It replaces any others on a running Job,
/// with a new start time, and the API server then refuses that write and every later one.
pub(super) fn resumed() -> Value {
    json!({"type": "Suspended", "status": "False", "reason": "JobResumed", "message": "Job resumed"})
}

/// The condition that the Job controller gives a Job that has been suspended `since` then.
pub(super) fn suspended(since: Option<&Time>) -> Value {
    json!({"type": "Suspended", "status": "True", "reason": "JobSuspended", "message": "Job suspended", "lastTransitionTime": since})
}

pub(super) fn is_confirmed(status: &JobStatus) -> bool {
    conditions(status).any(|it| it.type_ == "Suspended" && it.status == "True")
}

/// When the Job controller settled the outcome, which it stores only once the pods are gone.
pub(super) fn ending_since(status: &JobStatus) -> Option<Time> {
    conditions(status)
        .filter(|it| it.status == "True")
        .find(|it| matches!(it.type_.as_str(), "SuccessCriteriaMet" | "FailureTarget"))
        .and_then(|it| it.last_transition_time.clone())
}

fn conditions(status: &JobStatus) -> impl Iterator<Item = &JobCondition> {
    status.conditions.iter().flatten()
}
