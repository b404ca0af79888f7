//! What the status of each object should be.

mod lifecycle;
pub(crate) mod policy;
mod queues;

pub use self::lifecycle::{
    Event, Outcome, OwnerReport, UNCOUNTED_RETRY, UnreadyPods, Urgency, WorkloadChange,
    WorkloadUpdate,
};
pub(crate) use self::lifecycle::{eviction, is_eviction_due, workload_update};
pub(crate) use self::policy::of_policy;
pub(crate) use self::queues::{of_cluster_queue, of_cohort, of_local_queue};
