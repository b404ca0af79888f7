//! What the engine knows of a Workload, and what that asks for.

mod demand;
mod limit_range;
mod pod;
mod record;
mod requests;
mod transform;

pub(crate) use demand::{Demand, Environment, charged_requests};
pub(crate) use limit_range::{LimitRanges, parsed};
pub use pod::PodShape;
pub(crate) use pod::{NodeRequirement, PodToleration};
pub(crate) use record::Shape;
pub use record::{PodSetShape, WorkloadRecord};
