//! Sluice's admission decisions, with no I/O and no clock.
//!
//! ```text
//! objects ───► catalog ─────► trees (quota) ──┐
//!                                             ├─► schedule ─► lifecycle, status ─► wanted state
//! Workloads ─► transitions ─► pending queues ─┘
//! ```
//!
//! [`Engine`] states the order of calls. This crate is internal to Sluice, and is not published.

mod catalog;
mod conditions;
mod consumption;
mod eligibility;
mod engine;
mod entry;
mod explain;
mod flavor;
mod hold;
mod ids;
mod key;
mod lifecycle;
mod limits;
mod pending_queue;
mod pool;
mod preempt;
mod queue;
mod quota;
mod readiness;
mod real_pods;
mod refusal;
mod reservation;
mod schedule;
mod settings;
mod slice;
mod status;
mod transitions;
mod trees;
mod wait;
mod workload;

pub use engine::{Engine, ScheduleStats, Subject};
pub use explain::{
    Explanation, Namer, QueuePosition, QuotaNodeView, QuotaRow, State, format_duration,
};
pub use key::{Name, ObjectKey};
pub use lifecycle::{
    Event, Outcome, OwnerReport, SLICE_REPLACED, UnreadyPods, Urgency, WorkloadChange,
    WorkloadUpdate,
};
pub use pool::Pool;
pub use real_pods::{
    AddedRequests, IfTooLarge, Leftover, PodSetQuota, RealPodSet, RealPods, Requests,
};
pub use workload::{PodSetShape, PodShape, WorkloadRecord};

#[cfg(test)]
mod tests;
