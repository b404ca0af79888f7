//! What each user and group holds in one ClusterQueue.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::Capacity;
use crate::model::{Account, Amount, Measure, QueueId, ResourceId, Usage};

/// A total over all flavors. It has no entry for an amount of zero.
#[derive(Clone, Debug, Default)]
pub(crate) struct AccountUsage(BTreeMap<Measure, Amount>);

/// An account that has nothing has no entry.
#[derive(Clone, Debug, Default)]
pub(super) struct UsageBySubmitter {
    reserved: HashMap<Account, AccountUsage>,
    /// What is held for preemptors, and not reserved yet.
    held: HashMap<Account, AccountUsage>,
}

#[derive(Clone, Copy)]
pub(super) struct Charge<'a> {
    pub(super) usage: &'a Usage,
    /// False for leftover pods, and for a slice, which counts as one Workload with its predecessor.
    pub(super) is_workload: bool,
    pub(super) is_held: bool,
}

impl AccountUsage {
    pub(crate) fn of(usage: &Usage, is_workload: bool) -> Self {
        let mut total = Self::default();
        total.apply(usage, is_workload, 1);
        total
    }

    pub(crate) fn get(&self, measure: Measure) -> Amount {
        self.0.get(&measure).copied().unwrap_or(0)
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = (ResourceId, Amount)> {
        self.0.iter().filter_map(|(measure, amount)| Some((measure.resource()?, *amount)))
    }

    pub(super) fn add(&mut self, measure: Measure, amount: Amount) {
        match self.get(measure) + amount {
            0 => self.0.remove(&measure),
            sum => self.0.insert(measure, sum),
        };
    }

    fn apply(&mut self, usage: &Usage, is_workload: bool, sign: Amount) {
        self.add(Measure::Workloads, sign * Amount::from(is_workload));
        usage.iter().for_each(|(pair, it)| self.add(Measure::Resource(pair.resource), sign * it));
    }
}

impl UsageBySubmitter {
    /// Adds a charge to the account (`sign` 1), or takes it out (`sign` -1).
    pub(super) fn apply(&mut self, account: &Account, charge: Charge<'_>, sign: i32) {
        let totals = if charge.is_held { &mut self.held } else { &mut self.reserved };
        let total = totals.entry(account.clone()).or_default();
        total.apply(charge.usage, charge.is_workload, sign.into());
        if total.0.is_empty() {
            totals.remove(account);
        }
    }

    /// What counts against one figure of the account's limit.
    pub(super) fn committed(&self, account: &Account, measure: Measure) -> Amount {
        let totals = [&self.reserved, &self.held].into_iter().filter_map(|it| it.get(account));
        totals.map(|total| total.get(measure)).sum()
    }
}

impl Capacity {
    /// The first is the user with the largest part of all that is reserved of some resource.
    pub(crate) fn largest_users(&self, queue: QueueId) -> Vec<(&str, &AccountUsage)> {
        let queue = &self.queues[queue];
        let all = AccountUsage::of(&queue.totals.reserved.usage, false);
        let part = |(id, amount)| amount as f64 / all.get(Measure::Resource(id)) as f64;
        let accounts = queue.by_submitter.reserved.iter();
        let users = accounts.filter_map(|(account, total)| match account {
            Account::User(user) => Some((&**user, total)),
            Account::Group(_) => None,
        });
        let mut users = Vec::from_iter(users);
        users.sort_by_cached_key(|&(user, total)| {
            // A part is never negative, so its bits are in its order.
            let largest = total.resources().map(part).fold(0.0, f64::max).to_bits();
            (Reverse((largest, total.get(Measure::Workloads))), user)
        });
        users
    }
}
