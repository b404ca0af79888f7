//! A slice taking over from its predecessor, and a pod group that lacks members.

use sluice_crds::keys;

use super::draft::Draft;
use super::{Event, SLICE_REPLACED, Urgency};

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
        let Some((_, predecessor)) =
            self.view.predecessor(self.entry).filter(|_| self.entry.adopted.is_none())
        else {
            return;
        };
        let record = &predecessor.record;
        let past = record.status.accumulated_past_execution_time_seconds;
        let total = self.execution_time(past, record.true_since(keys::ADMITTED));
        self.status.accumulated_past_execution_time_seconds = Some(total);
        self.status.conditions.retain(|condition| condition.type_ != keys::PODS_READY);
        self.status.conditions.extend(record.condition(keys::PODS_READY).cloned());
    }

    /// The reasons and messages are part of Kueue's API. An eviction outranks an earlier failure.
    pub(super) fn track_replacements(&mut self, lacks_pods: Option<bool>) {
        let kind = keys::WAITING_FOR_REPLACEMENT_PODS;
        let (stored, evicted) =
            (self.true_condition(kind), self.true_condition(keys::EVICTED).cloned());
        match (lacks_pods, stored, evicted) {
            (Some(true), _, Some(evicted))
                if stored.is_none_or(|it| it.reason != evicted.reason) =>
            {
                self.set(kind, true, &evicted.reason, &evicted.message);
            }
            (Some(true), None, None) => {
                self.set(kind, true, "PodsFailed", "Some Failed pods need replacement");
            }
            (Some(false), Some(_), _) => {
                self.set(kind, false, keys::PODS_READY, "No pods need replacement");
            }
            _ => return,
        }
        self.raise_urgency(Urgency::Urgent);
    }
}
