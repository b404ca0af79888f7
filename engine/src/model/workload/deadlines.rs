//! The times that follow from a stored Workload: its place in the order, and its deadlines.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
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

impl WorkloadRecord {
    /// The time by which a Workload is ordered. One that was evicted through no fault of its own keeps its position.
    pub(crate) fn queued_since(&self, settings: &Settings) -> Timestamp {
        let order = settings.pods_ready.map(|policy| policy.requeuing_strategy.timestamp);
        let by_eviction = order.is_none_or(|order| order == RequeuingTimestamp::Eviction);
        let evicted = self.true_condition(keys::EVICTED).filter(|Condition { reason, .. }| {
            reason == ADMISSION_CHECK || (reason == PODS_READY_TIMEOUT && by_eviction)
        });
        evicted.map_or(self.created, |evicted| evicted.last_transition_time.0)
    }

    pub(crate) fn execution_deadline(&self) -> Option<Timestamp> {
        let past = self.status.accumulated_past_execution_time_seconds.unwrap_or(0);
        let left = self.max_execution_seconds?.saturating_sub(past);
        Some(after(self.true_since(keys::ADMITTED)?, seconds(left)))
    }

    /// When an admitted Workload's pods must be ready, and what they are waiting for.
    pub(crate) fn pods_ready_deadline(
        &self,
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
                let due = if self.replaces.is_some() { due.max(started_by) } else { due };
                Some((due, WAIT_FOR_RECOVERY))
            }
            _ => Some((started_by, WAIT_FOR_START)),
        }
    }

    /// When `objectRetentionPolicies` has a finished Workload, or a deactivated job, deleted.
    pub(crate) fn retention_deadline(&self, settings: &Settings) -> Option<Timestamp> {
        if self.deleting {
            return None;
        }
        if let Some(finished) = self.true_since(keys::FINISHED) {
            return Some(after(finished, settings.retention.after_finished?));
        }
        let is_stopped = !self.active && self.reservation().is_none();
        let evicted = self.true_condition(keys::EVICTED).filter(|_| is_stopped);
        let evicted = evicted.filter(|it| it.reason.starts_with(DEACTIVATED_DUE_TO))?;
        Some(after(evicted.last_transition_time.0, settings.retention.after_deactivated_by_kueue?))
    }
}
