//! The times that follow from a stored Workload: its place in the order, and its deadlines.

use std::time::Duration;

use jiff::Timestamp;
use sluice_crds::config::{RequeuingTimestamp, WaitForPodsReady};
use sluice_crds::{WorkloadStatus, keys};

use super::WorkloadRecord;
use crate::model::conditions::find_condition;
use crate::model::{Settings, after, seconds, true_condition};

pub(crate) const ADMISSION_CHECK: &str = "AdmissionCheck";
pub(crate) const DEACTIVATED_DUE_TO: &str = "DeactivatedDueTo";
pub(crate) const PODS_READY_TIMEOUT: &str = "PodsReadyTimeout";
pub(crate) const WAIT_FOR_START: &str = "WaitForStart";
pub(crate) const WAIT_FOR_RECOVERY: &str = "WaitForRecovery";
/// The time of an owner's last progress is in its report and not in the Workload, so no timer can be
/// set for it. A Workload that is spared for its progress is looked at again this often.
const REVIEW: Duration = Duration::from_mins(1);

/// The time by which a Workload is ordered. One that was evicted through no fault of its own keeps its position.
pub(crate) fn queued_since(record: &WorkloadRecord, settings: &Settings) -> Timestamp {
    let by_eviction = settings
        .pods_ready
        .is_none_or(|policy| policy.requeuing_strategy.timestamp == RequeuingTimestamp::Eviction);
    let goes_to_back =
        |reason: &str| reason == ADMISSION_CHECK || (reason == PODS_READY_TIMEOUT && by_eviction);
    let evicted =
        record.true_condition(keys::EVICTED).filter(|evicted| goes_to_back(&evicted.reason));
    evicted.map_or(record.created, |evicted| evicted.last_transition_time.0)
}

pub(crate) fn execution_deadline(record: &WorkloadRecord) -> Option<Timestamp> {
    let past = record.status.accumulated_past_execution_time_seconds.unwrap_or(0);
    let left = record.max_execution_seconds?.saturating_sub(past);
    Some(after(record.true_since(keys::ADMITTED)?, seconds(left)))
}

pub(crate) fn pods_ready_review(
    record: &WorkloadRecord,
    policy: &WaitForPodsReady,
    now: Timestamp,
) -> Option<Timestamp> {
    let (due, _) = pods_ready_deadline(record, &record.status, policy)?;
    let is_spared =
        policy.is_implicit && due <= now && record.condition(keys::PODS_READY).is_some();
    Some(if is_spared { after(now, REVIEW) } else { due })
}

/// When an admitted Workload's pods must be ready, and what they are waiting for.
pub(crate) fn pods_ready_deadline(
    record: &WorkloadRecord,
    status: &WorkloadStatus,
    policy: &WaitForPodsReady,
) -> Option<(Timestamp, &'static str)> {
    let admitted = true_condition(&status.conditions, keys::ADMITTED)?;
    let started_by = after(admitted.last_transition_time.0, policy.timeout);
    match find_condition(&status.conditions, keys::PODS_READY) {
        Some(ready) if ready.status == "True" => None,
        Some(lost) if lost.reason == WAIT_FOR_RECOVERY => {
            let due = after(lost.last_transition_time.0, policy.recovery_timeout?);
            // The pods that a slice adds have not failed. They get as long to start as the first ones did.
            let due = if record.replaces.is_some() { due.max(started_by) } else { due };
            Some((due, WAIT_FOR_RECOVERY))
        }
        _ => Some((started_by, WAIT_FOR_START)),
    }
}

/// When `objectRetentionPolicies` has a finished Workload, or a deactivated job, deleted.
pub(crate) fn retention_deadline(
    record: &WorkloadRecord,
    settings: &Settings,
) -> Option<Timestamp> {
    if record.deleting {
        return None;
    }
    if let Some(finished) = record.true_since(keys::FINISHED) {
        return Some(after(finished, settings.retention.after_finished?));
    }
    let is_stopped = !record.active && record.reservation().is_none();
    let evicted = record.true_condition(keys::EVICTED);
    let evicted = evicted.filter(|it| is_stopped && it.reason.starts_with(DEACTIVATED_DUE_TO))?;
    Some(after(evicted.last_transition_time.0, settings.retention.after_deactivated_by_kueue?))
}
