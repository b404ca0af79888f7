//! Kubernetes Events, which are sent last and are the first thing to be dropped.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use sluice_engine::{Note, ObjectKey, Urgency};
use tokio::time::Instant;
use tracing::warn;

use super::Write;
use crate::FIELD_MANAGER;
use crate::digest::short_sha1;
use crate::object::{Kind, ObjectRef};

/// Of each of the two queues.
const CAPACITY: usize = 2048;
const MAX_MESSAGE_BYTES: usize = 1024;
/// One write often leads to the next, as from a new Workload to its Job's start. Their Events come after.
const DELAY: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub(super) struct Events {
    /// These repeat what a write has stored.
    routine: VecDeque<Entry>,
    /// These tell what no condition does, so routine ones take neither their room nor their turn.
    complaints: VecDeque<Entry>,
    pub(super) dropped: u64,
}

#[derive(Debug)]
struct Entry {
    subject: ObjectRef,
    note: Note,
    time: Timestamp,
    due: Instant,
}

impl Events {
    pub(super) fn push_routine(&mut self, subject: &ObjectRef, note: Note) {
        if !try_push(&mut self.routine, subject, note) {
            self.count_drop();
        }
    }

    pub(super) fn push_complaint(&mut self, subject: &ObjectRef, note: Note) {
        if !try_push(&mut self.complaints, subject, note) {
            self.count_drop();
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

    /// When the oldest may be sent.
    pub(super) fn ready_at(&self) -> Option<Instant> {
        self.routine.front().into_iter().chain(self.complaints.front()).map(|it| it.due).min()
    }

    pub(super) fn pop(&mut self, now: Instant) -> Option<Write> {
        let complaint = self.complaints.pop_front_if(|it| it.due <= now);
        let Entry { subject, note, time, .. } = complaint.or_else(|| self.routine.pop_front())?;
        let ObjectRef { kind, key, uid, version } = &subject;
        // The same news about the same version gets the same name, so a restart does not repeat it.
        let digest = short_sha1(&[uid, version, &note.reason, &note.message], 16);
        let stem = key.name[..key.name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let name = format!("{stem}.{digest}");
        let event = json!({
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
            "type": if note.is_warning { "Warning" } else { "Normal" },
            "reason": note.reason,
            "message": note.message[..note.message.floor_char_boundary(MAX_MESSAGE_BYTES)],
            "source": {"component": FIELD_MANAGER},
            "reportingComponent": FIELD_MANAGER,
            "firstTimestamp": Time(time),
            "lastTimestamp": Time(time),
            "count": 1,
        });
        let namespace = if key.namespace.is_empty() { "default" } else { &key.namespace };
        let target = ObjectRef::unseen(Kind::of::<Event>(), ObjectKey::new(namespace, &name));
        Some(Write::create(target, &event, Urgency::Background))
    }
}

fn try_push(queue: &mut VecDeque<Entry>, subject: &ObjectRef, note: Note) -> bool {
    let has_room = queue.len() < CAPACITY;
    if has_room {
        let (time, due) = (Timestamp::now(), Instant::now() + DELAY);
        queue.push_back(Entry { subject: subject.clone(), note, time, due });
    }
    has_room
}

#[cfg(test)]
mod tests {
    use sluice_crds::Workload;

    use super::*;

    #[test]
    fn routine_events_past_the_capacity_are_dropped_and_counted_and_a_complaint_goes_first() {
        let subject = ObjectRef::unseen(Kind::of::<Workload>(), ObjectKey::new("team", "a"));
        let mut events = Events::default();
        (0..CAPACITY + 3).for_each(|_| events.push_routine(&subject, Note::normal("Admitted", "")));
        events.push_complaint(&subject, Note::warning("CannotStart", ""));
        let sent: Vec<_> = std::iter::from_fn(|| events.pop(Instant::now() + DELAY)).collect();
        assert_eq!((sent.len(), events.dropped), (CAPACITY + 1, 3));
        assert_eq!(sent[0].body()["reason"], "CannotStart");
    }
}
