//! Choosing whom to evict, so that a waiting Workload fits.

mod candidates;
mod classic;
mod fair;
mod victims;

use jiff::Timestamp;
use sluice_crds::{BorrowWithinCohortPolicy, PreemptionPolicy};

use self::victims::Victims;
use crate::capacity::Trial;
use crate::catalog::QueueConfig;
use crate::model::{FlavorResource, QuotaNodeId, Usage, WorkloadId};
use crate::placement::Placer;
use crate::queueing::{Rank, Victim, View};

/// A waiting Workload, and every Workload that it might evict.
pub(crate) struct Search<'a> {
    pub(crate) view: View<'a>,
    pub(crate) config: &'a QueueConfig,
    pub(crate) node: QuotaNodeId,
    pub(crate) rank: &'a Rank,
    /// A slice gains nothing by evicting what it builds on.
    pub(crate) predecessor: Option<WorkloadId>,
    /// The time by which a victim must have had its `minRuntime`.
    pub(crate) at: Timestamp,
}

#[derive(Debug)]
pub(crate) struct Solution {
    /// Never empty.
    pub(crate) victims: Vec<Victim>,
    /// The borrowing level of the request once the victims are gone.
    pub(crate) level: u32,
}

impl Search<'_> {
    /// The victims that make room for `request`, of which `contested` does not fit as things are. With a `placer`
    /// they must make room on the nodes too, and are left out of that.
    pub(crate) fn run(
        &self,
        trial: &mut Trial<'_>,
        request: &Usage,
        contested: &[FlavorResource],
        placer: Option<&mut Placer<'_>>,
    ) -> Option<Solution> {
        let candidates = self.candidates(trial, contested, placer.as_deref());
        if candidates.is_empty() {
            return None;
        }
        let mut victims =
            Victims { trial: trial.nested(), node: self.node, request, contested, placer };
        let succeeded = match &self.view.catalog.settings.fair_sharing {
            Some(policy) => fair::search(
                &mut victims,
                &candidates,
                &policy.preemption_strategies,
                self.view.catalog.settings.features.reclaims_whatever_the_shares,
            ),
            None => classic::search(&mut victims, &candidates, self),
        };
        succeeded.then(|| victims.solution())
    }

    /// Whether victims are worth looking for when the request reaches beyond every quota below the root.
    pub(crate) fn may_preempt_to_borrow(&self) -> bool {
        let policy = &self.config.spec.preemption;
        policy.borrow_within_cohort.policy != BorrowWithinCohortPolicy::Never
            || (self.view.catalog.settings.fair_sharing.is_some()
                && policy.reclaim_within_cohort != PreemptionPolicy::Never)
    }
}
