//! The data that the rest of the engine works on: ids, settings, Workloads and reasons for waiting.

mod assignment;
mod conditions;
mod duration;
mod ids;
mod key;
mod limits;
mod misfit;
mod node;
mod node_usage;
mod placement;
mod pool;
mod requests;
mod settings;
mod time;
mod time_wait;
mod usage;
mod wait;
mod workload;

pub(crate) use self::assignment::{Assignment, Grant, OnNodes, PodSetChoice, pod_set_assignment};
pub use self::conditions::{ConditionSetter, shortened};
pub(crate) use self::conditions::{false_condition, true_condition, whole_seconds};
pub use self::duration::format_duration;
pub(crate) use self::ids::{
    ClassId, FlavorId, Id, Interner, LeafId, LocalQueueId, Names, NodeId, QueueId, QuotaNodeId,
    ResourceId, SideTable, Table, TreeId, WorkloadId,
};
pub use self::key::{Name, ObjectKey};
pub(crate) use self::limits::{
    Account, AppliedLimits, ExceededLimit, Identity, Limit, Measure, bounded,
};
pub(crate) use self::misfit::{BestDomain, Misfit, NoRoom, Oversized};
pub(crate) use self::node::NodeRecord;
pub use self::node::{Member, NodePod, PodStage};
pub(crate) use self::node_usage::{Amounts, Leaf, NodeUsage};
pub(crate) use self::placement::{Placement, TopologyRequest};
pub use self::pool::Pool;
pub use self::requests::{AddedRequests, Requests};
pub(crate) use self::requests::{PODS, RESOURCE_CLAIMS};
pub use self::settings::after;
pub(crate) use self::settings::{Settings, seconds};
pub(crate) use self::time::{DAY, HOUR, Length, date_of, midnight, period_around};
pub(crate) use self::time_wait::{Delay, Overspend};
pub(crate) use self::usage::{Amount, FlavorResource, Usage, stored_amount};
pub(crate) use self::wait::{
    Cause, DEVICE_CLAIMS, GATED, Mismatch, ON_HOLD, Obstacle, PROTECTED, Wait, same_message,
};
pub(crate) use self::workload::{
    ADMISSION_CHECK, Base, BaseOnNodes, DEACTIVATED_DUE_TO, Demand, LeftoverMark, NodeRequirement,
    PODS_READY_TIMEOUT, PodDefaults, Shape, WAIT_FOR_RECOVERY, WAIT_FOR_START, parsed,
};
pub use self::workload::{
    ClaimCharge, ClaimProblem, ExtendedResources, PodSetShape, PodShape, SLICE_REPLACED,
    WorkloadRecord,
};
