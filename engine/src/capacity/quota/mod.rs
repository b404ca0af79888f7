//! Quota arithmetic over trees of cohorts.

mod capacity;
#[path = "../../catalog/forest.rs"]
mod forest;
#[path = "../ledger.rs"]
mod ledger;
#[path = "../share.rs"]
mod share;
#[path = "../tree.rs"]
mod tree;
#[path = "../../model/usage.rs"]
mod usage;

pub(crate) use self::capacity::{Against, Capacity};
pub(crate) use forest::{CohortConfig, Forest, Layout};
pub(crate) use ledger::Ledger;
pub(crate) use share::Share;
pub(crate) use tree::{Quota, QuotaNode, QuotaTree};
pub(crate) use usage::{Amount, FlavorResource, MAX_AMOUNT, Tally, Usage, stored_amount};
