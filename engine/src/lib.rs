//! Sluice's admission decisions, with no I/O and no clock.
//!
//! Each folder imports only those before it:
//!
//! ```text
//! model < catalog, accounting < capacity < placement < queueing < schedule, status < estimate < explain < engine
//! ```
//!
//! [`Engine`] states the order of calls. This crate is internal to Sluice, and is not published.

mod accounting;
mod capacity;
mod catalog;
mod engine;
mod estimate;
mod explain;
mod model;
mod placement;
mod queueing;
mod schedule;
mod status;

pub use accounting::{Counting, UnrecordedUsage};
pub use capacity::{IfTooLarge, PodSetQuota, RealPodSet, RealPods};
pub use engine::Engine;
pub use estimate::{Certainty, ExpectedStart};
pub use explain::{
    BudgetView, DomainView, Explanation, Namer, NewWork, QueuePosition, QuotaNodeView, QuotaRow,
    State, TopologyView,
};
pub use model::{
    AddedRequests, ClaimCharge, ClaimProblem, ConditionSetter, ExtendedResources, Member, Name,
    NodePod, ObjectKey, PodSetShape, PodShape, PodStage, Pool, Requests, SLICE_REPLACED,
    WorkloadRecord, after, format_duration, shortened,
};
pub use queueing::{Leftover, Place, Places, Subject};
pub use schedule::ScheduleStats;
pub use status::{
    Event, Outcome, OwnerReport, UNCOUNTED_RETRY, UnreadyPods, Urgency, WorkloadChange,
    WorkloadUpdate,
};

#[cfg(test)]
mod tests;
