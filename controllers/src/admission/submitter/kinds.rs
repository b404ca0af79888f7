//! The kinds that are stamped, and where each says that it, or what it makes, is to be queued.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{Pod, ReplicationController};
use kube::core::{ApiResource, DynamicObject};
use serde_json::json;
use sluice_crds::Workload;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys::{MANAGED, POD_SET, QUEUE_NAME, SUBMITTER};

use super::origin::{CONTROLLER_ACCOUNT, CONTROLLER_MANAGER};
use crate::admission::cel::{self, Field, IS_CREATE, NEW, OLD};
use crate::admission::{Scope, TEMPLATE_METADATA, field, label};
use crate::model::object::Kind;
use crate::scope::{DRIVER, SPARK_ROLE_LABEL, is_delegated};

const OWN: &str = "metadata";
const OF_PODS: QueueMarker = QueueMarker::Label(TEMPLATE_METADATA, Framework::POD);
const QUEUE_FIELD: &str = "spec.queueName";

pub(super) static STAMPED_KINDS: [StampedKind; 9] = [
    StampedKind::managed::<CronJob>(&[
        QueueMarker::Label("spec.jobTemplate.metadata", Framework::JOB),
        QueueMarker::Label("spec.jobTemplate.spec.template.metadata", Framework::POD),
    ]),
    StampedKind::managed::<Job>(&[QueueMarker::Label(OWN, Framework::JOB), OF_PODS]),
    StampedKind::managed::<Deployment>(&[QueueMarker::Label(OWN, Framework::DEPLOYMENT), OF_PODS]),
    StampedKind::managed::<ReplicaSet>(&[OF_PODS, QueueMarker::CopiedFromDeployment]),
    StampedKind::managed::<StatefulSet>(&[
        QueueMarker::Label(OWN, Framework::STATEFUL_SET),
        OF_PODS,
    ]),
    StampedKind::managed::<DaemonSet>(&[OF_PODS]),
    StampedKind::managed::<ReplicationController>(&[OF_PODS]),
    StampedKind::managed::<Pod>(&[
        QueueMarker::HeldInQueue,
        QueueMarker::Held,
        QueueMarker::StartedDriver,
    ]),
    StampedKind {
        kind: Kind::of::<Workload>(),
        scope: Scope::Everywhere,
        markers: &[QueueMarker::QueueField],
    },
];

pub(super) struct StampedKind {
    pub(super) kind: &'static Kind,
    pub(super) scope: Scope,
    /// Each marker takes precedence over the markers after it.
    markers: &'static [QueueMarker],
}

/// What shows that an object leads to queued work.
#[derive(Clone, Copy)]
enum QueueMarker {
    /// The queue label, in the metadata at this path, which this framework reads.
    Label(&'static str, Framework),
    /// The queue label in the pod template, where a queued Deployment has it put.
    CopiedFromDeployment,
    /// The queue label in a pod template at this path, where Spark drivers are the only plain Pods queued.
    OfDrivers(&'static str),
    HeldInQueue,
    Held,
    /// The labels of a Spark driver in a started Job. Its executors inherit its stamp.
    StartedDriver,
    QueueField,
}

impl StampedKind {
    const fn managed<K: k8s_openapi::Resource>(markers: &'static [QueueMarker]) -> Self {
        Self { kind: Kind::of::<K>(), scope: Scope::Managed, markers }
    }

    pub(super) fn of(object: &DynamicObject) -> Option<&'static Self> {
        let kind = &object.types.as_ref()?.kind;
        STAMPED_KINDS.iter().find(|stamped_kind| stamped_kind.kind.name == kind)
    }

    pub(super) fn resource(&self) -> ApiResource {
        let Kind { name, group, api_version, plural } = *self.kind;
        ApiResource {
            group: group.to_owned(),
            version: api_version.rsplit('/').next().unwrap_or_default().to_owned(),
            api_version: api_version.to_owned(),
            kind: name.to_owned(),
            plural: plural.to_owned(),
        }
    }

    /// Whether an update is the first to give the object a queue.
    pub(super) fn gains_queue(
        &self,
        config: &Configuration,
        new: &DynamicObject,
        old: &DynamicObject,
    ) -> bool {
        let rank = |object| self.markers(config).position(|marker| marker.shows(config, object));
        rank(new).is_some_and(|new| rank(old).is_none_or(|old| new < old))
    }

    /// [`Self::gains_queue`] in CEL. The two must agree.
    pub(super) fn gains_queue_in_cel(&self, config: &Configuration) -> String {
        cel::any(self.markers(config).enumerate().map(|(rank, marker)| {
            let before =
                self.markers(config).take(rank + 1).map(|marker| marker.in_cel(config, OLD));
            format!("{} && !{}", marker.in_cel(config, NEW), cel::any(before))
        }))
    }

    /// Whether the object shows that it leads to queued work, and so was stamped.
    pub(super) fn is_queued(&self, config: &Configuration, object: &DynamicObject) -> bool {
        self.markers(config).any(|marker| marker.shows(config, object))
    }

    /// In CEL: the object may have been given its queue after the first call. `None` for a kind of
    /// which every create is seen.
    pub(super) fn lacks_stamp_in_cel(&self, config: &Configuration) -> Option<String> {
        (self.kind != Kind::of::<Workload>()).then(|| {
            let (carries, gains) = (self.carries_stamp_in_cel(), self.gains_queue_in_cel(config));
            format!("{IS_CREATE} ? !({carries}) : {gains}")
        })
    }

    /// In CEL: a new object leads to queued work, or carries a stamp that no hook has checked yet.
    pub(super) fn needs_stamp_in_cel(&self, config: &Configuration) -> String {
        if self.kind == Kind::of::<Workload>() {
            return "true".to_owned();
        }
        let unlabelled =
            self.runs_unlabelled_in_cel(config).filter(|_| config.manage_jobs_without_queue_name);
        let markers = self.markers(config).map(|marker| marker.in_cel(config, NEW));
        cel::any(markers.chain(unlabelled).chain([self.carries_stamp_in_cel()]))
    }

    fn carries_stamp_in_cel(&self) -> String {
        let carries = Field::annotation(SUBMITTER).is_present(NEW);
        if self.kind != Kind::of::<Pod>() {
            return carries;
        }
        // A Job's pods must not need the operator. The stamp of a pod that has no queue marker is never read.
        let Framework { group, kind, .. } = Framework::JOB;
        format!(
            "{carries} && !({} && request.userInfo.username in {})",
            cel::controlled_by(NEW, group, kind),
            json!([CONTROLLER_MANAGER, format!("{CONTROLLER_ACCOUNT}job-controller")]),
        )
    }

    /// In CEL: where unlabelled work is queued, a new object leads to some. `None` if it never does.
    pub(super) fn runs_unlabelled_in_cel(&self, config: &Configuration) -> Option<String> {
        let unlabelled = self.markers(config).find_map(|marker| match marker {
            QueueMarker::Label(..) => Some("true".to_owned()),
            QueueMarker::OfDrivers(metadata) => Some(is_driver_in_cel(NEW, metadata)),
            _ => None,
        })?;
        // What the other kinds make is queued whoever controls the maker.
        let is_work = [Kind::of::<Job>(), Kind::of::<Pod>()].contains(&self.kind);
        Some(match is_work {
            true => format!("{unlabelled} && !{}", cel::has_external_controller(config, NEW)),
            false => unlabelled,
        })
    }

    fn markers(&self, config: &Configuration) -> impl Iterator<Item = QueueMarker> {
        let has = |framework| config.integrations.has(framework);
        self.markers.iter().filter_map(move |&marker| match marker {
            QueueMarker::Label(metadata, Framework::POD) if !has(Framework::POD) => {
                config.extensions.spark.then_some(QueueMarker::OfDrivers(metadata))
            }
            QueueMarker::Label(_, framework) => has(framework).then_some(marker),
            QueueMarker::CopiedFromDeployment => has(Framework::DEPLOYMENT).then_some(marker),
            QueueMarker::StartedDriver => config.extensions.spark.then_some(marker),
            _ => Some(marker),
        })
    }
}

impl QueueMarker {
    fn shows(self, config: &Configuration, object: &DynamicObject) -> bool {
        let is_set = |text: Option<&str>| text.is_some_and(|text| !text.is_empty());

        let queue_in = |metadata| field(object, metadata)["labels"][QUEUE_NAME].as_str();
        match self {
            Self::Label(OWN, _) => {
                label(object, QUEUE_NAME).is_some() && !is_delegated(config, &object.metadata)
            }
            Self::Label(metadata, _) => is_set(queue_in(metadata)),
            Self::CopiedFromDeployment => is_set(queue_in(TEMPLATE_METADATA)),
            Self::OfDrivers(metadata) => {
                is_set(queue_in(metadata))
                    && field(object, metadata)["labels"][SPARK_ROLE_LABEL] == DRIVER
            }
            Self::HeldInQueue => label(object, MANAGED).and(label(object, QUEUE_NAME)).is_some(),
            Self::Held => label(object, MANAGED).is_some(),
            Self::StartedDriver => {
                label(object, POD_SET).is_some() && label(object, SPARK_ROLE_LABEL) == Some(DRIVER)
            }
            Self::QueueField => is_set(field(object, QUEUE_FIELD).as_str()),
        }
    }

    /// [`Self::shows`] in CEL. The two must agree.
    fn in_cel(self, config: &Configuration, object: &str) -> String {
        let asks = |metadata| cel::names_queue(object, metadata);
        let held = Field::label(MANAGED).is_set(object);
        match self {
            Self::Label(OWN, _) => {
                format!("({} && !{})", asks(OWN), cel::has_external_controller(config, object))
            }
            Self::Label(metadata, _) => asks(metadata),
            Self::CopiedFromDeployment => asks(TEMPLATE_METADATA),
            Self::OfDrivers(metadata) => {
                format!("({} && {})", asks(metadata), is_driver_in_cel(object, metadata))
            }
            Self::HeldInQueue => format!("({held} && {})", cel::names_queue(object, OWN)),
            Self::Held => held,
            Self::StartedDriver => {
                let is_started = Field::label(POD_SET).is_set(object);
                format!("({is_started} && {})", is_driver_in_cel(object, OWN))
            }
            Self::QueueField => Field::at(QUEUE_FIELD).is_set(object),
        }
    }
}

fn is_driver_in_cel(object: &str, metadata: &str) -> String {
    Field::at(&format!("{metadata}.labels")).key(SPARK_ROLE_LABEL).is(object, DRIVER)
}
