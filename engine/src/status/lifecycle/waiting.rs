//! Saying why a Workload waits.

use sluice_crds::keys;

use super::{Draft, Event};
use crate::model::conditions;
use crate::model::wait::{GATED, Obstacle, Wait, same_message};
use crate::queueing::eligibility::Eligibility;
use crate::queueing::entry::{Entry, QueueState};
use crate::{Engine, ObjectKey};

impl Draft<'_> {
    pub(super) fn report_if_ungated(&mut self) {
        if self.false_condition(keys::QUOTA_RESERVED).is_some_and(|stored| stored.reason == GATED) {
            self.events.push(Event::normal("AdmissionGateCleared", "No admission gate is left"));
        }
    }

    /// Writes only when the cause has changed.
    pub(super) fn explain_wait(&mut self) {
        let Some(wait) = self.engine.wait(self.entry) else {
            return;
        };
        let (reason, message) = (wait.reason(), wait.message(&self.engine.names));
        let message = conditions::shortened(&message);
        let stored = self.false_condition(keys::QUOTA_RESERVED);
        if !stored
            .is_some_and(|stored| stored.reason == reason && same_message(&stored.message, message))
        {
            if reason == GATED {
                self.events.push(Event::normal(GATED, message));
            } else {
                self.report_if_ungated();
                self.events.push(Event::warning("Pending", message));
            }
            self.status.admission = None;
            self.set(keys::QUOTA_RESERVED, false, reason, message);
        }
        if let QueueState::Waiting { queue, class, .. } = self.entry.queue_state
            && let Ok(demand) = &self.engine.queues[queue].pending_queue.class(class).demand
        {
            self.status.resource_requests = demand.totals(&self.engine.names.resources);
        }
    }
}

impl Engine {
    pub(crate) fn wait(&self, entry: &Entry) -> Option<Wait> {
        let (id, verdict) = match (&entry.queue_state, self.eligibility(entry)) {
            (QueueState::Reserved(_), _) | (_, Eligibility::Deferred(_, None)) => return None,
            (_, Eligibility::Excluded(wait)) => return wait,
            (_, Eligibility::Deferred(queue, wait)) => (queue, wait),
            (QueueState::Waiting { queue, class, .. }, _) => {
                (*queue, self.queues[*queue].pending_queue.class(*class).verdict().cloned())
            }
            (_, Eligibility::Eligible(queue)) => (queue, None),
        };
        let verdict = match verdict {
            Some(Wait::Unassignable(causes)) if entry.chain.is_too_long() => {
                Some(Wait::ChainCut(causes))
            }
            other => other,
        };
        let queue = &self.queues[id];
        queue.inactive_wait().or(verdict).or_else(|| Some(Wait::Behind(queue.name.clone())))
    }

    /// Whether the Workload waits for quota, or for room under a limit, that other work can give back.
    pub fn waits_for_held_quota(&self, key: &ObjectKey) -> bool {
        match self.entry(key).and_then(|entry| self.wait(entry)) {
            Some(Wait::Unassignable(causes)) => {
                causes.iter().any(|cause| matches!(cause.obstacle, Obstacle::Short { .. }))
            }
            Some(Wait::Limited(breach)) => breach.can_fit_later(),
            _ => false,
        }
    }
}
