//! A slice taking over from its predecessor.

use sluice_crds::keys;

use super::{Draft, Event, SLICE_REPLACED, Urgency};
use crate::queueing::Entry;

impl Draft<'_> {
    pub(super) fn finish_if_replaced(&mut self) {
        if let Some(slice) = self.view.admitted_successor(self.entry) {
            let message = format!("Replaced by the slice {}", slice.record.key);
            self.set(keys::FINISHED, true, SLICE_REPLACED, &message);
            self.events.push(Event::normal(SLICE_REPLACED, message));
            self.raise_urgency(Urgency::Urgent);
        }
    }

    /// The pods go on running, so growing restarts neither the wait for them nor their time limit.
    pub(super) fn inherit(&mut self) {
        let predecessor =
            self.view.predecessor(self.entry).filter(|_| self.entry.adopted.is_none());
        let Some((_, Entry { record, .. })) = predecessor else { return };
        let past = record.status.accumulated_past_execution_time_seconds;
        let total = self.execution_time(past, record.true_since(keys::ADMITTED));
        self.status.accumulated_past_execution_time_seconds = Some(total);
        self.status.conditions.retain(|condition| condition.type_ != keys::PODS_READY);
        self.status.conditions.extend(record.condition(keys::PODS_READY).cloned());
    }
}
