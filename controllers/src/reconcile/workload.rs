//! Stores what the engine wants of a Workload.

use sluice_engine::{ObjectKey, OwnerReport, WorkloadChange};

use crate::cache::{Cache, Parentage, WorkloadView};
use crate::owners;
use crate::writer::{Purpose, Write};

pub(super) fn plan(cache: &Cache, key: &ObjectKey) -> Option<Write> {
    let workload = cache.workload(key)?;
    let record = workload.record;
    let (report, is_done) = match &workload.details.parentage {
        Parentage::Known(link) => (owners::report(cache, link), false),
        Parentage::External => (OwnerReport::default(), record.is_finished()),
        Parentage::Orphaned => (owners::not_found(), record.is_finished()),
        Parentage::None => (
            OwnerReport::default(),
            record.is_finished() || record.deleting,
        ),
    };
    is_done
        .then(|| workload.release())
        .flatten()
        .or_else(|| update(cache, workload, &report))
}

pub(crate) fn update(
    cache: &Cache,
    workload: WorkloadView<'_>,
    report: &OwnerReport,
) -> Option<Write> {
    let record = workload.record;
    let update = cache.engine.workload_update(&record.key, report)?;
    let write = match update.change {
        WorkloadChange::Status(wanted) => {
            let reserves = record.reservation().is_none() && wanted.admission.is_some();
            Write::status(workload.object(), &record.status, &wanted, update.urgency).for_purpose(
                if reserves {
                    Purpose::Reserve
                } else {
                    Purpose::Other
                },
            )
        }
    };
    Some(write.noting(update.notes))
}
