//! What the status of each object should be.

mod lifecycle;
mod policy;
mod queues;

pub use self::lifecycle::{
    Event, Outcome, OwnerReport, SLICE_REPLACED, UnreadyPods, Urgency, WorkloadChange,
    WorkloadUpdate,
};
pub(crate) use self::lifecycle::{eviction, is_eviction_due, workload_update};
use crate::capacity::Capacity;
use crate::catalog::Catalog;
use crate::queueing::{Queueing, View};

/// What the status of a queue, a cohort or a policy is worked out from.
pub(crate) struct QueueStatuses<'a> {
    view: View<'a>,
    catalog: &'a Catalog,
    capacity: &'a Capacity,
}

impl<'a> QueueStatuses<'a> {
    pub(crate) fn new(queueing: &'a Queueing) -> Self {
        let view = queueing.view();
        Self { view, catalog: view.catalog, capacity: queueing.capacity() }
    }
}
