//! The edits to an owner that its Workload follows in place, even while it holds quota.

use serde_json::json;
use sluice_crds::{PriorityClassKind, keys};
use sluice_engine::{Event, Urgency};

use super::Submission;
use crate::cache::{Cache, WorkloadView};
use crate::model::{Plan, Write};

pub(super) fn plan(cache: &Cache, submission: &Submission, workload: WorkloadView<'_>) -> Plan {
    let record = workload.record;
    if submission.prebuilt.is_some() || !submission.wants_queue || record.is_finished() {
        return Plan::default();
    }
    let patch = if record.gates != submission.gates {
        json!({"metadata": {"annotations": {keys::ADMISSION_GATED_BY: submission.gates}}})
    } else if let Some(class) = new_priority_class(submission, workload) {
        match cache.priorities().resolve(Some(class), None) {
            Ok(priority) => {
                json!({"spec": {"priority": priority.value, "priorityClassRef": priority.class}})
            }
            Err(missing) => {
                return Plan::warning(
                    &submission.object,
                    "ErrWorkloadCompose",
                    format!("The priority is unchanged: {missing}"),
                );
            }
        }
    } else {
        return Plan::default();
    };
    let event = Event::normal("UpdatedWorkload", format!("Updated Workload: {}", record.key));
    Plan::of([Write::patch(workload.object(), patch, Urgency::Normal)
        .about(&submission.object)
        .with_events([event])])
}

/// Under a reservation, the API allows a change only from one WorkloadPriorityClass to another.
fn new_priority_class<'a>(
    submission: &'a Submission,
    workload: WorkloadView<'_>,
) -> Option<&'a str> {
    let current = workload
        .details
        .priority_class
        .as_ref()
        .filter(|class| class.kind == PriorityClassKind::WorkloadPriorityClass);
    let is_new = |wanted: &&str| {
        current.map_or(workload.record.reservation().is_none(), |current| current.name != *wanted)
    };
    submission.priority_class.as_deref().filter(is_new)
}
