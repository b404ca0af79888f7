//! What each user and group holds in one ClusterQueue.

use std::collections::{BTreeMap, HashMap};

use sluice_crds::Submitter;

use crate::Name;
use crate::capacity::quota::{Amount, Usage};
use crate::model::ids::ResourceId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Account {
    User(Name),
    Group(Name),
}

/// A submitter. Equal ones share one allocation.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) submitter: Submitter,
    /// False where the namespace stands in for a submitter that is not known.
    pub(crate) is_stamped: bool,
    /// The user's account, then each group's once, by name.
    pub(super) accounts: Vec<Account>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge<'a> {
    pub(crate) usage: &'a Usage,
    /// False for leftover pods, and for a slice, which counts as one Workload with its predecessor.
    pub(crate) is_workload: bool,
    /// The quota is held for a preemptor, and not reserved yet.
    pub(crate) is_held: bool,
}

/// A total over all flavors. It has no entry for an amount of zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct AccountUsage {
    pub(super) workloads: i32,
    pub(super) resources: BTreeMap<ResourceId, Amount>,
}

/// An account that has nothing has no entry.
#[derive(Debug, Default)]
pub(crate) struct UsageBySubmitter {
    pub(super) reserved: HashMap<Account, AccountUsage>,
    held: HashMap<Account, AccountUsage>,
}

impl Identity {
    pub(crate) fn of(submitter: Option<Submitter>, namespace: &str) -> Self {
        let is_stamped = submitter.is_some();
        let submitter = submitter.unwrap_or_else(|| Submitter {
            user: format!("namespace:{namespace}"),
            groups: Vec::new(),
        });
        let groups = submitter.groups.iter().map(|group| Account::Group(group.as_str().into()));
        let mut accounts: Vec<_> =
            groups.chain([Account::User(submitter.user.as_str().into())]).collect();
        accounts.sort_unstable();
        accounts.dedup();
        Self { submitter, is_stamped, accounts }
    }
}

impl AccountUsage {
    pub(super) fn of(usage: &Usage) -> Self {
        let mut total = Self::default();
        usage.iter().for_each(|(pair, amount)| total.add(pair.resource, amount));
        total
    }

    pub(super) fn get(&self, resource: ResourceId) -> Amount {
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
    /// Applies the charge to each of the submitter's accounts.
    pub(crate) fn enter(&mut self, who: &Identity, charge: Charge<'_>, sign: i32) {
        who.accounts.iter().for_each(|account| self.apply(account, charge, sign));
    }

    pub(super) fn apply(&mut self, account: &Account, charge: Charge<'_>, sign: i32) {
        let totals = if charge.is_held { &mut self.held } else { &mut self.reserved };
        let total = totals.entry(account.clone()).or_default();
        total.workloads += sign * i32::from(charge.is_workload);
        for (pair, amount) in charge.usage.iter() {
            total.add(pair.resource, amount * Amount::from(sign));
        }
        if *total == AccountUsage::default() {
            totals.remove(account);
        }
    }

    /// One figure of what counts against the account's limit.
    pub(super) fn committed(
        &self,
        account: &Account,
        figure: impl Fn(&AccountUsage) -> Amount,
    ) -> Amount {
        [&self.reserved, &self.held]
            .iter()
            .filter_map(|totals| totals.get(account))
            .map(figure)
            .sum()
    }
}
