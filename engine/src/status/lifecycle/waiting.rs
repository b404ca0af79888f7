//! Saying why a Workload waits.

use sluice_crds::keys;

use super::{Draft, Event};
use crate::model::{GATED, same_message, shortened};

impl Draft<'_> {
    pub(super) fn report_if_ungated(&mut self) {
        if self.false_condition(keys::QUOTA_RESERVED).is_some_and(|stored| stored.reason == GATED) {
            self.events.push(Event::normal("AdmissionGateCleared", "No admission gate is left"));
        }
    }

    /// Writes only when the cause has changed.
    pub(super) fn explain_wait(&mut self) {
        let Some(wait) = self.view.wait(self.entry) else { return };
        let (reason, message) = (self.reason_for(&wait), self.view.wait_message(self.entry, &wait));
        let message = shortened(&message);
        let stored = self.false_condition(keys::QUOTA_RESERVED);
        if !stored.is_some_and(|it| it.reason == reason && same_message(&it.message, message)) {
            if reason == GATED {
                self.events.push(Event::normal(GATED, message));
            } else {
                self.report_if_ungated();
                self.events.push(Event::warning("Pending", message));
            }
            self.status.admission = None;
            self.set(keys::QUOTA_RESERVED, false, reason, message);
        }
        if let Some((_, _, demand)) = self.view.waiting(self.entry) {
            self.status.resource_requests = demand.totals(&self.catalog.names).into();
        }
    }
}
