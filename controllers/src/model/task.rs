//! What is reconciled.

use k8s_openapi::api::{apps, batch, core};
use sluice_crds::config::{Configuration, Framework};
use sluice_engine::{Name, ObjectKey};

use super::object::{Kind, ObjectRef};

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
    Job,
    Pod,
    Group,
    StatefulSet,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerKey {
    pub kind: OwnerKind,
    pub key: ObjectKey,
}

impl OwnerKind {
    /// The kinds whose objects Sluice watches. Pods always are, so that none keeps a finalizer.
    pub fn watched(config: &Configuration) -> impl Iterator<Item = Self> {
        let optional =
            [(Self::Job, Framework::JOB), (Self::StatefulSet, Framework::STATEFUL_SET)].into_iter();
        let enabled =
            optional.filter(|(_, framework)| config.integrations.frameworks.contains(framework));
        enabled.map(|(kind, _)| kind).chain([Self::Pod])
    }

    pub fn api(self) -> &'static Kind {
        match self {
            Self::Job => Kind::of::<batch::v1::Job>(),
            Self::Pod | Self::Group => Kind::of::<core::v1::Pod>(),
            Self::StatefulSet => Kind::of::<apps::v1::StatefulSet>(),
        }
    }
}

impl OwnerKey {
    /// The owner that a write goes to.
    pub fn of(object: &ObjectRef, config: &Configuration) -> Option<Self> {
        let kind = OwnerKind::watched(config).find(|kind| kind.api() == object.kind)?;
        Some(Self { kind, key: object.key.clone() })
    }
}
