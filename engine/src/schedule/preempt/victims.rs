//! The victims that a search has chosen so far.

use super::Solution;
use super::candidates::Candidate;
use crate::capacity::{TreeUsage, Trial};
use crate::model::{FlavorResource, QuotaNodeId, Usage};
use crate::queueing::{Reason, Victim};

pub(super) struct Victims<'a> {
    /// The tree without them.
    pub(super) trial: Trial<'a, Victim>,
    /// The preemptor's queue.
    pub(super) node: QuotaNodeId,
    pub(super) request: &'a Usage,
    pub(super) contested: &'a [FlavorResource],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// The queue must end up within its nominal quota.
    Strict,
    Borrowing,
}

impl Fit {
    fn holds(self, ledger: &TreeUsage, node: QuotaNodeId, request: &Usage) -> bool {
        let within_nominal = || request.iter().all(|(pair, it)| it <= ledger.headroom(node, pair));
        ledger.fits(node, request) && (self == Self::Borrowing || within_nominal())
    }
}

impl<'a> Victims<'a> {
    /// Returns whether the request fits now.
    pub(super) fn add(&mut self, candidate: Candidate<'a>, reason: Reason, test: Fit) -> bool {
        let Candidate { workload, node, usage, .. } = candidate;
        self.trial.remove(node, usage, Victim { workload, node, reason });
        test.holds(&self.trial, self.node, self.request)
    }

    /// Spares the victims that are not needed, in reverse order. The last one made the request fit, so it stays.
    pub(super) fn minimise(&mut self, test: Fit) {
        let count = self.trial.removed().len();
        for index in (0..count.saturating_sub(1)).rev() {
            self.trial.restore_if(index, |ledger| test.holds(ledger, self.node, self.request));
        }
    }

    pub(super) fn solution(&self) -> Solution {
        let level = |(pair, amount)| self.trial.borrowing_level(self.node, pair, amount).level;
        let level = self.request.iter().map(level).max().unwrap_or(0);
        Solution { victims: self.trial.removed().copied().collect(), level }
    }
}
