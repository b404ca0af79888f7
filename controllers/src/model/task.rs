//! What is reconciled.

use k8s_openapi::api::{apps, core};
use sluice_engine::{Name, ObjectKey};

use super::object::Kind;

/// What one reconcile is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Owner(OwnerKey),
    Workload(ObjectKey),
    /// The rollout of the Deployment of that name.
    Rollout(ObjectKey),
    /// The ClusterQueue and the QueuePolicy of that name.
    ClusterQueue(Name),
    LocalQueue(ObjectKey),
    Cohort(Name),
    Flavor(Name),
    Topology(Name),
    AdmissionCheck(Name),
    /// An object that does not decode, or that the webhooks would have refused.
    Invalid(&'static Kind, ObjectKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OwnerKind {
    /// A kind that is held by a suspend field of its own, such as a Job or a JobSet.
    Job(&'static Kind),
    Pod,
    Group,
    StatefulSet,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerKey {
    pub kind: OwnerKind,
    pub key: ObjectKey,
}

/// One object, told apart from any other that has had its name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnerId {
    pub(crate) key: OwnerKey,
    pub(crate) uid: Name,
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
}
