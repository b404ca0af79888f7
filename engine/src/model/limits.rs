//! Submitters, the limits that apply to them, and the limit that keeps one waiting.

use std::sync::Arc;

use sluice_crds::Submitter;

use super::{Amount, Name, Names, ResourceId};

const MAX_NAME_BYTES: usize = 320;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Account {
    User(Name),
    Group(Name),
}

/// A submitter. Equal ones share one allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) submitter: Submitter,
    /// False where the namespace stands in for a submitter that is not known.
    pub(super) is_stamped: bool,
    /// The user's account, then each group's once, by name.
    pub(crate) accounts: Vec<Account>,
}

/// What a limit is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Measure {
    Workloads,
    Resource(ResourceId),
}

/// The most of each measure.
pub(crate) type Limit = [(Measure, Amount)];

/// The limits that apply to one submitter, their own first. There is at least one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct AppliedLimits {
    pub(crate) user: Name,
    pub(crate) limits: Vec<(Account, Arc<Limit>)>,
}

/// The limit that a Workload would exceed. It says nothing of current use, which changes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ExceededLimit {
    pub(crate) queue: Name,
    pub(crate) user: Name,
    pub(crate) account: Account,
    pub(crate) measure: Measure,
    pub(crate) most: Amount,
    /// What the Workload needs at the least, if that alone is above the limit.
    pub(crate) excess: Option<Amount>,
}

impl Identity {
    pub(crate) fn of(submitter: Option<Submitter>, namespace: &str) -> Self {
        let is_stamped = submitter.is_some();
        let unknown = || Submitter { user: format!("namespace:{namespace}"), groups: Vec::new() };
        let submitter = submitter.unwrap_or_else(unknown);
        let mut accounts = vec![Account::User(submitter.user.as_str().into())];
        accounts.extend(submitter.groups.iter().map(|group| Account::Group(group.as_str().into())));
        accounts.sort_unstable();
        accounts.dedup();
        Self { submitter, is_stamped, accounts }
    }
}

impl Measure {
    pub(crate) fn resource(self) -> Option<ResourceId> {
        match self {
            Self::Workloads => None,
            Self::Resource(resource) => Some(resource),
        }
    }
}

impl ExceededLimit {
    pub(crate) fn can_never_fit(&self) -> bool {
        self.excess.is_some()
    }

    pub(crate) fn message(&self, names: &Names) -> String {
        let amount = |amount: Amount| match self.measure {
            Measure::Workloads => format!("{amount} Workload(s)"),
            Measure::Resource(id) => {
                format!("{} {}", names.quantity(id, amount), names.resources.name(id))
            }
        };
        let user = format!("user {:?}", bounded(&self.user));
        let whose = match &self.account {
            Account::User(_) => user,
            Account::Group(group) => format!("group {:?} of {user}", bounded(group)),
        };
        let limit = format!("QueuePolicy {} limits {whose} to {}", self.queue, amount(self.most));
        match self.excess {
            Some(need) => format!("{limit}, so a request for {} can never fit", amount(need)),
            None => format!("{limit}, and too little of that is left"),
        }
    }
}

/// The name of a user or group, which may be of any length, cut short.
pub(crate) fn bounded(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}
