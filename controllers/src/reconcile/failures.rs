//! Stores `PodsFailing`, and records an Event on the owner.

use sluice_crds::keys;
use sluice_engine::{Event, OwnerReport, SLICE_REPLACED, Urgency, WorkloadRecord};

use super::refusals::{self, PodShortage};
use crate::cache::{Cache, OwnerLink, WorkloadView};
use crate::failures::{FailingCondition, FailureFacts, Refusal, failing_condition};
use crate::model::{OwnerKind, Write};
use crate::reconcile::owners;

/// Adds what is wrong with the pods of an admitted owner that is not ready.
pub(super) fn with_trouble(
    cache: &Cache,
    workload: WorkloadView<'_>,
    report: OwnerReport,
) -> OwnerReport {
    let is_awaited = report.pods_ready == Some(false)
        && workload.record.true_condition(keys::ADMITTED).is_some();
    let link = workload.details.link().filter(|_| is_awaited);
    OwnerReport { trouble: link.and_then(|it| owners::pod_summary(cache, it)?.trouble()), ..report }
}

pub(super) fn plan(
    cache: &Cache,
    workload: WorkloadView<'_>,
    report: &OwnerReport,
) -> Option<Write> {
    let link = workload.details.link()?;
    let shortage = PodShortage::of(cache, workload.record, link);
    let stored = workload.record.condition(keys::PODS_FAILING);
    let refused = shortage.as_ref().and_then(|it| it.refusal()?.failing_condition(stored));
    let condition = refused.or_else(|| match stored.filter(|it| Refusal::is_reported_by(it)) {
        Some(reported) => refusals::have_ended(cache, workload.record, link)
            .then(|| FailingCondition::recovery(&reported.message)),
        None => condition_from_pods(cache, workload.record, link, report),
    });
    condition.map(|it| store(cache, workload, link, it)).or_else(|| shortage?.lookup())
}

/// The condition may be due after the Workload has finished, since a pod's watch can run behind its owner's.
fn condition_from_pods(
    cache: &Cache,
    record: &WorkloadRecord,
    link: &OwnerLink,
    report: &OwnerReport,
) -> Option<FailingCondition> {
    let history = cache.history(&link.owner, &link.uid);
    let stored = record.condition(keys::PODS_FAILING);
    let finished = record.true_condition(keys::FINISHED).map(|finished| finished.reason.as_str());
    let has_had_pods = stored.is_some()
        || record.reservation().is_some()
        || record.true_condition(keys::EVICTED).is_some();
    let has_failed = history.is_some() || stored.is_some();
    if !has_failed || !has_had_pods || finished == Some(SLICE_REPLACED) {
        return None;
    }
    let pods = || cache.pods().linked_to(link);
    let healthy = pods().filter(|_| report.pods_ready != Some(false));
    failing_condition(FailureFacts {
        history,
        stored,
        is_unhealthy: pods().any(|pod| pod.is_alive() && pod.health.is_unhealthy()),
        healthy_since: &healthy.filter_map(|pod| pod.health.healthy_since()).collect::<Vec<_>>(),
        has_succeeded: finished.map(|reason| reason == "Succeeded"),
        now: cache.now(),
    })
}

fn store(
    cache: &Cache,
    workload: WorkloadView<'_>,
    link: &OwnerLink,
    FailingCondition { is_failing, reason, message }: FailingCondition,
) -> Write {
    let record = workload.record;
    let wanted = record.status_with(keys::PODS_FAILING, is_failing, reason, &message, cache.now());
    // A change from one failure to the next can wait for a burst of them to end.
    let is_recount =
        is_failing && !record.is_finished() && record.true_condition(keys::PODS_FAILING).is_some();
    let urgency = if is_recount { Urgency::Background } else { Urgency::Normal };
    let owner = match (link.owner.kind, cache.history(&link.owner, &link.uid)) {
        // A group is not an API object.
        (OwnerKind::Group, Some(history)) => history.pod.clone(),
        (OwnerKind::Group, None) => workload.object(),
        _ => link.object(),
    };
    let event = match is_failing {
        true => Event::warning(keys::PODS_FAILING, message),
        false => Event::normal("PodsRecovered", message),
    };
    Write::workload_status(workload.object(), &record.status, wanted.into(), urgency)
        .about(&owner)
        .with_events([event])
}
