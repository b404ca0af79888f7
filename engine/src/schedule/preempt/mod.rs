//! Choosing whom to evict, so that a waiting Workload fits.

mod candidates;
#[path = "../../queueing/chain.rs"]
mod chain;
mod classic;
mod fair;
mod protection;
#[path = "victims.rs"]
mod trial;

use std::collections::HashMap;

use jiff::Timestamp;
use sluice_crds::{BorrowWithinCohortPolicy, PreemptionPolicy};

pub(crate) use self::chain::Chain;
pub(crate) use self::protection::HeldQuota;
use self::trial::Trial;
use crate::ObjectKey;
use crate::capacity::quota::{FlavorResource, Ledger, Usage};
use crate::catalog::queue::{Queue, QueueConfig};
use crate::model::ids::{QueueId, QuotaNodeId, Table, WorkloadId};
use crate::model::settings::Settings;
use crate::queueing::entry::Entry;

/// A waiting Workload, and every Workload that it might evict.
pub(crate) struct Search<'a> {
    pub(crate) config: &'a QueueConfig,
    pub(crate) node: QuotaNodeId,
    pub(crate) priority: i32,
    pub(crate) queued_since: Timestamp,
    pub(crate) chain: Chain,
    pub(crate) now: Timestamp,
    /// A slice gains nothing by evicting what it builds on.
    pub(crate) predecessor: Option<WorkloadId>,
    pub(crate) settings: &'a Settings,
    pub(crate) queues: &'a Table<QueueId, Queue>,
    pub(crate) workloads: &'a Table<WorkloadId, Entry>,
    pub(crate) slices: &'a HashMap<ObjectKey, Vec<WorkloadId>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Victim {
    pub(crate) workload: WorkloadId,
    pub(crate) node: QuotaNodeId,
    pub(crate) reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Prioritization,
    Reclamation,
    FairSharing,
    ReclaimWhileBorrowing,
}

#[derive(Debug)]
pub(crate) struct Solution {
    /// Never empty.
    pub(crate) victims: Vec<Victim>,
    /// The borrowing level of the request once the victims are gone.
    pub(crate) level: u32,
}

impl Search<'_> {
    /// The victims that make room for `request`, of which `contested` does not fit as things are.
    /// The ledger is left as it was found.
    pub(crate) fn run(
        &self,
        ledger: &mut Ledger,
        request: &Usage,
        contested: &[FlavorResource],
    ) -> Option<Solution> {
        let candidates = self.candidates(ledger, contested);
        if candidates.is_empty() {
            return None;
        }
        let mut trial = Trial::new(ledger, self.node, request, contested);
        let succeeded = match &self.settings.fair_sharing {
            Some(policy) => fair::search(&mut trial, &candidates, &policy.preemption_strategies),
            None => classic::search(&mut trial, &candidates, self),
        };
        succeeded.then(|| trial.solution())
    }

    /// Whether victims are worth looking for when the request reaches beyond every quota below the root.
    pub(crate) fn may_preempt_to_borrow(&self) -> bool {
        let policy = &self.config.spec.preemption;
        policy.borrow_within_cohort.policy != BorrowWithinCohortPolicy::Never
            || (self.settings.fair_sharing.is_some()
                && policy.reclaim_within_cohort != PreemptionPolicy::Never)
    }
}

impl Reason {
    /// As in the `Preempted` condition.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Prioritization => "InClusterQueue",
            Self::Reclamation => "InCohortReclamation",
            Self::FairSharing => "InCohortFairSharing",
            Self::ReclaimWhileBorrowing => "InCohortReclaimWhileBorrowing",
        }
    }

    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::Prioritization => "prioritization in the ClusterQueue",
            Self::Reclamation => "reclamation within the cohort",
            Self::FairSharing => "Fair Sharing within the cohort",
            Self::ReclaimWhileBorrowing => "reclamation within the cohort while borrowing",
        }
    }
}
