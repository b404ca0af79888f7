//! `waitForPodsReady`: a Workload whose pods do not come up gives its quota back, and is requeued.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::config::{RequeuingStrategy, WaitForPodsReady};
use sluice_crds::{RequeueState, WorkloadStatus, keys};

use super::{Draft, Urgency};
use crate::WorkloadRecord;
use crate::model::conditions::{find, true_condition, whole_seconds};
use crate::model::settings::{after, seconds};

pub(super) const PODS_READY_TIMEOUT: &str = "PodsReadyTimeout";
const WAIT_FOR_START: &str = "WaitForStart";
const WAIT_FOR_RECOVERY: &str = "WaitForRecovery";
/// The time of an owner's last progress is in its report and not in the Workload, so no timer can be
/// set for it. A Workload that is spared for its progress is looked at again this often.
const REVIEW: Duration = Duration::from_mins(1);

/// What decides whether an owner with unready pods is evicted, where the configuration has no `waitForPodsReady`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UnreadyPods {
    pub last_progress: Option<Timestamp>,
    /// The owner is meant to run for ever.
    pub is_serving: bool,
}

pub(super) fn next_review(
    record: &WorkloadRecord,
    policy: &WaitForPodsReady,
    now: Timestamp,
) -> Option<Timestamp> {
    let (due, _) = deadline(record, &record.status, policy)?;
    let is_spared =
        policy.is_implicit && due <= now && record.condition(keys::PODS_READY).is_some();
    Some(if is_spared { after(now, REVIEW) } else { due })
}

/// When an admitted Workload's pods must be ready, and what they are waiting for.
fn deadline(
    record: &WorkloadRecord,
    status: &WorkloadStatus,
    policy: &WaitForPodsReady,
) -> Option<(Timestamp, &'static str)> {
    let admitted = true_condition(&status.conditions, keys::ADMITTED)?;
    let started_by = after(admitted.last_transition_time.0, policy.timeout);
    match find(&status.conditions, keys::PODS_READY) {
        Some(ready) if ready.status == "True" => None,
        Some(lost) if lost.reason == WAIT_FOR_RECOVERY => {
            let due = after(lost.last_transition_time.0, policy.recovery_timeout?);
            // The pods that a slice adds have not failed. They get as long to start as the first ones did.
            Some((
                if record.replaces.is_some() { due.max(started_by) } else { due },
                WAIT_FOR_RECOVERY,
            ))
        }
        _ => Some((started_by, WAIT_FOR_START)),
    }
}

impl Draft<'_> {
    pub(super) fn track_readiness(&mut self, is_ready: Option<bool>) {
        let (Some(is_ready), Some(_)) = (is_ready, self.engine.settings.pods_ready) else {
            return;
        };
        let is_admitted = self.true_condition(keys::ADMITTED).is_some();
        // Pods that go because of an eviction do not change `PodsReady`.
        if is_admitted && self.true_condition(keys::EVICTED).is_some() {
            return;
        }
        let was_ready = self.true_condition(keys::PODS_READY).is_some();
        let was = self.false_condition(keys::PODS_READY).map(|condition| condition.reason.as_str());
        let (holds, reason, message) = match (is_admitted, is_ready) {
            (true, true) if was_ready => return,
            (true, true) if was == Some(WAIT_FOR_RECOVERY) => {
                (true, "Recovered", "All pods are ready again")
            }
            (true, true) => (true, "Started", "All pods are ready"),
            (true, false) if was_ready || was == Some(WAIT_FOR_RECOVERY) => {
                (false, WAIT_FOR_RECOVERY, "A pod is no longer ready")
            }
            _ => (false, WAIT_FOR_START, "Not all pods are ready or succeeded"),
        };
        if was != Some(reason) {
            self.set(keys::PODS_READY, holds, reason, message);
            if reason != WAIT_FOR_START {
                self.raise_urgency(Urgency::Normal);
            }
        }
    }

    pub(super) fn enforce_readiness(&mut self, trouble: Option<UnreadyPods>) {
        let Some(policy) = &self.engine.settings.pods_ready else {
            return;
        };
        let Some((_, cause)) =
            deadline(self.record, &self.status, policy).filter(|(due, _)| *due <= self.engine.now)
        else {
            return;
        };
        let is_stalled = |UnreadyPods { last_progress, is_serving }| {
            !(is_serving && cause == WAIT_FOR_RECOVERY)
                && last_progress.is_none_or(|time| after(time, policy.timeout) <= self.engine.now)
        };
        if policy.is_implicit && !trouble.is_some_and(is_stalled) {
            return;
        }
        let strategy = &policy.requeuing_strategy;
        let count = self
            .status
            .requeue_state
            .as_ref()
            .and_then(|state| state.count)
            .unwrap_or(0)
            .max(0)
            .saturating_add(1);
        if strategy.backoff_limit_count.is_some_and(|limit| count > limit) {
            return self.deactivate(
                "RequeuingLimitExceeded",
                "Its pods were not ready in time, too many times",
            );
        }
        let requeue_at = after(whole_seconds(self.engine.now), seconds(backoff(strategy, count)));
        self.status.requeue_state =
            Some(RequeueState { count: Some(count), requeue_at: Some(Time(requeue_at)) });
        self.evict(
            PODS_READY_TIMEOUT,
            cause,
            &format!("Exceeded the PodsReady timeout {}", self.record.key),
        );
    }
}

/// The backoff doubles with each requeue. Even without a maximum it stays a date that can be stored.
fn backoff(strategy: &RequeuingStrategy, count: i32) -> i32 {
    let doubled = strategy
        .backoff_base_seconds
        .saturating_mul(2_i32.saturating_pow(count.unsigned_abs() - 1));
    match strategy.backoff_max_seconds {
        0 => doubled,
        max => doubled.min(max),
    }
}
