//! Quota arithmetic over trees of cohorts.

mod capacity;
mod forest;
mod ledger;
mod share;
mod tree;
mod usage;

pub(crate) use self::capacity::{Against, Capacity};
pub(crate) use forest::{CohortConfig, Forest, Layout};
pub(crate) use ledger::Ledger;
pub(crate) use share::Share;
pub(crate) use tree::{Quota, QuotaNode, QuotaTree};
pub(crate) use usage::{Amount, FlavorResource, MAX_AMOUNT, Tally, Usage, stored_amount};
