//! Stores `PodsFailing`, and records an Event on the owner.

use sluice_crds::keys;
use sluice_engine::{Note, OwnerReport, SLICE_REPLACED, Urgency, WorkloadRecord};

use super::refusals::{self, Shortage};
use crate::cache::{Cache, OwnerLink, WorkloadView};
use crate::failures::{Facts, Refusal, Verdict, verdict};
use crate::owners::{self, OwnerKind};
use crate::writer::Write;

/// Adds what is wrong with the pods of an admitted owner that is not ready.
pub(super) fn with_trouble(
    cache: &Cache,
    workload: WorkloadView<'_>,
    report: OwnerReport,
) -> OwnerReport {
    let is_awaited =
        report.pods_ready == Some(false) && workload.record.holding(keys::ADMITTED).is_some();
    let link = workload.details.link().filter(|_| is_awaited);
    OwnerReport { trouble: link.and_then(|it| owners::attendance(cache, it)?.trouble()), ..report }
}

pub(super) fn plan(
    cache: &Cache,
    workload: WorkloadView<'_>,
    report: &OwnerReport,
) -> Option<Write> {
    let link = workload.details.link()?;
    let shortage = Shortage::of(cache, workload.record, link);
    let stored = workload.record.condition(keys::PODS_FAILING);
    let refused = shortage.as_ref().and_then(|it| it.refusal()?.verdict(stored));
    let verdict = refused.or_else(|| match stored.filter(|it| Refusal::is_told_by(it)) {
        Some(told) => refusals::have_ended(cache, workload.record, link)
            .then(|| Verdict::recovery(&told.message)),
        None => judge_pods(cache, workload.record, link, report),
    });
    match verdict {
        Some(verdict) => Some(store(cache, workload, link, verdict)),
        None => shortage?.look(),
    }
}

/// The condition may be due after the Workload has finished, since a pod's watch can run behind its owner's.
fn judge_pods(
    cache: &Cache,
    record: &WorkloadRecord,
    link: &OwnerLink,
    report: &OwnerReport,
) -> Option<Verdict> {
    let (history, stored) = (cache.history(link), record.condition(keys::PODS_FAILING));
    let finished = record.holding(keys::FINISHED).map(|finished| finished.reason.as_str());
    let has_had_pods = stored.is_some()
        || record.reservation().is_some()
        || record.holding(keys::EVICTED).is_some();
    if (history.is_none() && stored.is_none()) || !has_had_pods || finished == Some(SLICE_REPLACED)
    {
        return None;
    }
    let pods = || cache.pods.of(&link.owner).filter(|pod| pod.owner_uid == link.uid);
    let well = pods().filter(|_| report.pods_ready != Some(false));
    verdict(Facts {
        history,
        stored,
        is_ill: pods().any(|pod| pod.is_alive() && pod.health.is_ill()),
        well_since: &well.filter_map(|pod| pod.health.well_since()).collect::<Vec<_>>(),
        has_succeeded: finished.map(|reason| reason == "Succeeded"),
        now: cache.now,
    })
}

fn store(cache: &Cache, workload: WorkloadView<'_>, link: &OwnerLink, verdict: Verdict) -> Write {
    let record = workload.record;
    let wanted = record.status_with(
        keys::PODS_FAILING,
        verdict.is_failing,
        verdict.reason,
        &verdict.message,
        cache.now,
    );
    // A change from one failure to the next can wait for a burst of them to end.
    let is_recount =
        verdict.is_failing && !record.is_finished() && record.holding(keys::PODS_FAILING).is_some();
    let urgency = if is_recount { Urgency::Background } else { Urgency::Normal };
    let owner = match (link.owner.kind, cache.history(link)) {
        // A group is not an API object.
        (OwnerKind::Group, Some(history)) => history.pod.clone(),
        (OwnerKind::Group, None) => workload.object(),
        _ => refusals::owner_object(link),
    };
    let note = match verdict.is_failing {
        true => Note::warning(keys::PODS_FAILING, verdict.message),
        false => Note::normal("PodsRecovered", verdict.message),
    };
    Write::workload_status(workload.object(), &record.status, wanted.into(), urgency)
        .about(&owner)
        .noting([note])
}
