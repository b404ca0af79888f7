//! Stores what the engine wants of a Workload.

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{Event, ObjectKey, OwnerReport, Urgency, WorkloadChange};

use crate::cache::{Cache, Ownership, WorkloadView};
use crate::model::{Purpose, Write};
use crate::reconcile::{failures, owners, provisioning};

pub(super) fn plan(cache: &Cache, key: &ObjectKey) -> Option<Write> {
    let workload = cache.workload(key)?;
    let record = workload.record;
    let (report, is_done) = match &workload.details.ownership {
        Ownership::Known(link) => {
            let report =
                owners::copies::amend_report(workload, link, owners::report(cache, link, record));
            (failures::with_trouble(cache, workload, report), false)
        }
        Ownership::External => (OwnerReport::default(), record.is_finished()),
        Ownership::Orphaned => (owners::not_found(), record.is_finished()),
        Ownership::None => (OwnerReport::default(), record.is_finished() || record.deleting),
    };
    let release = if is_done { workload.release() } else { None };
    release
        .or_else(|| release_unfinished(cache, workload))
        .or_else(|| owners::copies::adopt_slice(cache, workload))
        .or_else(|| reprioritize(cache, workload))
        .or_else(|| update(cache, workload, &report))
        .or_else(|| provisioning::update_checks(cache, workload))
        .or_else(|| failures::plan(cache, workload, &report))
}

pub(crate) fn update(
    cache: &Cache,
    workload: WorkloadView<'_>,
    report: &OwnerReport,
) -> Option<Write> {
    let record = workload.record;
    let update = cache.engine().workload_update(&record.key, report)?;
    let has_stopped = report.stopped && cache.engine().eviction(&record.key).is_some();
    let towards_release = match record.reservation() {
        Some(_) if has_stopped || report.outcome.is_some() => Purpose::Release,
        _ => Purpose::Other,
    };
    let write = match update.change {
        WorkloadChange::Status(wanted) => {
            let purpose = match (record.reservation(), &wanted.admission) {
                (None, Some(_)) => Purpose::Reserve,
                (Some(_), None) => Purpose::Release,
                _ => towards_release,
            };
            Write::workload_status(workload.object(), &record.status, wanted, update.urgency)
                .for_purpose(purpose)
        }

        WorkloadChange::Deactivate => {
            Write::patch(workload.object(), json!({"spec": {"active": false}}), update.urgency)
        }
        WorkloadChange::AddRequests(added) => {
            let text = (!added.is_empty()).then(|| json!(added).to_string());
            let patch = json!({"metadata": {"annotations": {keys::ADDED_REQUESTS: text}}});
            Write::patch(workload.object(), patch, update.urgency).for_purpose(towards_release)
        }
        // The Workload's admission says where the remaining pods are charged.
        WorkloadChange::Delete if cache.has_live_pods(workload) => return None,
        // An owner that has not ended would be given a new Workload, to fail the same way.
        WorkloadChange::Delete if owners::still_needs(cache, workload) => return None,
        WorkloadChange::Delete => {
            let event = Event::normal("Deleted", "Deleted, since its retention period is over");
            Write::delete(workload.object(), update.urgency).with_events([event])
        }
        WorkloadChange::DeleteOwner => owners::delete(cache, workload)?,
    };
    let on_preemptor = |(key, event)| Some((cache.workload(&key)?.object(), event));
    let other_event = update.preemptor_event.and_then(on_preemptor);
    Some(write.with_events(update.events).with_other_event(other_event))
}

/// Removes the finalizer of a Workload whose owner is gone, though it cannot be finished. A Workload that is
/// as large as etcd allows cannot even be marked for deletion while it has a finalizer. Its annotations go in the same
/// write, since etcd's request for an update is larger than that for a create, by more than the finalizer.
fn release_unfinished(cache: &Cache, workload: WorkloadView<'_>) -> Option<Write> {
    let is_over = workload.details.is_status_refused
        && workload.details.link()?.is_gone
        && !cache.has_live_pods(workload);
    let mut patch = is_over.then(|| workload.release())??.body();
    patch["metadata"]["annotations"] = Value::Null;
    Some(Write::patch(workload.object(), patch, Urgency::Normal).for_purpose(Purpose::Release))
}

/// Carries a new value of its WorkloadPriorityClass over to the Workload.
fn reprioritize(cache: &Cache, workload: WorkloadView<'_>) -> Option<Write> {
    let class = workload
        .details
        .priority_class
        .as_ref()
        .filter(|_| workload.details.has_stale_priority && !workload.details.is_copy);
    let value = cache.priorities().workload_class(class?)?.value;
    (!workload.record.is_finished()).then(|| workload.patch(json!({"spec": {"priority": value}})))
}
