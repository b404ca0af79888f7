//! Which classes of a pending queue are due to be checked against their limits.
//!
//! A class whose request would exceed a limit is parked in its pending queue, so it is never judged: it
//! can neither preempt nor block another Workload. A class is checked against its limits when it is new,
//! and whenever the usage of one of its accounts has changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;

use super::Queueing;
use super::pending_queue::Class;
use crate::model::{Account, AppliedLimits, ClassId, Identity, QueueId, Wait};

#[derive(Clone, Debug, Default)]
pub(super) struct LimitChecks {
    /// The classes that each account's limit applies to. No set is empty.
    bound: HashMap<Account, BTreeSet<ClassId>>,
    moved: HashSet<Account>,
    new: BTreeSet<ClassId>,
}

impl LimitChecks {
    pub(super) fn add(&mut self, class: ClassId, limits: &AppliedLimits) {
        for (account, _) in &limits.limits {
            self.bound.entry(account.clone()).or_default().insert(class);
        }
        self.new.insert(class);
    }

    pub(super) fn remove(&mut self, class: ClassId, limits: &AppliedLimits) {
        for (account, _) in &limits.limits {
            if self.bound.get_mut(account).is_some_and(|all| all.remove(&class) && all.is_empty()) {
                self.bound.remove(account);
                self.moved.remove(account);
            }
        }
        self.new.remove(&class);
    }

    pub(super) fn make_all_due(&mut self) {
        self.moved.extend(self.bound.keys().cloned());
    }
}

impl Queueing {
    /// Call when what the submitter is charged in the queue has changed.
    pub(super) fn accounts_moved(&mut self, queue: QueueId, who: &Identity) {
        let LimitChecks { bound, moved, .. } = &mut self.queues[queue].pending_queue.limit_checks;
        let mut concerned = who.accounts.iter().filter(|it| bound.contains_key(it)).peekable();
        if concerned.peek().is_some() {
            moved.extend(concerned.cloned());
            self.notify(queue);
        }
    }

    /// Parks the classes that have reached a limit, and unparks those that have room again.
    pub(crate) fn check_limits(&mut self, id: QueueId) {
        let pending_queue = &mut self.queues[id].pending_queue;
        let LimitChecks { bound, moved, new } = &mut pending_queue.limit_checks;
        let mut due = mem::take(new);
        due.extend(moved.drain().filter_map(|account| bound.get(&account)).flatten());
        for class in due {
            let Class { key, demand, .. } = pending_queue.class(class);
            // A preemptor's own charge is already in its accounts. Its limits are checked each time that it is served.
            let is_preemptor = key.only_member.is_some_and(|it| self.workloads[it].hold.is_some());
            let demand = demand.as_ref().ok().filter(|_| !is_preemptor);
            match demand.and_then(|it| self.capacity.allowance(&self.catalog, id, it).err()) {
                Some(breach) => pending_queue.park_at_limit(class, Wait::Limited(breach)),
                None => pending_queue.unpark_at_limit(class),
            }
        }
    }
}
