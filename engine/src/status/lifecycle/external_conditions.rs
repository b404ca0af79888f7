//! Conditions that the engine does not decide, and keeps as it finds them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::WorkloadStatus;

use crate::WorkloadRecord;
use crate::model::conditions::{self, ConditionSetter};

impl WorkloadRecord {
    /// The condition of this type, whether or not it holds.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        conditions::find(&self.status.conditions, kind)
    }

    /// The stored status, with one condition set.
    pub fn status_with(
        &self,
        kind: &str,
        holds: bool,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) -> WorkloadStatus {
        let mut status = self.status.clone();
        ConditionSetter { now, generation: self.generation }.set(
            &mut status.conditions,
            kind,
            holds,
            reason,
            message,
        );
        status
    }
}
