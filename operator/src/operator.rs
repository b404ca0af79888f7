//! The one task that owns the cache and the engine: observe, decide, plan, write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::OptionFuture;
use indexmap::IndexMap;
use jiff::Timestamp;
use sluice_controllers::cache::{Cache, Findings};
use sluice_controllers::metrics::{self, Metrics};
use sluice_controllers::model::{OwnerKind, Purpose, Task};
use sluice_controllers::reconcile;
use sluice_controllers::scope::WebhookNamespaces;
use sluice_engine::{UnrecordedUsage, Urgency};
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tracing::info;

use crate::Error;
use crate::health::Status;
use crate::leadership::LeaseGuard;
use crate::main_loop::{MAX_SLEEP, instant_of};
use crate::metrics_server::Scrape;
use crate::multi_kueue::{Launcher, Notice, Running};
use crate::questions::Question;
use crate::turns::{Turn, Turns};
use crate::watches::{Update, Watches};
use crate::write_failures::WriteFailures;
use crate::writer::{Completion, Next, Planner, Reply, Writer};

/// Events that are already waiting are applied together, so that a burst is decided on once.
const MAX_BATCH: usize = 256;
/// How many owners one turn charges, and how many of the tasks that can wait it takes on.
const MAX_IN_BULK: usize = 1000;
/// After so many turns that only charge, one charges all that is left. So no stream of edits keeps decisions from being taken.
const MAX_CHARGING_TURNS: usize = 200;
/// How long one turn decides, how long it plans and how long it sends. The rest is left for the next, after the watches and the writer.
const SLICE: Duration = Duration::from_millis(10);

pub(crate) struct Operator {
    cache: Cache,
    watches: Watches,
    writer: Writer,
    metrics: Metrics,
    channels: Channels,
    role: Role,
    has_published: bool,
    write_failures: WriteFailures,
    multi_kueue: Option<Running>,
    /// The tasks that were taken from the cache and that no turn has had time for. The last is next.
    unplanned: IndexMap<Task, bool>,
    /// How many turns in a row have only charged.
    charging_turns: usize,
    turns: Turns,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Standby,
    /// This replica has the Lease, and waits until it has seen all that the last leader wrote.
    CatchingUp,
    Leader,
}

/// The channels between the operator and the rest of the process.
pub(crate) struct Channels {
    /// The namespaces for which the webhooks should be registered. First sent after the lists.
    pub(crate) webhook_namespaces: watch::Sender<WebhookNamespaces>,
    pub(crate) registered: watch::Receiver<Option<WebhookNamespaces>>,
    pub(crate) findings: watch::Receiver<Findings>,
    pub(crate) status: watch::Sender<Status>,
    pub(crate) lease_guard: LeaseGuard,
    pub(crate) scrapes: mpsc::Receiver<Scrape>,
    pub(crate) questions: mpsc::Receiver<Question>,
    pub(crate) lacks_multi_kueue: Arc<AtomicBool>,
    pub(crate) multi_kueue: Launcher,
}

impl Operator {
    pub(crate) fn new(cache: Cache, watches: Watches, writer: Writer, channels: Channels) -> Self {
        Self {
            metrics: Metrics::new(cache.config()),
            cache,
            watches,
            writer,
            channels,
            role: Role::Standby,
            has_published: false,
            write_failures: WriteFailures::default(),
            multi_kueue: None,
            unplanned: Default::default(),
            charging_turns: 0,
            turns: Turns::new(),
        }
    }

    /// Returns when the lease guard has expired, or a write task has panicked. Safe to cancel.
    pub(crate) async fn run(&mut self) -> Result<(), Error> {
        let mut batch = Vec::new();
        loop {
            let (deadline, mut turn) = (self.deadline(), None);
            tokio::select! {
                1.. = self.watches.updates.recv_many(&mut batch, MAX_BATCH) => {
                    turn = Some(Turn::begin());
                    self.apply(&mut batch);
                }
                completion = self.writer.next_completion() => self.complete(completion?),
                Some(scrape) = self.channels.scrapes.recv() => {
                    self.cache.set_time(Timestamp::now());
                    let (load, is_interrupted) = (self.writer.load(), self.watches.are_interrupted());
                    scrape.send(metrics::gather(&self.metrics, &self.cache, &load, is_interrupted)).ok();
                }
                Some(question) = self.channels.questions.recv() => {
                    if self.watches.has_listed() {
                        question(&self.cache);
                    }
                    continue;
                }
                Some(notice) = OptionFuture::from(self.multi_kueue.as_mut().map(Running::next)) => match notice? {
                    Some(Notice::Event(subject, event)) => self.writer.events.push(&subject, event),
                    Some(Notice::Progress(progress)) => self.metrics.count_dispatch(&progress),
                    None => return Ok(()),
                },
                () = self.channels.lease_guard.changed(), if self.role == Role::Standby => {}
                Ok(()) = self.channels.registered.changed() => {
                    let registered = self.channels.registered.borrow().clone().unwrap_or_default();
                    self.cache.set_registered_namespaces(registered);
                }
                Ok(()) = self.channels.findings.changed() => {
                    self.cache.set_findings(self.channels.findings.borrow().clone());
                }
                () = tokio::time::sleep_until(deadline) => {}
            }
            let turn = turn.unwrap_or_else(Turn::begin);
            if self.is_up_to_date() {
                self.act();
                // The lease guard is checked last, since the process may have been paused at any point.
                if self.channels.lease_guard.is_valid() {
                    self.dispatch();
                } else if self.role != Role::Standby {
                    return Ok(());
                }
            }
            self.turns.end(&turn);
        }
    }

    /// A decision taken before every kind is listed, and every pod charged, could admit over quota.
    fn is_up_to_date(&mut self) -> bool {
        if !self.watches.has_listed() {
            self.cache.stand_by();
            return false;
        }
        if self.has_many_to_charge() {
            self.cache.set_time(Timestamp::now());
            reconcile::count_some(&mut self.cache, MAX_IN_BULK);
        }
        let goes_on = self.has_many_to_charge() && self.charging_turns < MAX_CHARGING_TURNS;
        self.charging_turns = if goes_on { self.charging_turns + 1 } else { 0 };
        !goes_on
    }

    fn has_many_to_charge(&self) -> bool {
        self.cache.stale_charges() > MAX_IN_BULK && self.watches.has_listed()
    }

    fn act(&mut self) {
        self.advance_role();
        self.follow_need_for_multi_kueue();
        if self.role == Role::Leader {
            self.publish_namespaces();
            self.step();
        } else {
            self.cache.set_time(Timestamp::now());
            reconcile::count(&mut self.cache);
            self.cache.stand_by();
            self.set_ready("everything is listed");
        }
    }

    /// Waits for the writes that are under way, and starts no other.
    pub(crate) async fn drain(&mut self) {
        self.multi_kueue = None;
        self.writer.drain().await;
    }

    pub(crate) fn into_unrecorded_usage(mut self) -> UnrecordedUsage {
        self.cache.set_time(Timestamp::now());
        self.cache.into_unrecorded_usage()
    }

    fn apply(&mut self, batch: &mut Vec<Update>) {
        for update in batch.drain(..) {
            // For each, since the order of a failure and a recovery is told by their times.
            self.cache.set_time(Timestamp::now());
            self.watches.apply(update, &mut self.cache, &mut |cache, record, details| {
                self.metrics.count_change(cache, record, details);
            });
        }
    }

    fn advance_role(&mut self) {
        let next = match (self.role, &self.channels.lease_guard) {
            (Role::Standby, LeaseGuard::Unlimited) => Role::Leader,
            (Role::Standby, lease_guard) if lease_guard.is_valid() => {
                self.watches.catch_up();
                Role::CatchingUp
            }
            (Role::CatchingUp, _) if self.watches.has_caught_up() => Role::Leader,
            _ => return,
        };
        self.role = next;
        if next == Role::Leader {
            self.cache.set_time(Timestamp::now());
            self.cache.hurry_usage();
            self.cache.enqueue_everything();
            self.metrics.begin_counting(self.cache.config());
        }
    }

    fn follow_need_for_multi_kueue(&mut self) {
        let is_needed = self.cache.needs_multi_kueue();
        self.channels.lacks_multi_kueue.store(!is_needed, Ordering::Relaxed);
        if is_needed && self.role == Role::Leader && self.multi_kueue.is_none() {
            self.multi_kueue = Some(self.channels.multi_kueue.start(self.cache.config().clone()));
        }
    }

    fn set_ready(&self, why: &str) {
        // A process that has begun to stop stays down.
        let advance = |status: &mut Status| {
            let is_due = *status == Status::Serving;
            if is_due {
                info!("ready: {why}");
                *status = Status::Ready;
            }
            is_due
        };
        self.channels.status.send_if_modified(advance);
    }

    fn step(&mut self) {
        let now = Instant::now();
        self.cache.set_time(Timestamp::now());
        self.write_failures.advance(&mut self.cache, now);
        reconcile::decide_until(&mut self.cache, &|| now.elapsed() > SLICE);
        self.metrics.count_decisions(self.cache.engine().stats(), now.elapsed());
        if self.cache.take_obstacle_cleared() {
            for task in self.writer.events.active_warnings.tasks() {
                self.cache.work_queue().add_debounced(task.clone());
            }
        }
        while let Some(task) = self.writer.backlog.pop_retry(now) {
            self.cache.work_queue().add_now(task);
        }
        self.cache.work_queue().advance(now.into_std());
        if self.unplanned.is_empty() {
            self.unplanned = self.cache.take_tasks(MAX_IN_BULK);
            self.unplanned.reverse();
        }
        let planning = Instant::now();
        while planning.elapsed() < SLICE
            && let Some((task, was_debounced)) = self.unplanned.pop()
        {
            self.reconcile(task, was_debounced, now);
        }
        self.metrics.count_step(now.elapsed());
    }

    fn dispatch(&mut self) {
        let now = Instant::now();
        while now.elapsed() < SLICE {
            let planner = Planner {
                is_due: &|task| self.unplanned.contains_key(task) || self.cache.is_due(task),
                writes: &|task| reconcile::plan(&self.cache, task).writes,
            };
            match self.writer.next_write(now, &planner) {
                Next::Write(next) => {
                    self.cache.record_sent(&next.write);
                    self.writer.send(*next, now);
                }
                Next::Dropped => {}
                Next::Nothing => return,
            }
        }
    }

    fn reconcile(&mut self, task: Task, was_debounced: bool, now: Instant) {
        let mut plan = reconcile::plan(&self.cache, &task);
        self.write_failures.amend(&mut self.cache, &self.writer.backlog, &task, &mut plan, now);
        let can_wait = !plan.writes.is_empty()
            && plan.writes.iter().all(|write| write.urgency == Urgency::Background);
        if can_wait && !was_debounced && !self.writer.backlog.is_pending(&task) {
            plan.writes.clear();
            self.cache.work_queue().add_debounced(task.clone());
        }
        self.writer.backlog.submit(&task, plan.flow, plan.writes);
        self.writer.events.set_warnings(&task, plan.warnings, now);
    }

    fn complete(&mut self, completion: Completion) {
        self.cache.set_time(Timestamp::now());
        let Completion { write, reply, took, .. } = &completion;
        self.metrics.count_write(write.target.kind, reply.result(), *took);
        self.write_failures.learn(&mut self.cache, &self.writer.backlog, &completion);
        let Completion { write, reply, .. } = completion;
        let target = &write.target;
        match (write.purpose, reply) {
            (Purpose::Start, Reply::Done) if target.kind == OwnerKind::Pod.api() => {
                self.metrics.count_ungating(&self.cache, &target.key);
            }
            (_, Reply::Gone) => self.cache.record_gone(&write),
            (Purpose::Read, Reply::Read(body)) => self.cache.record_read(&write, body),
            _ => {}
        }
    }

    fn publish_namespaces(&mut self) {
        let published = self.channels.webhook_namespaces.borrow();
        let wanted = self.cache.wanted_namespaces(self.has_published.then_some(&*published));
        drop(published);
        if let Some(wanted) = wanted {
            self.has_published = true;
            self.channels.webhook_namespaces.send_replace(wanted);
        }
        if self.channels.registered.borrow().is_some() {
            self.set_ready("everything is listed and the webhooks are registered");
        }
    }

    fn deadline(&mut self) -> Instant {
        let now = Instant::now();
        if self.has_many_to_charge() {
            return now;
        }
        let engine = self.cache.deadline().map(instant_of);
        let debounce = self.cache.work_queue().poll_deadline(now.into_std()).map(Instant::from_std);
        let has_more = !self.unplanned.is_empty()
            || self.cache.engine().stats().is_unfinished
            || self.cache.has_tasks();
        let all = [
            has_more.then_some(now),
            engine,
            debounce,
            self.writer.deadline(now),
            self.write_failures.deadline(),
        ];
        let deadlines = all.into_iter().flatten();
        deadlines.filter(|_| self.role == Role::Leader).fold(now + MAX_SLEEP, Instant::min)
    }
}
