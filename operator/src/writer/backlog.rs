//! The latest wanted write for each object, and the order in which they go out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use sluice_controllers::model::object::{Kind, ObjectRef};
use sluice_controllers::model::{Flow, Task, Write};
use sluice_engine::{Event, Name, ObjectKey, Urgency};
use tokio::time::Instant;

use super::Reply;
use super::failing::Failing;
use super::fair_queue::{FairQueue, Ticket};
use super::reply::Outcome;

/// How long the watch gets to show the result of a write before the same version is written again.
const WATCH_GRACE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);
/// What undoes a write is a policy, which seldom changes.
const MAX_RETRY_DELAY_IF_UNDONE: Duration = Duration::from_mins(2);

/// It is shared, since a slot is found by it in up to three places.
pub(crate) type SlotKey = Arc<(Task, Option<(&'static Kind, ObjectKey)>)>;

/// What the backlog asks about a task when one of its writes is next.
pub(crate) struct Planner<'a> {
    /// Whether the task waits to be planned. Nothing is sent for it then: its write may start what has since lost
    /// its quota, or be one that the plan will hold back.
    pub(crate) is_due: &'a dyn Fn(&Task) -> bool,
    pub(crate) writes: &'a dyn Fn(&Task) -> Vec<Write>,
}

#[derive(Debug, Default)]
pub(crate) struct Backlog {
    slots: BTreeMap<SlotKey, Slot>,
    queue: FairQueue<SlotKey>,
    backoffs: BTreeSet<(Instant, SlotKey)>,
}

#[derive(Debug, Default)]
struct Slot {
    wanted: Option<PendingWrite>,
    state: State,
    history: History,
    failing: Option<Box<Failing>>,
}

#[derive(Debug)]
struct PendingWrite {
    urgency: Urgency,
    flow: Flow,
    version: Name,
    /// Absent for a Workload's own task, which is planned again when it is dequeued. Those writes come
    /// by the thousand, and are cheaper to plan than to keep.
    write: Option<Box<Write>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    Queued(Ticket),
    InFlight,
    /// Sent, and not to be sent over the same version again before this time.
    Backoff(Instant),
}

/// What has been tried over one version of the target.
#[derive(Debug, Default)]
struct History {
    version: Name,
    attempts: u32,
    /// Some attempt may have been applied.
    in_doubt: bool,
}

impl PendingWrite {
    fn belongs_at(&self, ticket: Ticket) -> bool {
        (self.urgency, self.flow) == (ticket.urgency, ticket.flow)
    }
}

impl Backlog {
    /// Replaces all that `task` wanted before.
    pub(crate) fn submit(&mut self, task: &Task, flow: Flow, writes: Vec<Write>) {
        let mut unwanted: BTreeSet<SlotKey> =
            self.slots_of(task).map(|(key, _)| key.clone()).collect();
        for write in writes {
            let key = slot_key(task, &write);
            let key = unwanted.take(&key).unwrap_or(key);
            let flow = if write.only_admits() { flow.for_admissions() } else { flow };
            let (urgency, version) = (write.urgency, write.target.version.clone());
            let write = (!matches!(task, Task::Workload(_))).then(|| Box::new(write));
            self.slots.entry(key.clone()).or_default().wanted =
                Some(PendingWrite { urgency, flow, version, write });
            self.advance(key);
        }
        for key in unwanted {
            self.slots.entry(key.clone()).or_default().wanted = None;
            self.advance(key);
        }
    }

    /// Whether a write of the task is queued, or waits to be tried again.
    pub(crate) fn is_pending(&self, task: &Task) -> bool {
        let is_pending = |it: &Slot| matches!(it.state, State::Queued(_)) || it.failing.is_some();
        self.slots_of(task).any(|(_, slot)| is_pending(slot))
    }

    /// The version over which a write of the task may have been stored, or may still be. It is known only for as long as
    /// the task goes on submitting a write to that object.
    pub(crate) fn version_in_doubt(&self, task: &Task) -> Option<&Name> {
        let mut slots = self.slots_of(task).map(|(_, slot)| slot);
        let slot = slots.find(|it| it.state == State::InFlight || it.history.in_doubt)?;
        Some(&slot.history.version)
    }

    pub(super) fn failing(&self, key: &SlotKey) -> Option<&Failing> {
        self.slots.get(key)?.failing.as_deref()
    }

    /// The warnings about the task's writes that keep failing.
    pub(crate) fn warnings(&self, task: &Task) -> impl Iterator<Item = &(ObjectRef, Event)> {
        self.slots_of(task).filter_map(|(_, slot)| slot.failing.as_ref()?.warning.as_ref())
    }

    pub(super) fn queued(&self, urgency: Urgency) -> usize {
        self.queue.tickets(urgency).count()
    }

    /// Whether a write is queued for a namespace that `is_open`.
    pub(super) fn has(&self, urgency: Urgency, is_open: &dyn Fn(&str) -> bool) -> bool {
        self.queue.peek(urgency, &|key| is_open(namespace_of(key))).is_some()
    }

    /// `None` also if the next write is dropped. Its task is then due for a retry.
    pub(crate) fn pop(
        &mut self,
        urgency: Urgency,
        is_open: &dyn Fn(&str) -> bool,
        now: Instant,
        planner: &Planner<'_>,
    ) -> Option<(SlotKey, Write)> {
        let key = self.queue.pop(urgency, &|key| is_open(namespace_of(key)))?;
        let (slot, task) = (self.slots.get_mut(&key)?, &key.0);
        let write = match slot.wanted.as_ref()?.write.as_deref() {
            _ if (planner.is_due)(task) => None,
            Some(kept) => Some(kept.clone()),
            None => (planner.writes)(task).into_iter().find(|write| slot_key(task, write) == key),
        };
        let Some(write) = write else {
            slot.state = State::Backoff(now);
            self.backoffs.insert((now, key));
            return None;
        };
        if slot.history.version != write.target.version {
            slot.history = History { version: write.target.version.clone(), ..History::default() };
        }
        slot.history.attempts += 1;
        slot.state = State::InFlight;
        Some((key, write))
    }

    /// Records a reply. Returns whether any attempt over this version may have been applied.
    pub(crate) fn complete(
        &mut self,
        key: SlotKey,
        write: &Write,
        Outcome { reply, retry_after, should_give_up }: &Outcome,
        sent: Instant,
        now: Instant,
    ) -> bool {
        let Some(slot) = self.slots.get_mut(&key) else { return true };
        let factor = 2_u32.pow(slot.history.attempts.saturating_sub(1).min(16));
        let backoff = MAX_RETRY_DELAY.min(FIRST_RETRY * factor).max(*retry_after);
        let pause = match reply {
            Reply::Done | Reply::Gone | Reply::Stale => WATCH_GRACE.max(backoff),
            Reply::Undone => MAX_RETRY_DELAY_IF_UNDONE.min(WATCH_GRACE * factor),
            _ => backoff,
        };
        slot.history.in_doubt =
            !should_give_up && (slot.history.in_doubt || reply.may_have_been_stored());
        let before = slot.failing.take();
        slot.failing = match reply.failure() {
            Some(_) => Some(Failing::after(before.map(|it| *it), write, reply, sent, now).into()),
            None => before.filter(|_| *reply == Reply::Stale),
        };
        slot.state = State::Backoff(now + pause);
        let in_doubt = slot.history.in_doubt;
        self.backoffs.insert((now + pause, key.clone()));
        self.advance(key);
        in_doubt
    }

    pub(super) fn next_retry(&self) -> Option<Instant> {
        self.backoffs.first().map(|(due, _)| *due)
    }

    /// A task whose write is due again. It must be planned afresh and submitted.
    pub(crate) fn pop_retry(&mut self, now: Instant) -> Option<Task> {
        self.next_retry().filter(|due| *due <= now)?;
        let (_, key) = self.backoffs.pop_first()?;
        self.slots.get_mut(&key)?.state = State::Idle;
        Some(key.0.clone())
    }

    /// Brings the slot's state up to date with its pending write.
    fn advance(&mut self, key: SlotKey) {
        let Some(slot) = self.slots.get_mut(&key) else { return };
        match (slot.state, &slot.wanted) {
            (State::InFlight, _) => return,
            (State::Queued(ticket), Some(pending)) if pending.belongs_at(ticket) => return,
            (State::Backoff(_), Some(pending)) if pending.version == slot.history.version => return,
            (State::Queued(ticket), _) => self.queue.remove(ticket),
            (State::Backoff(due), _) => drop(self.backoffs.remove(&(due, key.clone()))),
            (State::Idle, _) => {}
        }
        let Some(pending) = &slot.wanted else {
            self.slots.remove(&key);
            return;
        };
        slot.state = State::Queued(self.queue.push(pending.urgency, pending.flow, key));
    }

    fn slots_of(&self, task: &Task) -> impl Iterator<Item = (&SlotKey, &Slot)> {
        let first = (task.clone(), None);
        self.slots.range::<(Task, _), _>(first..).take_while(move |(key, _)| key.0 == *task)
    }
}

fn namespace_of(key: &SlotKey) -> &str {
    key.1.as_ref().map_or("", |(_, key)| &key.namespace)
}

fn slot_key(task: &Task, write: &Write) -> SlotKey {
    Arc::new((task.clone(), Some((write.target.kind, write.target.key.clone()))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use sluice_crds::Workload;

    use super::*;
    use sluice_controllers::model::Purpose;

    fn patch(name: &str, version: &str, urgency: Urgency) -> Write {
        let unseen = ObjectRef::by_name(Kind::of::<Workload>(), ObjectKey::new("team", name));
        Write::patch(ObjectRef { version: version.into(), ..unseen }, json!({}), urgency)
    }

    fn submit(backlog: &mut Backlog, name: &str, version: &str, urgency: Urgency) {
        let writes = vec![patch(name, version, urgency)];
        backlog.submit(&Task::ClusterQueue(name.into()), Flow::default(), writes);
    }

    const IDLE: Planner<'_> = Planner { is_due: &|_| false, writes: &|_| Vec::new() };

    fn pop(backlog: &mut Backlog, urgency: Urgency) -> Option<(SlotKey, Write)> {
        backlog.pop(urgency, &|_| true, Instant::now(), &IDLE)
    }

    fn complete(
        backlog: &mut Backlog,
        sent: (SlotKey, Write),
        reply: Reply,
        should_give_up: bool,
    ) -> bool {
        let outcome = Outcome { reply, retry_after: Duration::ZERO, should_give_up };
        backlog.complete(sent.0, &sent.1, &outcome, Instant::now(), Instant::now())
    }

    fn drain(backlog: &mut Backlog, urgency: Urgency) -> Vec<String> {
        let sent = std::iter::from_fn(|| pop(backlog, urgency));
        sent.map(|(_, write)| format!("{}@{}", write.target.key.name, write.target.version))
            .collect()
    }

    #[test]
    fn only_the_latest_write_is_sent_and_it_keeps_its_place() {
        let mut backlog = Backlog::default();
        for (name, version) in [("a", "1"), ("b", "1"), ("c", "1"), ("a", "2")] {
            submit(&mut backlog, name, version, Urgency::Normal);
        }
        backlog.submit(&Task::ClusterQueue("b".into()), Flow::default(), Vec::new());
        assert_eq!(drain(&mut backlog, Urgency::Normal), ["a@2", "c@1"]);
    }

    #[test]
    fn a_workloads_write_is_planned_at_its_turn_and_a_vanished_one_is_retried() {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        let task = |name| Task::Workload(ObjectKey::new("team", name));
        for name in ["a", "b"] {
            backlog.submit(&task(name), Flow::default(), vec![patch(name, "1", Urgency::Urgent)]);
        }
        let plan = &Planner { writes: &|_| vec![patch("a", "2", Urgency::Urgent)], ..IDLE };
        assert_eq!(
            &*backlog.pop(Urgency::Urgent, &|_| true, now, plan).unwrap().1.target.version,
            "2"
        );
        assert!(backlog.pop(Urgency::Urgent, &|_| true, now, plan).is_none());
        assert_eq!(backlog.pop_retry(now), Some(task("b")));
    }

    #[test]
    fn nothing_is_sent_for_a_task_that_waits_to_be_planned() {
        let write = || vec![patch("a", "1", Urgency::Urgent)];
        let planner = Planner { is_due: &|_| true, writes: &|_| write() };
        for task in [Task::ClusterQueue("a".into()), Task::Workload(ObjectKey::new("team", "a"))] {
            let (mut backlog, now) = (Backlog::default(), Instant::now());
            backlog.submit(&task, Flow::default(), write());
            assert!(backlog.pop(Urgency::Urgent, &|_| true, now, &planner).is_none());
            assert_eq!(backlog.version_in_doubt(&task), None);
            assert_eq!(backlog.pop_retry(now), Some(task));
        }
    }

    #[test]
    fn a_victims_eviction_does_not_wait_behind_the_admissions_of_its_queue() {
        let mut backlog = Backlog::default();
        let mut reserve = |name: &str, conditions: serde_json::Value| {
            let wanted = serde_json::from_value(json!({"conditions": conditions})).unwrap();
            let target = patch(name, "1", Urgency::Urgent).target;
            let write =
                Write::workload_status(target, &Default::default(), wanted, Urgency::Urgent);
            let writes = vec![write.for_purpose(Purpose::Reserve)];
            backlog.submit(&Task::ClusterQueue(name.into()), Flow::of("team", "q"), writes);
        };
        ["a", "b", "c", "victim"].into_iter().for_each(|name| reserve(name, json!([])));
        reserve(
            "victim",
            json!([{
                "type": "Evicted", "status": "True", "reason": "Preempted", "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            }]),
        );
        assert_eq!(drain(&mut backlog, Urgency::Urgent)[2..], ["b@1", "c@1"]);
    }

    #[test]
    fn a_write_that_becomes_urgent_changes_queue() {
        let mut backlog = Backlog::default();
        submit(&mut backlog, "a", "1", Urgency::Background);
        submit(&mut backlog, "a", "1", Urgency::Urgent);
        assert!(!backlog.has(Urgency::Background, &|_| true));
        assert_eq!(drain(&mut backlog, Urgency::Urgent), ["a@1"]);
    }

    #[test]
    fn a_stale_cache_does_not_repeat_a_write_but_a_newer_version_goes_at_once() {
        let mut backlog = Backlog::default();
        submit(&mut backlog, "a", "1", Urgency::Urgent);
        let sent = pop(&mut backlog, Urgency::Urgent).unwrap();
        submit(&mut backlog, "a", "1", Urgency::Urgent);
        complete(&mut backlog, sent, Reply::Done, false);
        assert!(!backlog.has(Urgency::Urgent, &|_| true));
        submit(&mut backlog, "a", "2", Urgency::Urgent);
        assert_eq!(drain(&mut backlog, Urgency::Urgent), ["a@2"]);
    }

    #[test]
    fn a_refusal_is_definite_only_if_no_earlier_attempt_may_have_landed() {
        let mut backlog = Backlog::default();
        let mut attempt = |version: &str, reply: Reply, should_give_up| {
            backlog.pop_retry(Instant::now() + 2 * MAX_RETRY_DELAY);
            submit(&mut backlog, "a", version, Urgency::Urgent);
            let sent = pop(&mut backlog, Urgency::Urgent).unwrap();
            complete(&mut backlog, sent, reply, should_give_up)
        };
        let (refused, lost) = (|| Reply::Refused("no".into()), || Reply::Unknown("lost".into()));
        assert!(!attempt("1", refused(), false));
        assert!(attempt("1", lost(), false));
        assert!(attempt("1", refused(), false));
        assert!(!attempt("2", refused(), false));
        assert!(attempt("2", lost(), false));
        assert!(!attempt("2", lost(), true));
    }
}
