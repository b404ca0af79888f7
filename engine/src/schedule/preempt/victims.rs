//! Victims removed from a ledger tentatively. The list of them is the undo log.

use super::candidates::Candidate;
use super::{Reason, Solution, Victim};
use crate::capacity::quota::{FlavorResource, Ledger, Usage};
use crate::model::ids::QuotaNodeId;

pub(super) struct Trial<'a> {
    pub(super) ledger: &'a mut Ledger,
    /// The preemptor's queue.
    pub(super) node: QuotaNodeId,
    pub(super) request: &'a Usage,
    pub(super) contested: &'a [FlavorResource],
    removed: Vec<(Candidate<'a>, Reason)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// The queue must end up within its nominal quota.
    Strict,
    Borrowing,
}

impl<'a> Trial<'a> {
    pub(super) fn new(
        ledger: &'a mut Ledger,
        node: QuotaNodeId,
        request: &'a Usage,
        contested: &'a [FlavorResource],
    ) -> Self {
        Self { ledger, node, request, contested, removed: Vec::new() }
    }

    pub(super) fn remove(&mut self, candidate: Candidate<'a>, reason: Reason) {
        self.ledger.remove(candidate.node, candidate.usage);
        self.removed.push((candidate, reason));
    }

    pub(super) fn fits(&self, test: Fit) -> bool {
        let within_nominal = || {
            self.request
                .iter()
                .all(|(pair, amount)| amount <= self.ledger.headroom(self.node, pair))
        };
        self.ledger.fits(self.node, self.request) && (test == Fit::Borrowing || within_nominal())
    }

    /// Spares the victims that are not needed, in reverse order. The last one made the request fit, so it stays.
    pub(super) fn minimise(&mut self, test: Fit) {
        for index in (0..self.removed.len().saturating_sub(1)).rev() {
            let (candidate, _) = self.removed[index];
            self.ledger.add(candidate.node, candidate.usage);
            if self.fits(test) {
                self.removed.remove(index);
            } else {
                self.ledger.remove(candidate.node, candidate.usage);
            }
        }
    }

    pub(super) fn undo(&mut self) {
        for (candidate, _) in self.removed.drain(..) {
            self.ledger.add(candidate.node, candidate.usage);
        }
    }

    pub(super) fn solution(&self) -> Solution {
        let victim = |&(Candidate { workload, node, .. }, reason): &(Candidate<'_>, Reason)| {
            Victim { workload, node, reason }
        };
        let levels = self
            .request
            .iter()
            .map(|(pair, amount)| self.ledger.borrowing_level(self.node, pair, amount).level);
        Solution {
            victims: self.removed.iter().map(victim).collect(),
            level: levels.max().unwrap_or(0),
        }
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        self.undo();
    }
}
