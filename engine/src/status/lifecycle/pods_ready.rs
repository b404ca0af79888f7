//! `waitForPodsReady`: a Workload whose pods do not come up gives its quota back, and is requeued.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::config::RequeuingStrategy;
use sluice_crds::{RequeueState, keys};

use super::{Draft, Urgency};
use crate::model::{
    PODS_READY_TIMEOUT, WAIT_FOR_RECOVERY, WAIT_FOR_START, after, seconds, whole_seconds,
};

/// What decides whether an owner with unready pods is evicted, where the configuration has no `waitForPodsReady`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UnreadyPods {
    pub last_progress: Option<Timestamp>,
    /// The owner is meant to run for ever.
    pub is_serving: bool,
}

impl Draft<'_> {
    pub(super) fn track_readiness(&mut self, is_ready: Option<bool>) {
        let Some(is_ready) = self.catalog.settings.pods_ready.and(is_ready) else { return };
        let is_admitted = self.is_true(keys::ADMITTED);
        // Pods that go because of an eviction do not change `PodsReady`.
        if is_admitted && self.is_true(keys::EVICTED) {
            return;
        }
        let was_ready = self.is_true(keys::PODS_READY);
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
        let Some(policy) = &self.catalog.settings.pods_ready else { return };
        let deadline = self.record.pods_ready_deadline(&self.status, policy);
        let Some((_, cause)) = deadline.filter(|(due, _)| *due <= self.view.now) else { return };
        let is_stalled = |UnreadyPods { last_progress, is_serving }| {
            !(is_serving && cause == WAIT_FOR_RECOVERY)
                && last_progress.is_none_or(|time| after(time, policy.timeout) <= self.view.now)
        };
        if policy.is_implicit && !trouble.is_some_and(is_stalled) {
            return;
        }
        let strategy = &policy.requeuing_strategy;
        let count = self.status.requeue_state.as_ref().and_then(|state| state.count);
        let count = count.unwrap_or(0).max(0).saturating_add(1);
        if strategy.backoff_limit_count.is_some_and(|limit| count > limit) {
            let message = "Its pods were not ready in time, too many times";
            return self.deactivate("RequeuingLimitExceeded", message);
        }
        let requeue_at = after(whole_seconds(self.view.now), seconds(backoff(strategy, count)));
        self.status.requeue_state =
            Some(RequeueState { count: Some(count), requeue_at: Some(Time(requeue_at)) });
        let message = format!("Exceeded the PodsReady timeout {}", self.record.key);
        self.evict(PODS_READY_TIMEOUT, cause, &message);
    }
}

/// The backoff doubles with each requeue. Even without a maximum it stays a date that can be stored.
fn backoff(strategy: &RequeuingStrategy, count: i32) -> i32 {
    let factor = 2_i32.saturating_pow(count.unsigned_abs() - 1);
    let doubled = strategy.backoff_base_seconds.saturating_mul(factor);
    match strategy.backoff_max_seconds {
        0 => doubled,
        max => doubled.min(max),
    }
}
