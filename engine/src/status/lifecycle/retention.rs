//! Deleting finished Workloads and deactivated jobs, where `objectRetentionPolicies` asks for it.

use jiff::Timestamp;
use sluice_crds::config::WorkloadRetention;
use sluice_crds::keys;

use super::WorkloadChange;
use super::deactivation::DEACTIVATED_DUE_TO;
use crate::WorkloadRecord;
use crate::model::settings::after;

/// What is to be deleted, and when.
pub(super) fn expiry(
    record: &WorkloadRecord,
    policy: &WorkloadRetention,
) -> Option<(Timestamp, WorkloadChange)> {
    if record.deleting {
        return None;
    }
    if let Some(finished) = record.true_condition(keys::FINISHED) {
        return Some((
            after(finished.last_transition_time.0, policy.after_finished?),
            WorkloadChange::Delete,
        ));
    }
    let is_stopped = !record.active && record.reservation().is_none();
    let evicted = record
        .true_condition(keys::EVICTED)
        .filter(|evicted| is_stopped && evicted.reason.starts_with(DEACTIVATED_DUE_TO))?;
    Some((
        after(evicted.last_transition_time.0, policy.after_deactivated_by_kueue?),
        WorkloadChange::DeleteOwner,
    ))
}
