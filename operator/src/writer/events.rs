//! Kubernetes Events, which are sent last and are the first thing to be dropped.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use sluice_controllers::model::digest::short_sha1;
use sluice_controllers::model::object::{Kind, ObjectRef};
use sluice_controllers::model::{FIELD_MANAGER, Purpose, Task, Warnings, Write};
use sluice_engine::{Event, ObjectKey, Urgency};
use tokio::time::Instant;
use tracing::warn;

use super::active_warnings::ActiveWarnings;

/// How many normal Events may wait.
const CAPACITY: usize = 2048;
/// Enough for one on each Workload of a large cluster, as when all of its queues are stopped.
const MAX_WARNINGS: usize = 65_536;
const MAX_MESSAGE_BYTES: usize = 1024;
/// One write often leads to the next, as from a new Workload to its Job's start. The delay puts their
/// Events after both.
const DELAY: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub(crate) struct Events {
    /// Normal Events, which repeat what a write has stored.
    routine: VecDeque<Entry>,
    /// Normal Events take neither their room nor their turn.
    warnings: VecDeque<Entry>,
    pub(crate) active_warnings: ActiveWarnings,
    pub(super) dropped: u64,
}

#[derive(Debug)]
struct Entry {
    subject: ObjectRef,
    event: Event,
    time: Timestamp,
    due: Instant,
}

impl Events {
    pub(crate) fn push(&mut self, subject: &ObjectRef, event: Event) {
        if event.is_warning {
            self.push_warning(subject, event);
        } else if !try_push(&mut self.routine, CAPACITY, subject, event) {
            self.count_drop();
        }
    }

    fn push_warning(&mut self, subject: &ObjectRef, event: Event) {
        if !try_push(&mut self.warnings, MAX_WARNINGS, subject, event) {
            self.count_drop();
        }
    }

    /// Replaces the task's warnings. Each has an Event for as long as it applies. Only a new one is sent now.
    pub(crate) fn set_warnings(&mut self, task: &Task, warnings: Warnings, now: Instant) {
        for (subject, event) in self.active_warnings.set(task, warnings, now) {
            self.push_warning(&subject, event);
        }
    }

    pub(super) fn count_drop(&mut self) {
        self.dropped += 1;
        if self.dropped.is_power_of_two() {
            warn!(
                total = self.dropped,
                "dropping Events: the API server refuses them, or takes them slower than they arise"
            );
        }
    }

    /// When the next Event may be sent, among those for a namespace that `is_open`.
    pub(super) fn ready_at(&self, is_open: &dyn Fn(&str) -> bool) -> Option<Instant> {
        let is_open = |namespace: &str| is_open(event_namespace(namespace));
        let first = |queue: &VecDeque<Entry>| Some(queue[position(queue, &is_open)?].due);
        let times =
            [first(&self.warnings), self.active_warnings.ready_at(&is_open), first(&self.routine)];
        times.into_iter().flatten().min()
    }

    pub(super) fn pop(&mut self, now: Instant, is_open: &dyn Fn(&str) -> bool) -> Option<Write> {
        let is_open = |namespace: &str| is_open(event_namespace(namespace));
        let take = |queue: &mut VecDeque<Entry>| {
            let index = position(queue, &is_open).filter(|&index| queue[index].due <= now)?;
            queue.remove(index).map(Entry::create)
        };
        let mut refresh = || {
            let (subject, event) = self.active_warnings.pop(now, &is_open)?;
            let entry = Entry { subject, event, time: Timestamp::now(), due: now };
            Some(entry.create().for_purpose(Purpose::RefreshEvent))
        };
        take(&mut self.warnings).or_else(&mut refresh).or_else(|| take(&mut self.routine))
    }
}

impl Entry {
    fn create(self) -> Write {
        let Self { subject, event, time, .. } = self;
        let ObjectRef { kind, key, uid, version } = &subject;
        // The same message about the same version gets the same name, so a restart does not repeat it.
        let digest = short_sha1(&[uid, version, &event.reason, &event.message], 16);
        let stem = key.name[..key.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let name = format!("{stem}.{digest}");
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message[..event.message.floor_char_boundary(MAX_MESSAGE_BYTES)],
            "source": {"component": FIELD_MANAGER},
            "reportingComponent": FIELD_MANAGER,
            "firstTimestamp": Time(time),
            "lastTimestamp": Time(time),
            "count": 1,
        });
        let key = ObjectKey::new(event_namespace(&key.namespace), &name);
        let target = ObjectRef::by_name(Kind::of::<core::Event>(), key);
        Write::create(target, &body, Urgency::Background)
    }
}

/// The namespace that holds the Events of an object in `namespace`.
fn event_namespace(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}

fn position(queue: &VecDeque<Entry>, is_open: &dyn Fn(&str) -> bool) -> Option<usize> {
    queue.iter().position(|entry| is_open(&entry.subject.key.namespace))
}

fn try_push(queue: &mut VecDeque<Entry>, limit: usize, subject: &ObjectRef, event: Event) -> bool {
    let has_room = queue.len() < limit;
    if has_room {
        let (time, due) = (Timestamp::now(), Instant::now() + DELAY);
        queue.push_back(Entry { subject: subject.clone(), event, time, due });
    }
    has_room
}

#[cfg(test)]
mod tests {
    use sluice_crds::Workload;

    use super::*;
    use sluice_controllers::model::Plan;

    #[test]
    fn routine_events_past_the_capacity_are_dropped_and_counted_and_a_warning_goes_first() {
        let subject = ObjectRef::by_name(Kind::of::<Workload>(), ObjectKey::new("team", "a"));
        let mut events = Events::default();
        (0..CAPACITY + 3).for_each(|_| events.push(&subject, Event::normal("Admitted", "")));
        let warnings = Plan::warning(&subject, "CannotStart", String::new()).warnings;
        events.set_warnings(&Task::Workload(subject.key.clone()), warnings, Instant::now());
        events.push(&subject, Event::warning("Pending", ""));
        let sent: Vec<_> =
            std::iter::from_fn(|| events.pop(Instant::now() + DELAY, &|_| true)).collect();
        assert_eq!((sent.len(), events.dropped), (CAPACITY + 2, 3));
        assert_eq!([0, 1].map(|it| sent[it].body()["reason"].take()), ["CannotStart", "Pending"]);
    }
}
