//! All that the engine holds about one Workload.

use jiff::Timestamp;

use crate::capacity::hold::{Hold, Preemption};
use crate::capacity::real_pods::RealPodsState;
use crate::capacity::reservation::{Grant, Reservation, ReservationPhase};
use crate::model::ids::{ClassId, LocalQueueId, QueueId, WorkloadId};
use crate::queueing::pending_queue::Rank;
use crate::queueing::refusal::Refusal;
use crate::schedule::preempt::Chain;
use crate::{ObjectKey, WorkloadRecord};

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) record: WorkloadRecord,
    pub(crate) local_queue: LocalQueueId,
    pub(crate) queue_state: QueueState,
    pub(crate) refusal: Option<Box<Refusal>>,
    /// Set while the Workload waits for its victims.
    pub(crate) hold: Option<Box<Hold>>,
    /// Set on a victim until its eviction is stored.
    pub(crate) preemption: Option<Box<Preemption>>,
    /// The preemptor that gets this reservation's quota.
    pub(crate) promised_to: Option<WorkloadId>,
    pub(crate) chain: Chain,
    pub(crate) real: Option<Box<RealPodsState>>,
    /// The stand-in for pods that the Workload's owner has adopted, and that the Workload is to take over.
    pub(crate) adopted: Option<Box<ObjectKey>>,
    /// The Workload's entry in the engine's timers.
    pub(crate) deadline: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub(crate) enum QueueState {
    /// Asks for nothing, or has no queue to ask.
    #[default]
    Idle,
    /// Counts as pending, but may not be tried yet.
    Deferred(QueueId),
    Waiting {
        queue: QueueId,
        class: ClassId,
        rank: Rank,
    },
    Reserved(Reservation),
}

impl Entry {
    pub(crate) fn new(record: WorkloadRecord, local_queue: LocalQueueId) -> Self {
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
            adopted: None,
            deadline: None,
        }
    }

    /// The Workload or stand-in whose quota this Workload takes over once it is admitted.
    pub(crate) fn builds_on(&self) -> Option<&ObjectKey> {
        self.record.replaces.as_ref().or(self.adopted.as_deref())
    }
}

impl QueueState {
    pub(crate) fn reservation(&self) -> Option<&Reservation> {
        match self {
            Self::Reserved(reservation) => Some(reservation),
            _ => None,
        }
    }

    pub(crate) fn grant(&self) -> Option<&Grant> {
        match &self.reservation()?.phase {
            ReservationPhase::Assumed(grant) => Some(grant),
            _ => None,
        }
    }
}
