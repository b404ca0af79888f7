//! Sluice's API types, with their defaults and validation.
//!
//! The types are `kueue.x-k8s.io/v1beta2` and `sluice.dev/v1alpha1`, and their doc comments are
//! what `kubectl explain` prints. A list or map that may be absent is a plain collection, a field
//! with a default is a plain value, and any other optional field is an `Option`.

mod admission_check;
mod cluster_queue;
mod cohort;
pub mod config;
mod definitions;
mod job_kind;
pub mod keys;
mod kind;
mod local_queue;
mod multi_kueue;
mod policy;
mod prepare;
mod priority_class;
mod provisioning;
mod quantity;
mod queue_policy;
mod quota;
mod resource_flavor;
mod schema;
mod submitter;
mod topology;
mod usage_record;
pub mod v1beta1;
pub mod validation;
mod workload;

pub use admission_check::*;
pub use cluster_queue::*;
pub use cohort::*;
pub use definitions::{definitions, definitions_yaml, workload_v1beta1, workload_v1beta1_yaml};
pub use job_kind::*;
pub use kind::{API_VERSION, GROUP, VERSION};
pub use local_queue::*;
pub use multi_kueue::*;
pub use policy::*;
pub use prepare::PrepareStep;
pub use priority_class::*;
pub use provisioning::*;
pub use quantity::{ParseQuantityError, Quantity, ResourceList};
pub use queue_policy::{
    Backfill, Budget, Period, QueuePolicy, QueuePolicySpec, QueuePolicyStatus, Span,
    SubmitterLimit, SubmitterUsage,
};
pub use quota::*;
pub use resource_flavor::*;
pub use submitter::Submitter;
pub use topology::*;
pub use usage_record::*;
pub use workload::*;
