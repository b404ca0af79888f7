//! The kinds that a worker can run. "Job" here is an object of any of them, a Pod or a StatefulSet too.

use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::config::Framework;
use sluice_crds::{MULTI_KUEUE_CONTROLLER, keys};
use sluice_engine::Outcome;

use super::Manager;
use super::objects::{Object, text};
use crate::kinds::Integration;
use crate::kinds::adapter::Reading;
use crate::model::OwnerKind;
use crate::model::field::Field;
use crate::model::object::Kind;
use crate::prepare::items;

#[derive(Clone, Copy)]
pub(super) enum JobKind<'a> {
    /// A kind with `managedBy`.
    Managed(&'a Integration),
    /// A kind with a Workload for each group of its pods.
    Groups(&'a Integration),
    /// A kind with `managedBy` whose Workloads its own controller makes and finishes.
    External(&'static Kind),
    Pod,
    StatefulSet,
}

impl<'a> JobKind<'a> {
    pub(super) fn all(manager: &'a Manager) -> impl Iterator<Item = Self> {
        let config = &manager.config;
        let has = |framework| config.integrations.has(framework);
        let queued = config.queued().filter_map(|it| match it.adapter.managed_by() {
            Some(_) => Some(Self::Managed(it)),
            None => it.has_groups().then_some(Self::Groups(it)),
        });
        let external = manager.external.iter().filter(|it| config.queued_kind(it).is_none());
        let pods = (has(Framework::POD) || has(Framework::DEPLOYMENT)).then_some(Self::Pod);
        let sets = has(Framework::STATEFUL_SET).then_some(Self::StatefulSet);
        queued.chain(external.map(|it| Self::External(it))).chain(pods).chain(sets)
    }

    pub(super) fn of(manager: &'a Manager, kind: &Kind) -> Option<Self> {
        Self::all(manager).find(|it| it.api() == kind)
    }

    pub(super) fn api(self) -> &'static Kind {
        match self {
            Self::Managed(kind) | Self::Groups(kind) => kind.api,
            Self::External(kind) => kind,
            Self::Pod => OwnerKind::Pod.api(),
            Self::StatefulSet => OwnerKind::StatefulSet.api(),
        }
    }

    pub(super) fn is_batch_job(self) -> bool {
        self.api().group == "batch"
    }

    pub(super) fn has_groups(self) -> bool {
        matches!(self, Self::Groups(_))
    }

    /// The field that keeps the kind's own controller from running a job.
    pub(super) fn managed_by(self) -> Option<Field> {
        match self {
            Self::Managed(kind) => Some(kind.adapter.managed_by()?.field),
            Self::External(_) => Some(Field::at("spec.managedBy")),
            Self::Groups(_) | Self::Pod | Self::StatefulSet => None,
        }
    }

    /// Whether an object of the manager's cluster runs on a worker, or may come to.
    pub(super) fn may_be_dispatched(self, job: &Object) -> bool {
        self.is_held(job) || (matches!(self, Self::Managed(_)) && self.refusal(job).is_none())
    }

    /// Whether nothing of the job is to run, as far as the job itself says.
    pub(super) fn is_held(self, job: &Object) -> bool {
        match self {
            Self::Managed(kind) => kind.is_suspended(&job.json),
            Self::Pod => items(&job.json["spec"]["schedulingGates"])
                .iter()
                .any(|it| it["name"] == keys::ADMISSION_GATE),
            Self::Groups(_) | Self::External(_) | Self::StatefulSet => true,
        }
    }

    /// Why no worker can be given the job.
    pub(super) fn refusal(self, job: &Object) -> Option<String> {
        let Some(field) = self.managed_by() else {
            return job
                .annotation(keys::SPARK_ROLE)
                .map(|_| "A Spark application cannot run on a worker cluster".into());
        };
        let value = text(field.get(&job.json));
        (value != MULTI_KUEUE_CONTROLLER).then(|| {
            format!("The owner is not managed by Kueue: Expecting {field} to be {MULTI_KUEUE_CONTROLLER:?} not {value:?}")
        })
    }

    /// How the job has ended. A pod that was deleted has only been stopped.
    pub(super) fn outcome(self, job: &Object) -> Option<Outcome> {
        let status = &job.json["status"];
        match self {
            Self::Managed(_) => self.read(job)?.view.outcome().cloned(),
            Self::Pod => {
                let reason =
                    ["Succeeded", "Failed"].into_iter().find(|it| status["phase"] == *it)?;
                let was_stopped = job.is_deleting() || job.is("TerminationTarget");
                (!was_stopped)
                    .then(|| Outcome { reason, message: text(&status["message"]).to_owned() })
            }
            Self::Groups(_) | Self::External(_) | Self::StatefulSet => None,
        }
    }

    /// Whether the job asks for no more pods than the Workload has.
    pub(super) fn is_covered_by(self, job: &Object, workload: &Object) -> bool {
        let counts = items(&workload.json["spec"]["podSets"]).iter().map(|it| &it["count"]);
        match self.read(job) {
            Some(Reading { pod_sets, .. }) => {
                pod_sets.len() == counts.len()
                    && pod_sets
                        .iter()
                        .zip(counts)
                        .all(|(own, count)| Some(own.count.into()) <= count.as_i64())
            }
            None => true,
        }
    }

    /// JSON pointers to the fields whose edits reach a copy that runs.
    pub(super) fn followed_fields(self, job: &Object) -> Vec<String> {
        let is_elastic = job.annotation(keys::ELASTIC_JOB) == Some("true");
        let fields: &[&str] = match (self.api().group, self.api().name) {
            ("batch", _) if is_elastic => &["parallelism", "completions"],
            ("ray.io", "RayCluster") if is_elastic => &["workerGroupSpecs"],
            ("ray.io", "RayService") => &["serveConfigV2"],
            _ if self.has_groups() => &["replicas", "leaderWorkerTemplate"],
            ("apps", _) => &["template"],
            _ => &[],
        };
        fields.iter().map(|it| format!("/spec/{it}")).collect()
    }

    fn read(self, job: &Object) -> Option<Reading> {
        let Self::Managed(kind) = self else { return None };
        kind.read(&DynamicObject::deserialize(&job.json).ok()?, None::<&Value>).ok()
    }
}
