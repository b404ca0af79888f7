//! Sluice's admission decisions, with no I/O and no clock.
//!
//! ```text
//! objects ───► catalog ──► capacity ─┐
//!                                    ├─► schedule ─► status ─► wanted state
//! Workloads ─► queueing ─────────────┘
//! ```
//!
//! [`Engine`] states the order of calls. This crate is internal to Sluice, and is not published.

mod capacity;
mod catalog;
mod engine;
mod explain;
mod model;
mod queueing;
mod schedule;
mod status;

pub use capacity::real_pods::{
    AddedRequests, IfTooLarge, Leftover, PodSetQuota, RealPodSet, RealPods, Requests,
};
pub use engine::{Engine, ScheduleStats, Subject};
pub use explain::{
    Explanation, Namer, QueuePosition, QuotaNodeView, QuotaRow, State, format_duration,
};
pub use model::key::{Name, ObjectKey};
pub use model::pool::Pool;
pub use model::workload::{PodSetShape, PodShape, WorkloadRecord};
pub use status::lifecycle::{
    Event, Outcome, OwnerReport, SLICE_REPLACED, UnreadyPods, Urgency, WorkloadChange,
    WorkloadUpdate,
};

#[cfg(test)]
mod tests;
