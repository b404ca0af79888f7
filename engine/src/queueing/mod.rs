//! Where each Workload stands, and the order of those that wait.

pub(crate) mod consumption;
pub(crate) mod eligibility;
pub(crate) mod entry;
pub(crate) mod pending_queue;
pub(crate) mod readiness;
pub(crate) mod refusal;
pub(crate) mod slice;
pub(crate) mod transitions;
