//! A Workload's next status, while the rules are being applied to it.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::WorkloadStatus;

use super::{Event, Urgency, WorkloadChange, WorkloadUpdate};
use crate::catalog::Catalog;
use crate::model::{ConditionSetter, ObjectKey, WorkloadRecord, false_condition, true_condition};
use crate::queueing::{Entry, View};

pub(super) struct Draft<'a> {
    pub(super) view: View<'a>,
    pub(super) catalog: &'a Catalog,
    pub(super) entry: &'a Entry,
    /// The Workload as it is stored.
    pub(super) record: &'a WorkloadRecord,
    pub(super) status: WorkloadStatus,
    pub(super) events: Vec<Event>,
    pub(super) preemptor_event: Option<(ObjectKey, Event)>,
    urgency: Urgency,
}

impl<'a> Draft<'a> {
    pub(super) fn new(view: View<'a>, entry: &'a Entry) -> Self {
        let record = &entry.record;
        Self {
            view,
            catalog: view.catalog,
            entry,
            record,
            status: WorkloadStatus::clone(&record.status),
            events: Vec::new(),
            preemptor_event: None,
            urgency: Urgency::Background,
        }
    }

    pub(super) fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let stamp = ConditionSetter { now: self.view.now, generation: self.record.generation };
        stamp.set(&mut self.status.conditions, kind, holds, reason, message);
    }

    pub(super) fn true_condition(&self, kind: &str) -> Option<&Condition> {
        true_condition(&self.status.conditions, kind)
    }

    pub(super) fn is_true(&self, kind: &str) -> bool {
        self.true_condition(kind).is_some()
    }

    pub(super) fn false_condition(&self, kind: &str) -> Option<&Condition> {
        false_condition(&self.status.conditions, kind)
    }

    pub(super) fn seconds_since(&self, time: Timestamp) -> i64 {
        (self.view.now.as_second() - time.as_second()).max(0)
    }

    /// `past` seconds of execution, and those since the admission at `admitted`.
    pub(super) fn execution_time(&self, past: Option<i32>, admitted: Option<Timestamp>) -> i32 {
        let ran = admitted.map_or(0, |admitted| self.seconds_since(admitted));
        past.unwrap_or(0).saturating_add(ran.try_into().unwrap_or(i32::MAX))
    }

    pub(super) fn raise_urgency(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.min(urgency);
    }

    pub(super) fn finish(self) -> Option<WorkloadUpdate> {
        (self.status != *self.record.status).then(|| WorkloadUpdate {
            change: WorkloadChange::Status(Box::new(self.status)),
            urgency: self.urgency,
            events: self.events,
            preemptor_event: self.preemptor_event,
        })
    }
}
