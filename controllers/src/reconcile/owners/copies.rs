//! What differs for an owner that a manager cluster has run on a worker, at either end.

use serde_json::json;
use sluice_crds::keys;
use sluice_engine::OwnerReport;

use super::wrap;
use crate::cache::{Cache, OwnerLink, Ownership, WorkloadView};
use crate::model::{OwnerKind, Write};

/// On the manager. An owner has not stopped while its copy may run, and a set shows no readiness of its copy.
pub(crate) fn amend_report(
    workload: WorkloadView<'_>,
    link: &OwnerLink,
    mut report: OwnerReport,
) -> OwnerReport {
    report.stopped &= !workload.details.is_dispatched;
    let is_set = link.owner.kind == OwnerKind::StatefulSet || link.owner.is_group_of_job();
    if workload.runs_on_worker() && is_set {
        report.pods_ready = Some(true);
    }
    report
}

/// On the worker. Gives the copy of a new slice to the job whose slice it replaces, so that only the growth is charged.
pub(crate) fn adopt_slice(cache: &Cache, slice: WorkloadView<'_>) -> Option<Write> {
    let details = slice.details;
    let is_free = details.is_copy
        && matches!(details.ownership, Ownership::None)
        && details.references.is_empty()
        && slice.is_alive();
    let old = cache.workload(slice.record.replaces.as_ref().filter(|_| is_free)?)?;
    let is_same_work = old.details.is_copy && old.details.user == details.user && old.is_alive();
    let mut metadata =
        wrap::ownership_metadata(&old.details.link().filter(|_| is_same_work)?.object());
    metadata["annotations"] = json!({keys::ADOPTED: "true"});
    metadata["finalizers"] = json!([keys::RESOURCE_IN_USE]);
    Some(slice.patch(json!({"metadata": metadata})))
}
