//! The order of queued writes: each urgency apart, each flow in turn, and a flow's own by age.

use std::collections::BTreeMap;
use std::iter::successors;

use sluice_controllers::model::Flow;
use sluice_engine::Urgency;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub(super) urgency: Urgency,
    pub(super) flow: Flow,
    number: u64,
}

#[derive(Debug)]
pub(super) struct FairQueue<T> {
    waiting: BTreeMap<Ticket, T>,
    cursors: BTreeMap<Urgency, Cursor>,
    issued: u64,
}

/// The default flow has every second turn, so that neither it nor the LocalQueues' flows can starve the other.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    last_work: Flow,
    work_is_next: bool,
}

impl<T> FairQueue<T> {
    pub(super) fn push(&mut self, urgency: Urgency, flow: Flow, item: T) -> Ticket {
        self.issued += 1;
        let ticket = Ticket { urgency, flow, number: self.issued };
        self.waiting.insert(ticket, item);
        ticket
    }

    pub(super) fn remove(&mut self, ticket: Ticket) {
        self.waiting.remove(&ticket);
    }

    /// The ticket of the next item, among the items that `may_go`.
    pub(super) fn peek(&self, urgency: Urgency, may_go: &dyn Fn(&T) -> bool) -> Option<Ticket> {
        let cursor = self.cursors.get(&urgency).copied().unwrap_or_default();
        let may_go = |ticket: &Ticket| self.waiting.get(ticket).is_some_and(may_go);
        // A LocalQueue's flow is of one namespace, so `may_go` for its first item holds for all its items.
        let first_after = |flow| self.from(Ticket { urgency, flow, number: u64::MAX }).next();
        let flows_after = |flow| successors(first_after(flow), |last| first_after(last.flow));
        let earlier = flows_after(Flow::default()).take_while(|it| it.flow <= cursor.last_work);
        let work = flows_after(cursor.last_work).chain(earlier).find(may_go);
        let other = self.tickets(urgency).take_while(|it| it.flow == Flow::default()).find(may_go);
        if cursor.work_is_next { work.or(other) } else { other.or(work) }
    }

    pub(super) fn pop(&mut self, urgency: Urgency, may_go: &dyn Fn(&T) -> bool) -> Option<T> {
        let ticket = self.peek(urgency, may_go)?;
        let cursor = self.cursors.entry(urgency).or_default();
        cursor.work_is_next = ticket.flow == Flow::default();
        if !cursor.work_is_next {
            cursor.last_work = ticket.flow;
        }
        self.waiting.remove(&ticket)
    }

    pub(super) fn tickets(&self, urgency: Urgency) -> impl Iterator<Item = Ticket> {
        self.from(Ticket { urgency, flow: Flow::default(), number: 0 })
    }

    fn from(&self, start: Ticket) -> impl Iterator<Item = Ticket> {
        let tickets = self.waiting.range(start..).map(|(ticket, _)| *ticket);
        tickets.take_while(move |ticket| ticket.urgency == start.urgency)
    }
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), cursors: BTreeMap::new(), issued: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(urgency: Urgency, items: &[(u64, &'static str)]) -> FairQueue<&'static str> {
        let mut fair_queue = FairQueue::default();
        for &(flow, name) in items {
            fair_queue.push(urgency, Flow(flow), name);
        }
        fair_queue
    }

    #[test]
    fn flows_take_turns_and_each_keeps_its_order() {
        let items = [(1, "a1"), (1, "a2"), (1, "a3"), (1, "a4"), (2, "b1"), (2, "b2"), (3, "c1")];
        let mut fair_queue = queue_of(Urgency::Normal, &items);
        fair_queue.push(Urgency::Urgent, Flow(9), "sooner");
        fair_queue.push(Urgency::Background, Flow(0), "later");
        let order: Vec<_> =
            std::iter::from_fn(|| fair_queue.pop(Urgency::Normal, &|_| true)).collect();
        assert_eq!(order, ["a1", "b1", "c1", "a2", "b2", "a3", "a4"]);
    }

    #[test]
    fn those_that_may_not_go_are_passed_over_and_keep_their_places() {
        let items = [(1, "a1"), (1, "a2"), (2, "b1"), (2, "b2"), (0, "ax"), (0, "bx")];
        let mut fair_queue = queue_of(Urgency::Normal, &items);
        let mut drain = |may_go: &dyn Fn(&&str) -> bool| {
            std::iter::from_fn(|| fair_queue.pop(Urgency::Normal, may_go)).collect::<Vec<_>>()
        };
        assert_eq!(drain(&|name| name.starts_with('b')), ["bx", "b1", "b2"]);
        assert_eq!(drain(&|_| true), ["ax", "a1", "a2"]);
    }

    #[test]
    fn the_default_flow_has_every_second_turn() {
        let items = [(1, "a1"), (1, "a2"), (2, "b1"), (3, "c1"), (0, "x"), (0, "y"), (0, "z")];
        let mut fair_queue = queue_of(Urgency::Background, &items);
        let order: Vec<_> =
            std::iter::from_fn(|| fair_queue.pop(Urgency::Background, &|_| true)).collect();
        assert_eq!(order, ["x", "a1", "y", "b1", "z", "c1", "a2"]);
    }
}
