//! What a Workload's status should be, given what is stored, what was decided and what its owner
//! reports. All that is due goes into one write.

mod draft;
mod eviction;
mod reserving;
mod waiting;

use sluice_crds::{ReclaimablePod, WorkloadStatus, keys};

use self::draft::Draft;
use crate::reservation::Standing;
use crate::{Engine, ObjectKey};

/// What the job behind a Workload is doing. A Workload with no known owner reports the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnerReport {
    pub outcome: Option<Outcome>,
    /// It has no pods, and will make none until it is started again.
    pub stopped: bool,
    pub reclaimable: Vec<ReclaimablePod>,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct WorkloadUpdate {
    pub change: WorkloadChange,
    pub urgency: Urgency,
    /// To be published once the change is stored.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug)]
pub enum WorkloadChange {
    /// Replace the status.
    Status(Box<WorkloadStatus>),
}

/// The order in which writes are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Admit, evict, start and stop.
    Urgent,
    /// Create and finish.
    Normal,
    /// Waiting messages and queue status.
    Background,
}

/// The content of a Kubernetes Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Note {
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            is_warning: false,
            reason: reason.into(),
            message: message.into(),
        }
    }

    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }
}

impl Engine {
    /// The write that is due, if any. It must be conditional on the Workload's stored version.
    pub fn workload_update(&self, key: &ObjectKey, owner: &OwnerReport) -> Option<WorkloadUpdate> {
        let entry = self.entry(key)?;
        if entry.record.is_finished() {
            return None;
        }
        let mut draft = Draft::new(self, entry);
        if let Some(outcome) = &owner.outcome {
            draft.set(keys::FINISHED, true, outcome.reason, &outcome.message);
            draft.hasten(Urgency::Normal);
            return draft.finish();
        }
        match entry
            .place
            .reservation()
            .map(|reservation| (reservation.queue, &reservation.standing))
        {
            Some((queue, Standing::Assumed(grant))) => draft.reserve(queue, grant),
            Some((_, Standing::Withdrawn)) => draft.withdraw(),
            _ => {
                draft.evict_if_deactivated();
                draft.release_if_stopped(owner);
                draft.requeue();
                draft.explain_wait();
            }
        }
        draft.finish()
    }
}
