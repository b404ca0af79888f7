//! The writes to one cluster. Nothing is queued: what cannot go now is planned again when it can.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::time::Duration;

use kube::Client;
use sluice_controllers::model::Write;
use sluice_controllers::model::object::Kind;
use sluice_controllers::multi_kueue::{Outgoing, Site, Subject};
use sluice_engine::{Name, ObjectKey};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::Instant;
use tracing::warn;

use crate::writer::{self, Reply};

const MAX_IN_FLIGHT: usize = 16;
/// How many of the subjects that wait for room are planned at a time.
const MAX_RESUMED: usize = 4 * MAX_IN_FLIGHT;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// A write that was stored, or met a newer version, is repeated only if the watch shows nothing for so long.
const WAIT_FOR_WATCH: Duration = Duration::from_secs(2);

type Target = (&'static Kind, ObjectKey);

/// Dropping it gives up the requests that are under way.
pub(super) struct Sender {
    client: Client,
    in_flight: HashMap<Target, AbortHandle>,
    last: HashMap<Target, Attempt>,
    /// When each last attempt may be repeated, and when it is forgotten.
    timers: BTreeSet<(Instant, Target)>,
    /// The subjects that wait for room, the longest first.
    waiting: indexmap::IndexSet<Subject>,
    /// Those whose next write waits for the reply to the one before.
    overtaken: HashSet<Subject>,
    due: Vec<Subject>,
}

struct Attempt {
    subject: Subject,
    identity: (u64, Name),
    repeat_at: Instant,
    pause: Duration,
}

pub(super) struct Completion {
    pub(super) subject: Subject,
    pub(super) outgoing: Outgoing,
    pub(super) reply: Reply,
    retry_after: Duration,
    task: Id,
}

impl Sender {
    pub(super) fn new(client: Client) -> Self {
        let (in_flight, last, timers, waiting, overtaken, due) = Default::default();
        Self { client, in_flight, last, timers, waiting, overtaken, due }
    }

    /// Whether the write may go now. If not, its subject comes out of [`Self::take_due`] later.
    pub(super) fn admits(
        &mut self,
        subject: &Subject,
        Outgoing { write, .. }: &Outgoing,
        now: Instant,
    ) -> bool {
        let target = target_of(write);
        if self.in_flight.contains_key(&target) {
            self.overtaken.insert(subject.clone());
            return false;
        }
        if self
            .last
            .get(&target)
            .is_some_and(|it| it.repeat_at > now && it.identity == identity(write))
        {
            return false;
        }
        let has_room = self.in_flight.len() < MAX_IN_FLIGHT;
        self.waiting.extend((!has_room).then(|| subject.clone()));
        has_room
    }

    pub(super) fn send(
        &mut self,
        subject: Subject,
        outgoing: Outgoing,
        requests: &mut JoinSet<Completion>,
    ) {
        let (client, target) = (self.client.clone(), target_of(&outgoing.write));
        let request = requests.spawn(async move {
            let (reply, retry_after) = writer::send_once(&client, &outgoing.write).await;
            Completion { subject, outgoing, reply, retry_after, task: tokio::task::id() }
        });
        self.in_flight.insert(target, request);
    }

    pub(super) fn complete(&mut self, completion: &Completion, now: Instant) {
        let Completion {
            subject,
            outgoing: Outgoing { site, write, .. },
            reply,
            retry_after,
            task,
        } = completion;
        let target = target_of(write);
        if self.in_flight.get(&target).is_none_or(|it| it.id() != *task) {
            return;
        }
        self.in_flight.remove(&target);
        let mut pause = Duration::ZERO;
        if let Some(why) = reply.failure() {
            let worker = if let Site::Worker(name) = site { Some(&**name) } else { None };
            warn!(worker, "failed to {}, will retry: {why}", write.action());
            pause = self
                .last
                .get(&target)
                .map_or(FIRST_RETRY, |it| (it.pause * 2).clamp(FIRST_RETRY, LONGEST_RETRY));
        }
        let repeat_at =
            now + if pause.is_zero() { WAIT_FOR_WATCH } else { pause.max(*retry_after) };
        self.timers.extend([repeat_at, repeat_at + LONGEST_RETRY].map(|at| (at, target.clone())));
        self.last.insert(
            target,
            Attempt { subject: subject.clone(), identity: identity(write), repeat_at, pause },
        );
        self.due.extend(self.overtaken.drain());
    }

    pub(super) fn take_due(&mut self, now: Instant) -> Vec<Subject> {
        while let Some((at, target)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.timers.pop_first();
            match self.last.get(&target) {
                Some(it) if it.repeat_at == at => self.due.push(it.subject.clone()),
                Some(it) if it.repeat_at + LONGEST_RETRY == at => _ = self.last.remove(&target),
                _ => {}
            }
        }
        if self.has_room_for_waiting() {
            self.due.extend(self.waiting.drain(..self.waiting.len().min(MAX_RESUMED)).rev());
        }
        std::mem::take(&mut self.due)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        if self.has_room_for_waiting() {
            Some(Instant::now())
        } else {
            self.timers.first().map(|(at, _)| *at)
        }
    }

    fn has_room_for_waiting(&self) -> bool {
        !self.waiting.is_empty() && self.in_flight.len() <= MAX_IN_FLIGHT / 2
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.in_flight.values().for_each(AbortHandle::abort);
    }
}

fn target_of(write: &Write) -> Target {
    (write.target.kind, write.target.key.clone())
}

/// An update is told by the version that it is over, since its times change from one plan to the next.
fn identity(write: &Write) -> (u64, Name) {
    let mut hasher = DefaultHasher::new();
    if write.is_status() {
        hasher.write_u8(0)
    } else {
        write.hash_effect(&mut hasher)
    }
    (hasher.finish(), write.target.version.clone())
}
