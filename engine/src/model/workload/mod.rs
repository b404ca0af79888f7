//! What the engine knows of a Workload, and what that asks for.

mod deadlines;
mod demand;
mod devices;
mod limit_range;
mod pod;
mod record;
mod requests;

pub(crate) use self::deadlines::{
    ADMISSION_CHECK, DEACTIVATED_DUE_TO, PODS_READY_TIMEOUT, WAIT_FOR_RECOVERY, WAIT_FOR_START,
};
pub(crate) use self::demand::{Base, BaseOnNodes, Demand};
pub use self::devices::{ClaimCharge, ClaimProblem, ExtendedResources};
pub(crate) use self::limit_range::parsed;
pub(crate) use self::pod::NodeRequirement;
pub use self::pod::PodShape;
pub(crate) use self::record::{LeftoverMark, Shape};
pub use self::record::{PodSetShape, SLICE_REPLACED, WorkloadRecord};
pub(crate) use self::requests::{PodDefaults, pod_requests};
