//! What each user and group holds in one ClusterQueue.

use std::collections::{BTreeMap, HashMap};

use super::Capacity;
use crate::model::{Account, Amount, Measure, QueueId, ResourceId, Usage};

#[derive(Clone, Copy, Debug)]
pub(super) struct Charge<'a> {
    pub(super) usage: &'a Usage,
    /// False for leftover pods, and for a slice, which counts as one Workload with its predecessor.
    pub(super) is_workload: bool,
    /// The quota is held for a preemptor, and not reserved yet.
    pub(super) is_held: bool,
}

/// A total over all flavors. It has no entry for an amount of zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AccountUsage {
    pub(crate) workloads: i32,
    pub(crate) resources: BTreeMap<ResourceId, Amount>,
}

/// An account that has nothing has no entry.
#[derive(Debug, Default)]
pub(super) struct UsageBySubmitter {
    reserved: HashMap<Account, AccountUsage>,
    held: HashMap<Account, AccountUsage>,
}

impl Charge<'_> {
    pub(super) fn total(self) -> AccountUsage {
        AccountUsage { workloads: self.is_workload.into(), ..AccountUsage::of(self.usage) }
    }
}

impl AccountUsage {
    pub(super) fn measure(&self, measure: Measure) -> Amount {
        match measure {
            Measure::Workloads => self.workloads.into(),
            Measure::Resource(resource) => self.get(resource),
        }
    }

    pub(super) fn of(usage: &Usage) -> Self {
        let mut total = Self::default();
        usage.iter().for_each(|(pair, amount)| total.add(pair.resource, amount));
        total
    }

    fn get(&self, resource: ResourceId) -> Amount {
        self.resources.get(&resource).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, resource: ResourceId, amount: Amount) {
        match self.get(resource) + amount {
            0 => self.resources.remove(&resource),
            sum => self.resources.insert(resource, sum),
        };
    }
}

impl UsageBySubmitter {
    /// Adds a charge to each of the accounts (`sign` 1), or takes it out (`sign` -1).
    pub(super) fn apply<'a>(
        &mut self,
        accounts: impl IntoIterator<Item = &'a Account>,
        charge: Charge<'_>,
        sign: i32,
    ) {
        let totals = if charge.is_held { &mut self.held } else { &mut self.reserved };
        for account in accounts {
            let total = totals.entry(account.clone()).or_default();
            total.workloads += sign * i32::from(charge.is_workload);
            for (pair, amount) in charge.usage.iter() {
                total.add(pair.resource, amount * Amount::from(sign));
            }
            if *total == AccountUsage::default() {
                totals.remove(account);
            }
        }
    }

    /// What counts against one figure of the account's limit.
    pub(super) fn committed(&self, account: &Account, measure: Measure) -> Amount {
        let totals = [&self.reserved, &self.held].into_iter().filter_map(|it| it.get(account));
        totals.map(|total| total.measure(measure)).sum()
    }
}

impl Capacity {
    /// The first is the user with the largest part of all that is reserved of some resource.
    pub(crate) fn largest_users(&self, queue: QueueId) -> Vec<(&str, &AccountUsage)> {
        let queue = &self.queues[queue];
        let all = AccountUsage::of(&queue.totals.reserved.usage);
        let part = |total: &AccountUsage| {
            let parts = total.resources.iter();
            parts.map(|(&id, &amount)| amount as f64 / all.get(id) as f64).fold(0.0, f64::max)
        };
        let users =
            queue.by_submitter.reserved.iter().filter_map(|(account, total)| match account {
                Account::User(user) => Some((part(total), &**user, total)),
                Account::Group(_) => None,
            });
        let mut users: Vec<_> = users.collect();
        users.sort_unstable_by(|a, b| {
            b.0.total_cmp(&a.0).then(b.2.workloads.cmp(&a.2.workloads)).then(a.1.cmp(b.1))
        });
        users.into_iter().map(|(_, user, total)| (user, total)).collect()
    }
}
