//! `spec.active`, and the execution time limit that turns it off.
//!
//! Spec and status cannot change in one write, so Sluice deactivates in three: it notes the cause
//! in `DeactivationTarget`, clears `spec.active`, and evicts.

use sluice_crds::keys;

use super::{Draft, Event, Urgency};

pub(super) const DEACTIVATED: &str = "Deactivated";
pub(super) const MESSAGE: &str = "The workload is deactivated";
const TIME_EXCEEDED: &str = "MaximumExecutionTimeExceeded";

impl Draft<'_> {
    pub(super) fn deactivate(&mut self, cause: &str, message: &str) {
        self.set(keys::DEACTIVATION_TARGET, true, cause, message);
        self.raise_urgency(Urgency::Urgent);
    }

    pub(super) fn evict_deactivated(&mut self) {
        if let Some(target) = self.record.true_condition(keys::DEACTIVATION_TARGET) {
            self.status.conditions.retain(|condition| condition.type_ != keys::DEACTIVATION_TARGET);
            self.evict(DEACTIVATED, &target.reason, &format!("{MESSAGE}. {}", target.message));
        } else if !self.is_true(keys::EVICTED) {
            self.evict(DEACTIVATED, "", MESSAGE);
        }
        if self.status.requeue_state.take().is_some() {
            self.raise_urgency(Urgency::Normal);
        }
    }

    pub(super) fn enforce_time_limit(&mut self) {
        if let Some((_, most)) =
            self.view.execution_deadline(self.entry).filter(|(due, _)| *due <= self.view.now)
        {
            let source = match self.record.max_execution_seconds {
                Some(_) => "",
                None if self.record.is_deadline_enforced => {
                    ", the time limit with which it was admitted"
                }
                None => ", the maxRuntime of its queue",
            };
            let message = format!("It ran for its maximum of {}s{source}", most.as_secs());
            self.events.push(Event::warning(TIME_EXCEEDED, &message));
            self.status.accumulated_past_execution_time_seconds = None;
            self.deactivate(TIME_EXCEEDED, &message);
        }
    }
}
