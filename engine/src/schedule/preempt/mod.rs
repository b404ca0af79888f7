//! Choosing whom to evict, so that a waiting Workload fits.

mod candidates;
mod classic;
mod fair;
mod rivals;
mod victims;

use jiff::Timestamp;
use sluice_crds::{BorrowWithinCohortPolicy, PreemptionPolicy};

pub(super) use self::candidates::may_yield;
pub(super) use self::rivals::Rivals;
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
    /// Set while the heads of a cycle are judged.
    pub(super) rivals: Option<&'a Rivals>,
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
        let settings = &self.view.catalog.settings;
        let is_entitled = settings.features.reclaims_whatever_the_shares
            && contested.iter().all(|&it| request.get(it) <= trial.headroom(self.node, it));
        if let Some(rivals) =
            self.rivals.filter(|_| settings.fair_sharing.is_some() && !is_entitled)
            && placer.is_none()
            && self.own_pool(trial, contested, None).is_none()
            && (self.config.spec.preemption.reclaim_within_cohort == PreemptionPolicy::Never
                || !rivals.may_yield_to(self, trial, request))
        {
            return None;
        }
        let pools = self.pools(trial, contested, placer.as_deref());
        if pools.is_empty() {
            return None;
        }
        let mut victims =
            Victims { trial: trial.nested(), node: self.node, request, contested, placer };
        let succeeded = match &settings.fair_sharing {
            Some(policy) => {
                fair::search(&mut victims, pools, &policy.preemption_strategies, is_entitled)
            }
            None => classic::search(&mut victims, pools, self),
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
