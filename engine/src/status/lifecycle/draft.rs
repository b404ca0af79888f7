//! A Workload's next status, while the rules are being applied to it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::WorkloadStatus;

use super::{Event, Urgency, WorkloadChange, WorkloadUpdate};
use crate::model::conditions::{self, ConditionSetter};
use crate::queueing::entry::Entry;
use crate::{Engine, ObjectKey, WorkloadRecord};

pub(super) struct Draft<'a> {
    pub(super) engine: &'a Engine,
    pub(super) entry: &'a Entry,
    /// The Workload as it is stored.
    pub(super) record: &'a WorkloadRecord,
    pub(super) status: WorkloadStatus,
    pub(super) events: Vec<Event>,
    pub(super) preemptor_event: Option<(ObjectKey, Event)>,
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
            events: Vec::new(),
            preemptor_event: None,
            urgency: Urgency::Background,
        }
    }

    pub(super) fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let stamp = ConditionSetter { now: self.engine.now, generation: self.record.generation };
        stamp.set(&mut self.status.conditions, kind, holds, reason, message);
    }

    pub(super) fn true_condition(&self, kind: &str) -> Option<&Condition> {
        conditions::true_condition(&self.status.conditions, kind)
    }

    pub(super) fn false_condition(&self, kind: &str) -> Option<&Condition> {
        conditions::false_condition(&self.status.conditions, kind)
    }

    pub(super) fn seconds_since(&self, time: jiff::Timestamp) -> i64 {
        (self.engine.now.as_second() - time.as_second()).max(0)
    }

    pub(super) fn raise_urgency(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.min(urgency);
    }

    pub(super) fn finish(self) -> Option<WorkloadUpdate> {
        (self.status != self.record.status).then(|| WorkloadUpdate {
            change: WorkloadChange::Status(Box::new(self.status)),
            urgency: self.urgency,
            events: self.events,
            preemptor_event: self.preemptor_event,
        })
    }
}
