//! Quota that a Workload holds.

use std::sync::Arc;

use jiff::Timestamp;

use super::{AccountUsage, NodeCharge};
use crate::model::{Amount, ExceededLimit, Grant, Identity, QueueId, Usage, WorkloadRecord};

#[derive(Clone, Debug)]
pub(crate) struct Reservation {
    pub(crate) queue: QueueId,
    /// What the Workload is charged.
    pub(crate) usage: Usage,
    /// On a slice, the part of its need that its predecessor is still charged for.
    pub(crate) credit: Option<Box<Usage>>,
    /// Who is charged for the `credit`, if that is for adopted pods.
    pub(crate) adopted_from: Option<Arc<Identity>>,
    /// Set if a pod set has a topology assignment.
    pub(crate) on_nodes: Option<Arc<NodeCharge>>,
    /// The submitter whose accounts are charged.
    pub(crate) identity: Arc<Identity>,
    /// The reservation stands for leftover pods, and is not counted as a Workload.
    pub(crate) is_leftover: bool,
    pub(crate) admitted: bool,
    pub(crate) pods_ready: bool,
    pub(crate) since: Timestamp,
    /// When the Workload's eviction was decided.
    pub(crate) evicted_at: Option<Timestamp>,
    pub(crate) phase: ReservationPhase,
}

#[derive(Clone, Debug)]
pub(crate) enum ReservationPhase {
    /// Decided here, and not yet seen in the API server.
    Assumed(Box<Grant>),
    Confirmed,
    /// Written by somebody else, such as a former leader that was paused.
    Unverified,
    /// Written by somebody else, and beyond the quota or a limit.
    Withdrawn,
}

impl Reservation {
    /// A reservation that is not admitted yet, and is charged nothing.
    pub(crate) fn new(
        queue: QueueId,
        record: &WorkloadRecord,
        since: Timestamp,
        phase: ReservationPhase,
    ) -> Self {
        Self {
            queue,
            usage: Usage::default(),
            credit: None,
            adopted_from: None,
            on_nodes: None,
            identity: record.identity.clone(),
            is_leftover: false,
            admitted: false,
            pods_ready: false,
            since,
            evicted_at: None,
            phase,
        }
    }

    /// Charges the reservation the part of `full` that its predecessor's `base` does not pay.
    pub(crate) fn charged_for(self, full: Usage, base: Option<&Self>) -> Self {
        let Some(base) = base else {
            return Self { usage: full, credit: None, adopted_from: None, ..self };
        };
        let credit: Usage =
            full.iter().map(|(pair, it)| (pair, it.min(base.usage.get(pair)))).collect();
        let usage = full.iter().map(|(pair, it)| (pair, it - credit.get(pair))).collect();
        Self { usage, credit: Some(Box::new(credit)), adopted_from: base.left_by(), ..self }
    }

    /// Whether the reservation is stored and checked, and is not being evicted.
    pub(crate) fn is_sound(&self) -> bool {
        self.evicted_at.is_none() && matches!(self.phase, ReservationPhase::Confirmed)
    }

    /// How much of the limit the reservation takes up.
    pub(crate) fn part_of(&self, limit: &ExceededLimit) -> Amount {
        let total = AccountUsage::of(&self.usage, self.is_workload());
        if self.identity.accounts.contains(&limit.account) { total.get(limit.measure) } else { 0 }
    }

    pub(super) fn is_workload(&self) -> bool {
        let is_slice = self.credit.is_some() && self.adopted_from.is_none();
        !is_slice && !self.is_leftover
    }

    pub(crate) fn left_by(&self) -> Option<Arc<Identity>> {
        self.is_leftover.then(|| self.identity.clone())
    }

    pub(crate) fn full_usage(&self) -> Usage {
        self.usage.iter().chain(self.credit.iter().flat_map(|credit| credit.iter())).collect()
    }
}
