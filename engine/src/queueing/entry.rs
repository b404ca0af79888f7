//! All that the engine holds about one Workload, and about the Workloads of one queue.

use std::sync::OnceLock;

use indexmap::IndexSet;
use jiff::Timestamp;
use sluice_crds::Admission;

use super::chain::Chain;
use super::consumption::Consumption;
use super::eviction_order::EvictionOrder;
use super::hold::Hold;
use super::preemption::Preemption;
use super::refusal::Refusal;
use super::timers::Timer;
use super::{Front, PendingQueue, Rank, Revision};
use crate::capacity::{RealPodsState, Reservation, ReservationPhase};
use crate::model::{
    ClassId, Grant, LocalQueueId, NodeUsage, ObjectKey, QueueId, Usage, WorkloadId, WorkloadRecord,
};

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) record: WorkloadRecord,
    pub(crate) local_queue: LocalQueueId,
    pub(crate) queue_state: QueueState,
    pub(super) refusal: Option<Box<Refusal>>,
    /// Set while the Workload waits for its victims.
    pub(crate) hold: Option<Box<Hold>>,
    /// Set on a victim until its eviction is stored.
    pub(crate) preemption: Option<Box<Preemption>>,
    /// The preemptor that gets this reservation's quota.
    pub(crate) promised_to: Option<WorkloadId>,
    pub(crate) chain: Chain,
    pub(crate) real: Option<Box<RealPodsState>>,
    pub(crate) revision: Option<Box<Revision>>,
    /// The stand-in for pods that the Workload's owner has adopted, and that the Workload is to take over.
    pub(crate) adopted: Option<Box<ObjectKey>>,
    /// The earliest of the Workload's timers. The next is set when this one has run.
    pub(super) timer: Option<Timer>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum QueueState {
    /// Asks for nothing, or has no queue to ask.
    #[default]
    Idle,
    /// Counts as pending, but may not be tried yet.
    Deferred(QueueId),
    /// In the ClusterQueue's pending queue.
    Waiting { queue: QueueId, class: ClassId, rank: Rank },
    /// Charged for quota, whether or not that is stored yet.
    Reserved(Reservation),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct QueueEntry {
    /// The number of Workloads that wait or are deferred.
    pub(crate) pending: i32,
    pub(crate) pending_queue: PendingQueue,
    /// The Workloads that hold quota here.
    pub(crate) holders: IndexSet<WorkloadId>,
    pub(super) eviction_order: OnceLock<Box<EvictionOrder>>,
    /// The waiting Workloads for which quota is held.
    pub(crate) preemptors: IndexSet<WorkloadId>,
    pub(super) sticky: Option<WorkloadId>,
    pub(crate) front: Front,
    /// The queue's entry in `Queueing::retries`.
    pub(super) retry: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LocalQueueEntry {
    pub(crate) pending: i32,
    /// Every Workload that names this queue, in whatever state.
    pub(super) members: IndexSet<WorkloadId>,
    pub(crate) consumption: Consumption,
}

impl Entry {
    pub(super) fn new(record: WorkloadRecord, local_queue: LocalQueueId) -> Self {
        Self {
            record,
            local_queue,
            queue_state: QueueState::Idle,
            refusal: None,
            hold: None,
            preemption: None,
            promised_to: None,
            chain: Chain::default(),
            real: None,
            revision: None,
            adopted: None,
            timer: None,
        }
    }

    /// The Workload or stand-in whose quota this Workload takes over once it is admitted.
    pub(super) fn builds_on(&self) -> Option<&ObjectKey> {
        self.record.replaces.as_ref().or(self.adopted.as_deref())
    }

    pub(crate) fn reservation(&self) -> Option<&Reservation> {
        match &self.queue_state {
            QueueState::Reserved(reservation) => Some(reservation),
            _ => None,
        }
    }

    /// The quota and the places that the planned ledgers have for the Workload, as a holder or as a preemptor.
    pub(crate) fn planned(&self) -> Option<(&Usage, &NodeUsage)> {
        if let Some(held) = self.reservation() {
            let places = held.on_nodes.as_ref().map_or(NodeUsage::none(), |it| &it.usage);
            return self.promised_to.is_none().then_some((&held.usage, places));
        }
        let assignment = &self.hold.as_ref()?.grant.as_ref()?.assignment;
        Some((&assignment.usage, assignment.node_usage().unwrap_or(NodeUsage::none())))
    }

    pub(crate) fn grant(&self) -> Option<&Grant> {
        match &self.reservation()?.phase {
            ReservationPhase::Assumed(grant) => Some(grant),
            _ => None,
        }
    }

    /// The reservation under which the Workload's owner may run now.
    pub(crate) fn admission(&self) -> Option<&Admission> {
        self.reservation().filter(|held| held.admitted && held.is_sound())?;
        self.record.reservation()
    }

    /// When the eviction from its reservation was decided.
    pub(crate) fn evicted_at(&self) -> Option<Timestamp> {
        self.reservation()?.evicted_at
    }

    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.queue_state, QueueState::Waiting { .. })
    }
}
