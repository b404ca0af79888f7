//! The pages. `maud` escapes all that goes into one, and nothing here turns that off.

mod context;
mod layout;
mod meters;
mod nodes;
mod overview;
mod parts;
mod queue;
mod timeline;
mod usage;
mod workload;
mod workloads;

pub(crate) use self::context::{Context, Problem};
pub(crate) use self::layout::{Page, sign_in};
pub(crate) use self::nodes::nodes;
pub(crate) use self::overview::overview;
pub(crate) use self::queue::queue;
pub(crate) use self::usage::{usage, usage_csv};
pub(crate) use self::workload::workload;
pub(crate) use self::workloads::workloads;
