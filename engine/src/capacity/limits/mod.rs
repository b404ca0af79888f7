//! What each user and group may hold in a ClusterQueue.
//!
//! Usage is charged to its submitter whether or not there is a policy. A class whose request would
//! exceed a limit is parked in its pending queue, so it is never judged: it can neither preempt nor
//! block another Workload. A class is checked against its limits when it is new, and whenever the usage
//! of one of its accounts has changed.

mod allowance;
#[path = "../../queueing/limit_checks.rs"]
mod limit_checks;
#[path = "../../catalog/policy.rs"]
mod policy;
#[path = "../../status/policy.rs"]
mod status;
mod usage_by_submitter;

pub(crate) use self::allowance::{Cap, ExceededLimit};
pub(crate) use self::limit_checks::LimitChecks;
pub(crate) use self::policy::{AppliedLimits, Policy};
pub(crate) use self::usage_by_submitter::{Account, Charge, Identity, UsageBySubmitter};
use crate::Engine;
use crate::capacity::quota::Usage;
use crate::capacity::reservation::Reservation;
use crate::model::ids::QueueId;
use crate::model::wait::Wait;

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
    pub(crate) fn charge_submitter(
        &mut self,
        id: QueueId,
        who: &Identity,
        charge: Charge<'_>,
        sign: i32,
    ) {
        self.charge_accounts(id, who.accounts.iter(), charge, sign);
    }

    /// Adopted pods count against their new submitter at once, though the queue is charged only once.
    pub(crate) fn charge_adopted(&mut self, held: &Reservation, sign: i32) {
        if let Some((usage, from)) = held.credit.as_deref().zip(held.adopted_from.as_ref()) {
            let further = held.identity.accounts.iter().filter(|it| !from.accounts.contains(it));
            let charge = Charge { usage, is_workload: false, is_held: false };
            self.charge_accounts(held.queue, further, charge, sign);
        }
    }

    fn charge_accounts<'a>(
        &mut self,
        id: QueueId,
        accounts: impl Iterator<Item = &'a Account>,
        charge: Charge<'_>,
        sign: i32,
    ) {
        let queue = &mut self.queues[id];
        let mut concerns_waiters = false;
        for account in accounts {
            queue.usage_by_submitter.apply(account, charge, sign);
            concerns_waiters |= queue.pending_queue.limit_checks.account_moved(account);
        }
        if let Some(tree_position) = queue.tree_position.filter(|_| concerns_waiters) {
            self.trees.notify(tree_position, id);
        }
    }

    /// Parks the classes that have reached a limit, and unparks those that have room again.
    pub(crate) fn check_limits(&mut self, id: QueueId) {
        for class in self.queues[id].pending_queue.limit_checks.take_due() {
            let state = self.queues[id].pending_queue.class(class);
            // A preemptor's own charge is already in its accounts. Its limits are checked each time that it is served.
            let is_preemptor =
                state.key.only_member.is_some_and(|member| self.workloads[member].hold.is_some());
            let demand = state.demand.as_ref().ok().filter(|_| !is_preemptor);
            let breach = demand.and_then(|demand| self.allowance(id, demand).err());
            let pending_queue = &mut self.queues[id].pending_queue;
            match breach {
                Some(breach) => pending_queue.park_at_limit(class, Wait::Limited(breach)),
                None => pending_queue.unpark_at_limit(class),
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
        let applied_limits = queue.applied_limits(&held.identity);
        applied_limits.is_none_or(|it| {
            it.admits_growth(&queue.usage_by_submitter, growth, &Vec::from_iter(discounted))
        })
    }

    /// For a reservation that is not charged to its submitter yet.
    pub(crate) fn is_within_limits(&self, reservation: &Reservation) -> bool {
        let queue = &self.queues[reservation.queue];
        let applied_limits = queue.applied_limits(&reservation.identity);
        applied_limits.is_none_or(|applied_limits| {
            applied_limits.admits(&queue.usage_by_submitter, reservation.charge())
        })
    }
}
