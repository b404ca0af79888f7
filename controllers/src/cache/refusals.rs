//! What the Events of an owner that is short of pods last showed. No other Event is ever read.

use jiff::{SignedDuration, Timestamp};

use super::Cache;
use crate::failures::Refusal;
use crate::model::Body;
use crate::model::object::ObjectRef;

/// The pause between two lookups doubles from `FIRST_PAUSE` up to `LAST_PAUSE`.
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
const LAST_PAUSE: SignedDuration = SignedDuration::from_secs(60);
/// If a lookup is not repeated within this long after the next is due, the owner had no need of another.
const LOOKUP_EXPIRY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug)]
pub(crate) struct EventLookup {
    pub(crate) taken: Timestamp,
    pub(crate) next: Timestamp,
    pub(crate) refusal: Option<Refusal>,
}

impl Cache {
    pub(crate) fn event_lookup(&self, owner_uid: &str) -> Option<&EventLookup> {
        self.event_lookups.get(owner_uid)
    }

    pub(super) fn record_refusals(&mut self, owner: &ObjectRef, events: Option<Body>) {
        let Some(key) = self.config.owner_key(owner) else { return };
        let now = self.now;
        self.event_lookups.retain(|_, lookup| now.duration_since(lookup.next) < LOOKUP_EXPIRY);
        let last = self.event_lookup(&owner.uid).map(|it| it.next.duration_since(it.taken));
        let next = now + last.map_or(FIRST_PAUSE, |pause| LAST_PAUSE.min(pause * 2));
        let refusal = events.and_then(|Body(list)| Refusal::latest(&list));
        self.event_lookups.insert(owner.uid.clone(), EventLookup { taken: now, next, refusal });
        self.pods.wake_at(next, &key);
        self.enqueue_owner(key, None);
    }
}
