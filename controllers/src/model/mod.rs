//! The data that every other part shares: references to objects, tasks, plans and writes.

pub mod decode;
pub mod digest;
pub(crate) mod expression;
pub(crate) mod field;
pub(crate) mod metadata;
pub mod object;
mod plan;
mod rule;
mod task;
mod work_queue;
mod write;

pub use self::plan::{Flow, Plan, Warnings};
pub use self::rule::Rule;
pub(crate) use self::task::OwnerId;
pub use self::task::{OwnerKey, OwnerKind, Task};
pub use self::work_queue::WorkQueue;
pub use self::write::{Body, Purpose, Write};
pub(crate) use self::write::{Verb, merge_diff};

/// With the operator's user name, this marks a write as its own.
pub const FIELD_MANAGER: &str = "sluice";
