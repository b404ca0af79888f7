//! The victims that a search has chosen so far.

use super::Solution;
use super::candidates::Candidate;
use crate::capacity::{TreeUsage, Trial};
use crate::model::{FlavorResource, NodeUsage, QuotaNodeId, Usage};
use crate::placement::Placer;
use crate::queueing::{Reason, Victim};

pub(super) struct Victims<'a, 'p> {
    /// The tree without them.
    pub(super) trial: Trial<'a, (Victim, &'a NodeUsage)>,
    /// The preemptor's queue.
    pub(super) node: QuotaNodeId,
    pub(super) request: &'a Usage,
    pub(super) contested: &'a [FlavorResource],
    /// The nodes without them, if the preemptor must be placed.
    pub(super) placer: Option<&'a mut Placer<'p>>,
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

impl<'a> Victims<'a, '_> {
    /// Returns whether the request fits now.
    pub(super) fn add(&mut self, candidate: Candidate<'a>, reason: Reason, test: Fit) -> bool {
        let Candidate { seniority, node, usage, on_nodes, .. } = candidate;
        self.trial.remove(
            node,
            usage,
            (Victim { workload: seniority.workload, node, reason }, on_nodes),
        );
        self.placer.iter_mut().for_each(|placer| placer.charge(on_nodes, -1));
        test.holds(&self.trial, self.node, self.request)
            && self.placer.iter_mut().all(|placer| placer.fits())
    }

    /// Spares the victims that are not needed, in reverse order. The last one made the request fit, so it stays.
    pub(super) fn minimise(&mut self, test: Fit) {
        let Self { trial, node, request, placer, .. } = self;
        let count = trial.removed().len();
        for index in (0..count.saturating_sub(1)).rev() {
            trial.restore_if(index, |ledger, (_, on_nodes)| {
                test.holds(ledger, *node, request)
                    && placer.iter_mut().all(|placer| placer.charge_if_it_fits(on_nodes))
            });
        }
    }

    pub(super) fn restore_all(&mut self) {
        if let Some(placer) = &mut self.placer {
            self.trial.removed().for_each(|(_, on_nodes)| placer.charge(on_nodes, 1));
        }
        self.trial.restore_all();
    }

    pub(super) fn solution(&self) -> Solution {
        let level = |(pair, amount)| self.trial.borrowing_level(self.node, pair, amount).level;
        let level = self.request.iter().map(level).max().unwrap_or(0);
        Solution { victims: self.trial.removed().map(|(victim, _)| *victim).collect(), level }
    }
}
