//! What each user and group may hold in a ClusterQueue.
//!
//! Usage is charged to its submitter whether or not there is a policy. A class whose request would
//! exceed a limit is parked in its pending queue, so it is never judged: it can neither preempt nor
//! block another Workload. A class is checked against its limits when it is new, and whenever the usage
//! of one of its accounts has changed.

mod allowance;
mod books;
mod policy;
mod screening;
mod status;

pub(crate) use self::allowance::{Breach, Cap};
pub(crate) use self::books::{Account, Books, Charge, Identity};
pub(crate) use self::policy::{Binding, Policy};
pub(crate) use self::screening::Screening;
use crate::Engine;
use crate::ids::QueueId;
use crate::quota::Usage;
use crate::reservation::Reservation;
use crate::wait::Wait;

impl Engine {
    /// Changes of the policy's status are reported as those of the ClusterQueue of the same name.
    pub fn set_queue_policy(&mut self, name: &str, policy: Option<&sluice_crds::QueuePolicy>) {
        let id = self.queue_id(name);
        self.touched.queues.insert(id);
        let policy = policy.map(|policy| Policy::new(policy, &mut self.names.resources));
        if self.queues[id].policy != policy {
            self.queues[id].policy = policy;
            self.review_queue(id);
            self.wake(id);
        }
    }

    /// Adds a charge to each of the submitter's accounts (`sign` 1), or takes it out (`sign` -1).
    pub(crate) fn book_use(&mut self, id: QueueId, who: &Identity, charge: Charge<'_>, sign: i32) {
        self.book_to(id, who.accounts.iter(), charge, sign);
    }

    /// Adopted pods count against their new submitter at once, though the queue is charged only once.
    pub(crate) fn book_adopted(&mut self, held: &Reservation, sign: i32) {
        if let Some((usage, from)) = held.credit.as_deref().zip(held.adopted_from.as_ref()) {
            let further = held.identity.accounts.iter().filter(|it| !from.accounts.contains(it));
            let charge = Charge { usage, is_workload: false, is_held: false };
            self.book_to(held.queue, further, charge, sign);
        }
    }

    fn book_to<'a>(
        &mut self,
        id: QueueId,
        accounts: impl Iterator<Item = &'a Account>,
        charge: Charge<'_>,
        sign: i32,
    ) {
        let queue = &mut self.queues[id];
        let mut concerns_waiters = false;
        for account in accounts {
            queue.books.apply(account, charge, sign);
            concerns_waiters |= queue.line.screening.account_moved(account);
        }
        if let Some(seat) = queue.seat.filter(|_| concerns_waiters) {
            self.trees.notify(seat, id);
        }
    }

    /// Parks the classes that have reached a limit, and unparks those that have room again.
    pub(crate) fn screen(&mut self, id: QueueId) {
        for class in self.queues[id].line.screening.take_due() {
            let state = self.queues[id].line.class(class);
            // A preemptor's own charge is already in its accounts. Its limits are checked each time that it is served.
            let is_preemptor =
                state.key.only_member.is_some_and(|member| self.workloads[member].hold.is_some());
            let demand = state.demand.as_ref().ok().filter(|_| !is_preemptor);
            let breach = demand.and_then(|demand| self.allowance(id, demand).err());
            let line = &mut self.queues[id].line;
            match breach {
                Some(breach) => line.bar(class, Wait::Limited(breach)),
                None => line.unbar(class),
            }
        }
    }

    pub(crate) fn limits_allow_growth<'a>(
        &self,
        held: &Reservation,
        growth: &Usage,
        discounted: impl Iterator<Item = (&'a Identity, &'a Usage)>,
    ) -> bool {
        let queue = &self.queues[held.queue];
        let binding = queue.binding(&held.identity);
        binding.is_none_or(|it| it.admits_growth(&queue.books, growth, &Vec::from_iter(discounted)))
    }

    /// For a reservation that is not charged to its submitter yet.
    pub(crate) fn is_within_limits(&self, reservation: &Reservation) -> bool {
        let queue = &self.queues[reservation.queue];
        let binding = queue.binding(&reservation.identity);
        binding.is_none_or(|binding| binding.admits(&queue.books, reservation.charge()))
    }
}
