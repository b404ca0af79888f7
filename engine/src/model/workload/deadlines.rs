//! The times that follow from a stored Workload: its place in the order, and its deadlines.

use std::time::Duration;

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

    /// The time limit that the Workload has of its own.
    pub(crate) fn declared_limit(&self) -> Option<Duration> {
        self.max_execution_seconds.map(seconds).or(self.active_deadline())
    }

    /// How long the Workload may run from its admission on, in a queue with that `maxRuntime`.
    pub(crate) fn time_left(&self, max_runtime: Option<Duration>) -> Option<Duration> {
        let enforced = self.enforced_limit(max_runtime).map(|(_, left)| left);
        let by_owner = self.active_deadline().filter(|_| self.max_execution_seconds.is_none());
        enforced.into_iter().chain(by_owner).min()
    }

    /// When Sluice stops an admitted Workload, and the limit that it has reached then.
    pub(crate) fn execution_deadline(
        &self,
        max_runtime: Option<Duration>,
    ) -> Option<(Timestamp, Duration)> {
        let (limit, left) = self.enforced_limit(max_runtime)?;
        Some((after(self.true_since(keys::ADMITTED)?, left), limit))
    }

    /// The limit, and what earlier runs have left of it. An owner enforces its own deadline.
    fn enforced_limit(&self, max_runtime: Option<Duration>) -> Option<(Duration, Duration)> {
        let deadline = self.active_deadline().filter(|_| self.is_deadline_enforced);
        let limit = self
            .max_execution_seconds
            .map(seconds)
            .or(deadline.into_iter().chain(max_runtime).min())?;
        let starts_afresh =
            self.max_execution_seconds.is_none() && self.active_deadline().is_some();
        Some((
            limit,
            if starts_afresh { limit } else { limit.saturating_sub(self.past_execution_time()) },
        ))
    }

    pub(crate) fn past_execution_time(&self) -> Duration {
        seconds(self.status.accumulated_past_execution_time_seconds.unwrap_or(0))
    }

    fn active_deadline(&self) -> Option<Duration> {
        self.active_deadline_seconds.map(|it| seconds(it.get()))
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
