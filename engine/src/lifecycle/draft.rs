//! A Workload's next status, while the rules are being applied to it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::WorkloadStatus;

use super::{Note, Urgency, WorkloadChange, WorkloadUpdate};
use crate::conditions::{self, Stamp};
use crate::entry::Entry;
use crate::{Engine, ObjectKey, WorkloadRecord};

pub(super) struct Draft<'a> {
    pub(super) engine: &'a Engine,
    pub(super) entry: &'a Entry,
    /// The Workload as it is stored.
    pub(super) record: &'a WorkloadRecord,
    pub(super) status: WorkloadStatus,
    pub(super) notes: Vec<Note>,
    pub(super) preemptor_note: Option<(ObjectKey, Note)>,
    urgency: Urgency,
}

impl<'a> Draft<'a> {
    pub(super) fn new(engine: &'a Engine, entry: &'a Entry) -> Self {
        let record = &entry.record;
        Self {
            engine,
            entry,
            record,
            status: record.status.clone(),
            notes: Vec::new(),
            preemptor_note: None,
            urgency: Urgency::Background,
        }
    }

    pub(super) fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let stamp = Stamp { now: self.engine.now, generation: self.record.generation };
        stamp.set(&mut self.status.conditions, kind, holds, reason, message);
    }

    pub(super) fn holding(&self, kind: &str) -> Option<&Condition> {
        conditions::holding(&self.status.conditions, kind)
    }

    pub(super) fn denied(&self, kind: &str) -> Option<&Condition> {
        conditions::denied(&self.status.conditions, kind)
    }

    pub(super) fn seconds_since(&self, time: jiff::Timestamp) -> i64 {
        (self.engine.now.as_second() - time.as_second()).max(0)
    }

    pub(super) fn hasten(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.min(urgency);
    }

    pub(super) fn finish(self) -> Option<WorkloadUpdate> {
        (self.status != self.record.status).then(|| WorkloadUpdate {
            change: WorkloadChange::Status(Box::new(self.status)),
            urgency: self.urgency,
            notes: self.notes,
            preemptor_note: self.preemptor_note,
        })
    }
}
