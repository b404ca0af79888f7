//! The finer reasons that a Workload which is not admitted can be given.

use sluice_crds::{CheckState, StopPolicy, keys};

use super::Draft;
use super::deactivation::DEACTIVATED;
use super::places::AWAITS_PLACES;
use super::reserving::NO_RESERVATION;
use crate::model::{Obstacle, Wait};

const WAITING_FOR_QUOTA: &str = "WaitingForQuota";

impl Draft<'_> {
    /// The reason of `QuotaReserved`.
    pub(super) fn reason_for(&self, wait: &Wait) -> &'static str {
        let queue = self
            .catalog
            .queue_of(self.entry.local_queue)
            .and_then(|it| self.catalog.queues[it].spec());
        match wait {
            _ if !self.catalog.settings.features.has_detailed_reasons => wait.reason(),
            Wait::Gated(_) => wait.reason(),
            Wait::LocalQueueStopped(_) => "Suspended",
            Wait::ClusterQueueInactive { .. }
                if queue.is_some_and(|it| it.stop_policy != StopPolicy::None) =>
            {
                "Suspended"
            }
            Wait::Unassignable(causes) | Wait::ChainCut(causes) => causes
                .iter()
                .map(|it| reason_of(&it.obstacle))
                .min()
                .map_or(WAITING_FOR_QUOTA, |(_, it)| it),
            Wait::Preempting(_) | Wait::VictimsStopping | Wait::NodesClearing => {
                "WaitingForPreemptedWorkloads"
            }
            Wait::PodsNotReady => "WaitingForPodsReady",
            Wait::Behind(_) | Wait::CheckFailed(_) | Wait::Stranded | Wait::Refused(_) => {
                "PendingEvaluation"
            }
            Wait::QuotaClaimed
            | Wait::HeldForPreemptor
            | Wait::Limited(_)
            | Wait::OverBudget(_)
            | Wait::WouldDelay(_)
            | Wait::MinRuntime(_) => WAITING_FOR_QUOTA,
            _ => "Misconfigured",
        }
    }

    /// Has `Admitted` say what is lacking, and a release say what comes next.
    pub(super) fn detail_reasons(&mut self) {
        if !self.catalog.settings.features.has_detailed_reasons || self.is_true(keys::ADMITTED) {
            return;
        }
        if let Some(unreserved) = self.false_condition(keys::QUOTA_RESERVED).cloned() {
            match &*unreserved.reason {
                _ if !self.record.active => {
                    self.set(keys::QUOTA_RESERVED, false, DEACTIVATED, &unreserved.message)
                }
                "Pending" => {
                    self.set(keys::QUOTA_RESERVED, false, "PendingEvaluation", &unreserved.message)
                }
                _ => {}
            }
            self.set(keys::ADMITTED, false, "NoReservation", NO_RESERVATION);
        } else if self.is_true(keys::QUOTA_RESERVED)
            && self.status.admission_checks.iter().any(|it| it.state != CheckState::Ready)
        {
            self.set(
                keys::ADMITTED,
                false,
                "UnsatisfiedAdmissionChecks",
                "Not every admission check is Ready",
            );
        } else if self.is_true(keys::QUOTA_RESERVED)
            && self.false_condition(keys::ADMITTED).is_none_or(|it| it.reason != AWAITS_PLACES)
        {
            self.set(keys::ADMITTED, false, AWAITS_PLACES, "Its pods have yet to be placed");
        }
    }
}

/// With its rank: the flavor that comes closest gives the reason.
fn reason_of(obstacle: &Obstacle) -> (u8, &'static str) {
    match obstacle {
        Obstacle::Nodes(..) => (0, "TopologyPlacementFailed"),
        Obstacle::Short { .. } => (1, WAITING_FOR_QUOTA),
        Obstacle::AboveCapacity { .. } => (2, "ExceedsMaxQuota"),
        Obstacle::NotCovered(_)
        | Obstacle::FlavorWithdrawn(_)
        | Obstacle::Mismatch(..)
        | Obstacle::TopologyFlavors(_) => (3, "NoMatchingFlavor"),
    }
}
