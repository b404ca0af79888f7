//! Jobs that other jobs control. Their ancestor's controller starts and stops them.

use serde_json::json;
use sluice_engine::{Event, Urgency};

use super::Phase;
use crate::cache::Cache;
use crate::kinds::Job;
use crate::kinds::registry::JobKind;
use crate::model::{OwnerKey, Plan, Write};

/// The plan for a job that is a child, or may turn out to be one. Neither is given a Workload.
pub(super) fn plan(cache: &Cache, key: &OwnerKey) -> Option<Plan> {
    let job = cache.owner(key)?.as_job()?;
    let parent = job.parent.as_deref()?;
    if cache.job(parent).is_some() {
        return cache.queued_ancestor(job).map(|_| Plan::default());
    }
    let mut plan = Plan::default();
    if job.submission.wants_queue && job.phase == Phase::Suspended {
        let (kind, name) = (parent.0.kind.api().name, &parent.0.key.name);
        let message = format!("Waiting: its controller, {kind} {name}, has not been seen");
        plan.warn(&job.submission.object, Event::normal("Waiting", message));
    }
    Some(plan)
}

/// Suspends the children of a stopped job. Its controller may be down, or may not know a child for its own.
pub(super) fn suspend(cache: &Cache, key: &OwnerKey) -> Plan {
    let suspend = |child: &Job| {
        let object = child.submission.object.clone();
        let patch = JobKind::of(object.kind)?.adapter.suspend().merge_patch(json!(true));
        let event = Event::normal("Suspended", "The job that controls it is not admitted");
        Some(Write::patch(object, patch, Urgency::Urgent).with_events([event]))
    };
    Plan::of(cache.running_descendants(key).filter_map(suspend))
}
