//! What Sluice makes of the objects in a cluster: its cache, reconcilers, admission hooks and metrics.
//!
//! Objects and the time go in, and writes come out as data. The crate has no client, runtime or clock.

pub mod admission;
pub mod advice;
pub mod cache;
mod devices;
mod diagnosis;
mod failures;
mod kinds;
pub mod memory;
pub mod metrics;
pub mod model;
pub mod multi_kueue;
pub mod pending;
pub mod prepare;
mod provisioning;
pub mod reconcile;
pub mod scope;
#[cfg(test)]
mod tests;

pub use self::devices::check_counter_selectors;
pub use self::diagnosis::Diagnosis;
pub use self::failures::{log_lines, pods_with_log_lines};
pub use self::kinds::{Config, Integration};
