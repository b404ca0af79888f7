//! Schedules every write to the API server, since writes are what limits the operator's speed.

mod active_warnings;
mod backlog;
mod event_refresh;
mod events;
mod failing;
mod fair_queue;
mod lane;
mod reply;
mod throttle;
mod traffic;

use std::time::Duration;

use kube::Client;
use sluice_controllers::metrics::WriterLoad;
use sluice_controllers::model::{Task, Write};
use sluice_crds::config::ClientConnection;
use sluice_engine::Urgency;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{debug, warn};

use self::backlog::SlotKey;
pub(crate) use self::backlog::{Backlog, Planner};
use self::events::Events;
use self::failing::Failing;
pub(crate) use self::failing::undone_warning;
use self::lane::Lane;
pub(crate) use self::reply::{Outcome, Reply, send_once};
use self::traffic::Traffic;

pub(crate) struct Writer {
    client: Client,
    pub(crate) backlog: Backlog,
    pub(crate) events: Events,
    traffic: Traffic,
    in_flight: JoinSet<(Sent, Outcome)>,
}

struct Sent {
    turn: NextWrite,
    /// The request's number in [`Traffic`].
    number: u64,
    at: Instant,
}

/// A write that is next to go. It must be given to [`Writer::send`].
#[must_use]
pub(crate) struct NextWrite {
    pub(crate) write: Write,
    lane: Lane,
    /// Absent for an Event.
    slot: Option<SlotKey>,
}

pub(crate) enum Next {
    Write(Box<NextWrite>),
    /// The write that was next is not to be sent, and another may be.
    Dropped,
    Nothing,
}

/// A write whose reply has come.
pub(crate) struct Completion {
    /// Absent for an Event.
    pub(crate) task: Option<Task>,
    pub(crate) write: Write,
    pub(crate) reply: Reply,
    pub(crate) took: Duration,
    /// This or an earlier attempt over the same version may have been applied.
    pub(crate) in_doubt: bool,
    /// The write has failed for so long that the quota which waits for it should go to others.
    pub(crate) should_give_up: bool,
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

    pub(crate) fn load(&self) -> WriterLoad {
        let urgencies = [Urgency::Urgent, Urgency::Normal, Urgency::Background];
        WriterLoad {
            queued: urgencies.map(|urgency| (urgency, self.backlog.queued(urgency))),
            in_flight: self.traffic.in_flight(),
            dropped_events: self.events.dropped,
        }
    }

    pub(crate) fn deadline(&self, now: Instant) -> Option<Instant> {
        let turns = Lane::ALL.into_iter().filter_map(|lane| self.ready_at(lane, now));
        turns.chain(self.backlog.next_retry()).chain(self.traffic.next_change(now)).min()
    }

    /// The next write that the limits allow.
    pub(crate) fn next_write(&mut self, now: Instant, planner: &Planner<'_>) -> Next {
        let is_ready = |lane: &Lane| self.ready_at(*lane, now).is_some_and(|at| at <= now);
        let Some(lane) = self.traffic.lanes().find(is_ready) else { return Next::Nothing };
        let is_open = |namespace: &str| self.traffic.is_open_to(lane, namespace, now);
        let to_send = |slot, write| Next::Write(Box::new(NextWrite { write, lane, slot }));
        match lane.urgency() {
            Some(urgency) => (self.backlog.pop(urgency, &is_open, now, planner))
                .map_or(Next::Dropped, |(slot, write)| to_send(Some(slot), write)),
            None => self.events.pop(now, &is_open).map_or(Next::Nothing, |it| to_send(None, it)),
        }
    }

    pub(crate) fn send(&mut self, turn: NextWrite, now: Instant) {
        let namespace = turn.write.target.key.namespace.clone();
        let number = self.traffic.record_request(turn.lane, namespace, now);
        let failing = turn.slot.as_ref().and_then(|slot| self.backlog.failing(slot));
        let (client, limit) =
            (self.client.clone(), Failing::limit(failing, turn.write.purpose, now));
        self.in_flight.spawn(async move {
            let outcome = reply::send(&client, &turn.write, limit).await;
            (Sent { turn, number, at: now }, outcome)
        });
    }

    /// Waits for the next reply, for ever if nothing is in flight. Safe to cancel.
    pub(crate) async fn next_completion(&mut self) -> Result<Completion, tokio::task::JoinError> {
        let Some(joined) = self.in_flight.join_next().await else {
            return std::future::pending().await;
        };
        let (Sent { turn: NextWrite { mut write, slot, .. }, number, at }, outcome) = joined?;
        let (now, reply) = (Instant::now(), &outcome.reply);
        debug!(?reply, "{}", write.action());
        self.traffic.record_reply(number, reply, outcome.retry_after, now);
        match (&slot, reply.failure()) {
            (None, Some(_)) => self.events.count_drop(),
            (Some(_), Some(why)) => warn!("failed to {}, will retry: {why}", write.action()),
            (Some(_), None) if *reply == Reply::Done => self.queue_success_events(&mut write),
            (_, None) => {}
        }
        let task = slot.as_ref().map(|it| it.0.clone());
        let in_doubt = slot.is_none_or(|it| self.backlog.complete(it, &write, &outcome, at, now));
        let Outcome { reply, should_give_up, .. } = outcome;
        Ok(Completion { task, write, reply, took: now - at, in_doubt, should_give_up })
    }

    pub(crate) async fn drain(&mut self) {
        while self.in_flight.join_next().await.is_some() {}
    }

    fn queue_success_events(&mut self, write: &mut Write) {
        write.events.drain(..).for_each(|event| self.events.push(&write.subject, event));
        if let Some(other_event) = write.other_event.take() {
            self.events.push(&other_event.0, other_event.1);
        }
    }

    /// When the lane can send, if it has something to send and need not wait for room.
    fn ready_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        let opens = self.traffic.opens_at(lane, now)?;
        let is_open = |namespace: &str| self.traffic.is_open_to(lane, namespace, now);
        match lane.urgency() {
            Some(urgency) => self.backlog.has(urgency, &is_open).then_some(opens),
            None => self.events.ready_at(&is_open).map(|due| due.max(opens)),
        }
    }
}
