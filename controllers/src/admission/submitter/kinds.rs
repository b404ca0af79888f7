//! The kinds that are stamped, and where each says that it, or what it makes, is to be queued.

use crate::kinds::Config;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::ReplicationController;
use kube::core::DynamicObject;
use sluice_crds::Workload;
use sluice_crds::config::Framework;
use sluice_crds::keys::{MANAGED, POD_SET, SUBMITTER};

use crate::admission::pod::is_made_by_job_controller;
use crate::admission::{POD, Scope, TEMPLATE_METADATA};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::{Kind, group_of, unique_name};
use crate::scope::{DRIVER, SPARK_ROLE_LABEL, is_delegated, names_queue};

const OWN: &str = "metadata";
const OF_PODS: QueueMarker = QueueMarker::Label(TEMPLATE_METADATA, Framework::POD);
const OF_CRON_JOBS: QueueMarker = QueueMarker::Label("spec.jobTemplate.metadata", Framework::JOB);
const OF_CRON_PODS: QueueMarker =
    QueueMarker::Label("spec.jobTemplate.spec.template.metadata", Framework::POD);
const JOB: &Kind = Kind::of::<Job>();
const WORKLOAD: &Kind = Kind::of::<Workload>();

/// Each marker of a kind takes precedence over the markers after it.
const BUILT_IN: [(&Kind, &[QueueMarker]); 9] = [
    (Kind::of::<CronJob>(), &[OF_CRON_JOBS, OF_CRON_PODS]),
    (JOB, &[QueueMarker::Label(OWN, Framework::JOB), OF_PODS]),
    (Kind::of::<Deployment>(), &[QueueMarker::Label(OWN, Framework::DEPLOYMENT), OF_PODS]),
    (Kind::of::<ReplicaSet>(), &[OF_PODS, QueueMarker::CopiedFromDeployment]),
    (Kind::of::<StatefulSet>(), &[QueueMarker::Label(OWN, Framework::STATEFUL_SET), OF_PODS]),
    (Kind::of::<DaemonSet>(), &[OF_PODS]),
    (Kind::of::<ReplicationController>(), &[OF_PODS]),
    (POD, &[QueueMarker::HeldInQueue, QueueMarker::Held, QueueMarker::StartedDriver]),
    (WORKLOAD, &[QueueMarker::QueueField]),
];

pub(super) struct StampedKind<'a> {
    pub(super) kind: &'static Kind,
    config: &'a Config,
    markers: Vec<QueueMarker>,
}

/// What shows that an object leads to queued work.
#[derive(Clone, Copy)]
enum QueueMarker {
    /// The queue label, in the metadata at this path, which this framework reads.
    Label(&'static str, Framework),
    /// The queue label of a job whose kind is from a CRD.
    OfCustomJob,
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

impl<'a> StampedKind<'a> {
    pub(super) fn all(config: &'a Config) -> impl Iterator<Item = Self> {
        let new = move |kind, markers: &[QueueMarker]| {
            let markers = markers.iter().filter_map(|it| it.in_force(config)).collect();
            Self { kind, config, markers }
        };
        let others = config.parents();
        let others = others.map(move |it| new(it.api, &[QueueMarker::OfCustomJob]));
        BUILT_IN.into_iter().map(move |(kind, markers)| new(kind, markers)).chain(others)
    }

    pub(super) fn of(config: &'a Config, object: &DynamicObject) -> Option<Self> {
        Self::all(config).find(|it| is_of_kind(object, it.kind))
    }

    pub(super) fn scope(&self) -> Scope {
        if self.kind == WORKLOAD { Scope::Everywhere } else { Scope::Managed }
    }

    /// An update is the first to give the object a queue.
    pub(super) fn gains_queue(&self) -> Rule {
        let had_any_up_to = |rank: usize| Rule::any(self.rules().take(rank + 1)).before();
        Rule::any(self.rules().enumerate().map(|(rank, rule)| rule & !had_any_up_to(rank)))
    }

    /// The object shows that it leads to queued work, and so was stamped.
    pub(super) fn is_queued(&self) -> Rule {
        Rule::any(self.rules())
    }

    /// The object may have been given its queue after the first call. `None` for a kind of which every
    /// create is seen.
    pub(super) fn lacks_stamp(&self) -> Option<Rule> {
        (self.kind != WORKLOAD).then(|| Rule::on_create(!self.carries_stamp(), self.gains_queue()))
    }

    /// A new object leads to queued work, or carries a stamp that no hook has checked yet.
    pub(super) fn needs_stamp(&self) -> Rule {
        if self.kind == WORKLOAD {
            return Rule::ALWAYS;
        }
        let unlabelled =
            self.runs_unlabelled().filter(|_| self.config.manage_jobs_without_queue_name);
        Rule::any(self.rules().chain(unlabelled).chain([self.carries_stamp()]))
    }

    /// A Job's pods must not need the operator. The stamp of a pod that has no queue marker is never read.
    fn carries_stamp(&self) -> Rule {
        Field::annotation(SUBMITTER).is_present()
            & !is_made_by_job_controller().only_if(self.kind == POD)
    }

    /// Where unlabelled work is queued, a new object leads to some. `None` if it never does.
    pub(super) fn runs_unlabelled(&self) -> Option<Rule> {
        let unlabelled = self.markers.iter().find_map(|marker| match marker {
            QueueMarker::Label(..) | QueueMarker::OfCustomJob => Some(Rule::ALWAYS),
            QueueMarker::OfDrivers(metadata) => Some(is_driver(metadata)),
            _ => None,
        })?;
        // What the other kinds make is queued whoever controls the maker.
        Some(
            unlabelled
                & !is_delegated(self.config).only_if(self.kind == JOB || self.kind.is_custom()),
        )
    }

    /// Beside a `default` LocalQueue, such an object has been given the label before it is stamped.
    pub(super) fn is_only_queued_itself(&self) -> bool {
        matches!(self.markers[..], [QueueMarker::Label(OWN, _) | QueueMarker::OfCustomJob])
    }

    fn rules(&self) -> impl Iterator<Item = Rule> {
        let held = || Field::label(MANAGED).is_set();
        self.markers.iter().map(move |&marker| match marker {
            QueueMarker::Label(OWN, _) | QueueMarker::OfCustomJob => {
                names_queue(OWN) & !is_delegated(self.config)
            }
            QueueMarker::Label(metadata, _) => names_queue(metadata),
            QueueMarker::CopiedFromDeployment => names_queue(TEMPLATE_METADATA),
            QueueMarker::OfDrivers(metadata) => names_queue(metadata) & is_driver(metadata),
            QueueMarker::HeldInQueue => held() & names_queue(OWN),
            QueueMarker::Held => held(),
            QueueMarker::StartedDriver => Field::label(POD_SET).is_set() & is_driver(OWN),
            QueueMarker::QueueField => Field::at("spec.queueName").is_set(),
        })
    }
}

impl QueueMarker {
    fn in_force(self, config: &Config) -> Option<Self> {
        let has = |framework| config.integrations.has(framework);
        match self {
            Self::Label(metadata, Framework::POD) if !has(Framework::POD) => {
                config.extensions.spark.then_some(Self::OfDrivers(metadata))
            }
            Self::Label(_, framework) => has(framework).then_some(self),
            Self::CopiedFromDeployment => has(Framework::DEPLOYMENT).then_some(self),
            Self::StartedDriver => config.extensions.spark.then_some(self),
            _ => Some(self),
        }
    }
}

pub(super) fn is_of_kind(object: &DynamicObject, kind: &Kind) -> bool {
    object.types.as_ref().is_some_and(|types| {
        unique_name(&types.kind, group_of(&types.api_version)) == kind.unique_name()
    })
}

fn is_driver(metadata: &'static str) -> Rule {
    Field::at(metadata).key("labels").key(SPARK_ROLE_LABEL).is(DRIVER)
}
