//! What is reconciled.

use k8s_openapi::api::{apps, core};
use sluice_engine::{Name, ObjectKey};

use super::object::Kind;

/// What one reconcile is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Owner(OwnerKey),
    Workload(ObjectKey),
    /// The pods that wait for their places under the Workload of that name, or under its later slices.
    Places(ObjectKey),
    /// The ProvisioningRequests and PodTemplates of the Workload of that name.
    Provisioning(ObjectKey),
    /// The rollout of the Deployment of that name.
    Rollout(ObjectKey),
    /// The ClusterQueue and the QueuePolicy of that name.
    ClusterQueue(Name),
    /// The newest UsageRecord of the ClusterQueue of that name.
    Usage(Name),
    /// The oldest UsageRecord of all.
    ExpiredUsage,
    LocalQueue(ObjectKey),
    Cohort(Name),
    Flavor(Name),
    Topology(Name),
    AdmissionCheck(Name),
    JobKind(Name),
    /// An object that does not decode, or that the webhooks would have refused.
    Invalid(&'static Kind, ObjectKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OwnerKind {
    /// A kind that has an adapter, such as a Job, a JobSet or a LeaderWorkerSet.
    Job(&'static Kind),
    Pod,
    Group,
    StatefulSet,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerKey {
    pub kind: OwnerKind,
    /// One group of a job that has a Workload for each is named `JOB/INDEX`. No object's name has a slash.
    pub key: ObjectKey,
}

/// One object, told apart from any other that has had its name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnerId {
    pub(crate) key: OwnerKey,
    pub(crate) uid: Name,
}

impl OwnerKey {
    pub(crate) fn group(&self, index: u32) -> Self {
        Self { kind: self.kind, key: self.key.sibling(&format!("{}/{index}", self.key.name)) }
    }

    /// The key of the object, and the index of the group if this is one.
    pub(crate) fn split(&self) -> (Self, Option<u32>) {
        let Some((name, index)) = self.key.name.split_once('/') else {
            return (self.clone(), None);
        };
        (Self { kind: self.kind, key: self.key.sibling(name) }, index.parse().ok())
    }

    pub(crate) fn is_group_of_job(&self) -> bool {
        self.kind.is_job() && self.key.name.contains('/')
    }
}

impl OwnerKind {
    pub fn api(self) -> &'static Kind {
        match self {
            Self::Job(kind) => kind,
            Self::Pod | Self::Group => Kind::of::<core::v1::Pod>(),
            Self::StatefulSet => Kind::of::<apps::v1::StatefulSet>(),
        }
    }

    pub(crate) fn is_job(self) -> bool {
        matches!(self, Self::Job(_))
    }

    /// Whether this is a kind of job other than `batch/v1` Job.
    pub(crate) fn is_custom_job(self) -> bool {
        matches!(self, Self::Job(kind) if kind.group != "batch")
    }
}
