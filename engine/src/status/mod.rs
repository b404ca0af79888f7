//! What the status of each object should be.

pub(crate) mod lifecycle;
pub(crate) mod queues;
