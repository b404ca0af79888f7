//! What the commands and the dashboard read from a cluster, and the few changes that they make.
//!
//! Everything is asked with the caller's rights, and what they may not read is left out by name. This crate prints nothing.

mod api;
pub mod explain;
pub mod export;
pub mod holders;
pub mod pods;
mod snapshot;
pub mod stop;
pub mod takeover;
mod target;
mod text;
pub mod usage;
pub mod workloads;

pub use self::api::{Cluster, Error, Typed, if_allowed, if_found};
pub use self::snapshot::{Live, Owner, Snapshot, settings};
pub use self::target::{ResolvedTarget, Target};
pub use self::text::plain;
