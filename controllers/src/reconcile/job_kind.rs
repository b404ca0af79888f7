//! The status and the finalizer of a JobKind.

use sluice_crds::{JobKind, JobKindStatus, keys};
use sluice_engine::{ConditionSetter, Urgency};

use super::queues::reconcile_finalizer;
use crate::cache::{Cache, Finding};
use crate::kinds::registry::job_kind_faults;
use crate::model::Write;
use crate::model::object::ObjectRef;

/// The label of the ClusterRoles whose rules the operator is given.
const AGGREGATION_LABEL: &str = "sluice.dev/aggregate-to-manager";

/// The status names the kind first. Only then is the kind watched, and are its webhooks registered.
pub(super) fn plan(cache: &Cache, name: &str) -> Option<Write> {
    let job_kind = cache.objects().job_kinds.get(name)?;
    let is_in_use =
        || cache.config().queued_named(name).is_some_and(|it| cache.is_kind_in_use(it.api));
    if let Some(write) = reconcile_finalizer(job_kind, is_in_use) {
        return Some(write);
    }
    let finding = cache.finding(name, &job_kind.spec.version)?;
    let mut status: JobKindStatus = job_kind.status.clone().unwrap_or_default();
    if let Finding::Served { kind, .. } = finding {
        (status.kind, status.version) = (Some(kind.clone()), Some(job_kind.spec.version.clone()));
    }
    let (reason, message) = match state(cache, name, job_kind, finding) {
        Some(state) => state,
        // The stored condition stands meanwhile, so that it does not flap at each restart.
        None if !status.conditions.is_empty() => return write_status(job_kind, status),
        None => ("Pending", "The webhooks for the kind are being registered".to_owned()),
    };
    let setter = ConditionSetter { now: cache.now(), generation: job_kind.metadata.generation };
    setter.set(&mut status.conditions, keys::ACTIVE, reason == "Ready", reason, &message);
    write_status(job_kind, status)
}

/// The reason and message of `Active`. `None` while only the webhooks are missing.
fn state(
    cache: &Cache,
    name: &str,
    job_kind: &JobKind,
    finding: &Finding,
) -> Option<(&'static str, String)> {
    let version = &job_kind.spec.version;
    Some(match (job_kind_faults(job_kind, None).first(), finding) {
        (Some(fault), _) => ("Invalid", fault.to_string()),
        (_, Finding::NotServed) => {
            ("CRDNotFound", format!("No CRD {name} is served in version {version}"))
        }
        (_, Finding::NotNamespaced) => (
            "NotNamespaced",
            format!("The objects of {name} are in no namespace, and so have no LocalQueue"),
        ),
        (_, Finding::Served { forbidden_verbs, .. }) if !forbidden_verbs.is_empty() => {
            let verbs = forbidden_verbs.join(", ");
            (
                "Forbidden",
                format!(
                    "Sluice may not {verbs} {name}. Grant that in a ClusterRole with the label {AGGREGATION_LABEL}: \"true\""
                ),
            )
        }
        _ if cache.config().kind_of(job_kind).is_none() || !cache.are_webhooks_registered() => {
            return None;
        }
        _ if job_kind.metadata.deletion_timestamp.is_some() => (
            "Ready",
            "The kind is queued. The JobKind is deleted once no job of the kind waits or runs"
                .to_owned(),
        ),
        _ => ("Ready", "The kind is queued".to_owned()),
    })
}

fn write_status(job_kind: &JobKind, wanted: JobKindStatus) -> Option<Write> {
    (job_kind.status.as_ref() != Some(&wanted))
        .then(|| Write::status(ObjectRef::of(job_kind), &job_kind.status, &wanted, Urgency::Normal))
}
