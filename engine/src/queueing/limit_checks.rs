//! Which classes of a pending queue are due to be checked against their limits.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem;

use super::{Account, AppliedLimits};
use crate::model::ids::ClassId;

#[derive(Debug, Default)]
pub(crate) struct LimitChecks {
    /// The classes that each account's limit applies to. No set is empty.
    bound: HashMap<Account, BTreeSet<ClassId>>,
    moved: HashSet<Account>,
    new: BTreeSet<ClassId>,
}

impl LimitChecks {
    pub(crate) fn add(&mut self, class: ClassId, applied_limits: &AppliedLimits) {
        for account in applied_limits.accounts() {
            self.bound.entry(account.clone()).or_default().insert(class);
        }
        self.new.insert(class);
    }

    pub(crate) fn remove(&mut self, class: ClassId, applied_limits: &AppliedLimits) {
        for account in applied_limits.accounts() {
            if self.bound.get_mut(account).is_some_and(|all| all.remove(&class) && all.is_empty()) {
                self.bound.remove(account);
                self.moved.remove(account);
            }
        }
        self.new.remove(&class);
    }

    pub(crate) fn make_all_due(&mut self) {
        self.moved.extend(self.bound.keys().cloned());
    }

    /// Returns whether the change of the account's usage concerns any class.
    pub(super) fn account_moved(&mut self, account: &Account) -> bool {
        let is_bound = self.bound.contains_key(account);
        if is_bound {
            self.moved.insert(account.clone());
        }
        is_bound
    }

    pub(super) fn take_due(&mut self) -> BTreeSet<ClassId> {
        let mut due = mem::take(&mut self.new);
        due.extend(self.moved.drain().filter_map(|account| self.bound.get(&account)).flatten());
        due
    }
}
