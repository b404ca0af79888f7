//! Schedules every write to the API server, since writes are what limits the operator's speed.

mod backlog;
mod events;
mod reply;
mod rota;
mod throttle;
mod traffic;
mod write;

use std::time::Duration;

use kube::Client;
use sluice_crds::config::ClientConnection;
use sluice_engine::{Note, Urgency};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{debug, warn};

use self::backlog::{Backlog, SlotKey};
use self::events::Events;
pub(crate) use self::reply::{Body, Reply};
pub(crate) use self::rota::Flow;
use self::traffic::{Lane, Traffic};
pub(crate) use self::write::{Purpose, Write, merge_diff};
use crate::object::ObjectRef;
use crate::reconcile::Task;

pub(crate) struct Writer {
    client: Client,
    backlog: Backlog,
    events: Events,
    traffic: Traffic,
    in_flight: JoinSet<(Turn, Reply, Duration)>,
}

/// A write that is next to go. It must be given to [`Writer::send`].
#[must_use]
pub(crate) struct Turn {
    pub(crate) write: Write,
    lane: Lane,
    /// Absent for an Event.
    slot: Option<SlotKey>,
}

/// A write whose reply has come.
pub(crate) struct Completion {
    pub(crate) write: Write,
    pub(crate) reply: Reply,
    pub(crate) took: Duration,
    /// This or an earlier attempt over the same version may have been applied.
    pub(crate) in_doubt: bool,
}

impl Writer {
    /// `client` must not retry by itself: only the backlog knows when a repeat is safe.
    pub(crate) fn new(client: Client, limits: &ClientConnection) -> Self {
        Self {
            client,
            backlog: Backlog::default(),
            events: Events::default(),
            traffic: Traffic::new(limits, Instant::now()),
            in_flight: JoinSet::new(),
        }
    }

    /// Replaces the writes that `task` asked for before.
    pub(crate) fn submit(&mut self, task: &Task, flow: Flow, writes: Vec<Write>) {
        self.backlog.submit(task, flow, writes);
    }

    pub(crate) fn publish(&mut self, subject: &ObjectRef, note: Note) {
        self.events.push_complaint(subject, note);
    }

    pub(crate) fn is_queued(&self, task: &Task) -> bool {
        self.backlog.is_queued(task)
    }

    pub(crate) fn queued(&self, urgency: Urgency) -> usize {
        self.backlog.queued(urgency)
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.traffic.in_flight()
    }

    pub(crate) fn dropped_events(&self) -> u64 {
        self.events.dropped
    }

    /// A task whose write had no visible effect, and that must be submitted again.
    pub(crate) fn poll_retry(&mut self, now: Instant) -> Option<Task> {
        self.backlog.pop_retry(now)
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let turns = self.traffic.lanes().filter_map(|lane| self.ready_at(lane));
        turns.chain(self.backlog.next_retry()).min()
    }

    /// The next write that the limits allow. `plan` gives what a task wants at this moment.
    pub(crate) fn take_turn(
        &mut self,
        now: Instant,
        plan: impl FnOnce(&Task) -> Vec<Write>,
    ) -> Option<Turn> {
        let lane =
            self.traffic.lanes().find(|&lane| self.ready_at(lane).is_some_and(|at| at <= now))?;
        let (slot, write) = match lane.urgency() {
            Some(urgency) => {
                self.backlog.pop(urgency, now, plan).map(|(slot, write)| (Some(slot), write))?
            }
            None => (None, self.events.pop(now)?),
        };
        Some(Turn { write, lane, slot })
    }

    pub(crate) fn send(&mut self, turn: Turn, now: Instant) {
        self.traffic.record_request(turn.lane, now);
        let client = self.client.clone();
        self.in_flight.spawn(async move {
            let reply = reply::send(&client, &turn.write).await;
            (turn, reply, now.elapsed())
        });
    }

    /// Waits for the next reply, for ever if nothing is in flight. Safe to cancel.
    pub(crate) async fn next_completion(&mut self) -> Result<Completion, tokio::task::JoinError> {
        let Some(joined) = self.in_flight.join_next().await else {
            return std::future::pending().await;
        };
        let (Turn { mut write, lane, slot }, reply, took) = joined?;
        let now = Instant::now();
        debug!(?reply, "{}", write.action());
        self.traffic.record_reply(lane, reply == Reply::Throttled, now);
        let Some(slot) = slot else {
            // An Event is tried once. One that is stale has been stored before.
            if !matches!(reply, Reply::Done | Reply::Stale) {
                self.events.count_drop();
            }
            return Ok(Completion { write, reply, took, in_doubt: true });
        };
        match &reply {
            Reply::Done => {
                write
                    .notes
                    .drain(..)
                    .for_each(|note| self.events.push_routine(&write.subject, note));
                write
                    .aside
                    .take()
                    .into_iter()
                    .for_each(|aside| self.events.push_routine(&aside.0, aside.1));
            }
            Reply::Refused(why) | Reply::Unknown(why) => {
                warn!("failed to {}, will retry: {why}", write.action());
                let may_pass = matches!(reply, Reply::Unknown(_));
                if self.backlog.take_report(&slot, may_pass) {
                    let (reason, verb) = if may_pass {
                        ("WriteFailed", "keeps failing")
                    } else {
                        ("WriteRefused", "refused")
                    };
                    let message = format!("The API server {verb} to {}: {why}", write.action());
                    self.events.push_complaint(&write.subject, Note::warning(reason, message));
                }
            }
            Reply::Read(_) | Reply::Gone | Reply::Stale | Reply::Throttled => {}
        }
        let in_doubt = self.backlog.complete(slot, &reply, now);
        Ok(Completion { write, reply, took, in_doubt })
    }

    pub(crate) async fn drain(&mut self) {
        while self.in_flight.join_next().await.is_some() {}
    }

    /// When the lane can send, if it has something to send and need not wait for a reply.
    fn ready_at(&self, lane: Lane) -> Option<Instant> {
        let opens = self.traffic.opens_at(lane)?;
        match lane.urgency() {
            Some(urgency) => self.backlog.has(urgency).then_some(opens),
            None => self.events.ready_at().map(|due| due.max(opens)),
        }
    }
}
