//! Failures that outlive the pod.
//!
//! Each version of a pod that the watch delivers is read for a [`Symptom`], and what is new goes
//! into its owner's [`FailureHistory`]. [`failing_condition`] turns that history into the Workload's
//! `PodsFailing`. A pod that was never created has a [`Refusal`] instead.

mod excerpt;
mod failing_condition;
mod history;
mod refusal;
mod symptom;
#[cfg(test)]
mod tests;

pub use self::excerpt::{log_lines, pods_with_log_lines};
pub(crate) use self::failing_condition::{
    FailingCondition, FailureFacts, failing_condition, stored_count,
};
pub(crate) use self::history::{FailureHistory, PodHealth};
pub(crate) use self::refusal::Refusal;
pub(crate) use self::symptom::PodStatus;
