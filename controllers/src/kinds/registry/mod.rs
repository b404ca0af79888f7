//! Every kind of work. An entry here gives a kind of job its watch, hooks, reconciler and names.

mod batch_job;
mod definition;
mod expression;

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::DynamicObject;
use sluice_crds::config::{Configuration, Framework};

use self::batch_job::BatchJob;
use self::definition::Definition;
use super::Phase;
use super::adapter::Adapter;
use crate::model::object::{Kind, ObjectRef};
use crate::model::{OwnerKey, OwnerKind};

/// The kinds of job that data describes. A definition that does not parse fails this module's test.
const DEFINITIONS: [&str; 1] = [include_str!("jobset.yaml")];

/// How many controllers above a job are looked at.
pub(crate) const MAX_DEPTH: usize = 10;

static KINDS: LazyLock<Vec<WorkKind>> = LazyLock::new(|| {
    let mut definitions: Vec<_> = DEFINITIONS.into_iter().filter_map(Definition::parse).collect();
    let entry = |&framework: &Framework| {
        let Framework { name, group, version, kind, plural } = framework;
        let (short_name, held_by) = match framework {
            Framework::JOB => (None, HeldBy::Suspend(Box::new(BatchJob))),
            Framework::POD => (Some("po"), HeldBy::Gates),
            Framework::DEPLOYMENT => (Some("deploy"), HeldBy::Gates),
            Framework::STATEFUL_SET => (Some("sts"), HeldBy::Gates),
            _ => match definitions.extract_if(.., |it| it.framework == name).next() {
                Some(definition) => (None, HeldBy::Suspend(Box::new(definition))),
                None => (None, HeldBy::Nothing),
            },
        };
        let api_version = format!("{group}/{version}").leak().trim_start_matches('/');
        let api = Kind { name: kind, group, api_version, plural };
        WorkKind { framework, api, short_name, held_by }
    };
    Framework::ALL.iter().map(entry).collect()
});

/// A kind that `integrations.frameworks` can name.
pub struct WorkKind {
    pub framework: Framework,
    pub api: Kind,
    pub short_name: Option<&'static str>,
    held_by: HeldBy,
}

enum HeldBy {
    Suspend(Box<dyn Adapter>),
    /// Scheduling gates on its pods.
    Gates,
    /// Sluice cannot queue the kind.
    Nothing,
}

/// A kind that is held by a suspend field.
#[derive(Clone, Copy)]
pub(crate) struct JobKind {
    pub(crate) framework: Framework,
    pub(crate) api: &'static Kind,
    pub(crate) adapter: &'static dyn Adapter,
}

impl WorkKind {
    pub fn all() -> &'static [Self] {
        &KINDS
    }

    pub fn enabled(config: &Configuration) -> impl Iterator<Item = &'static Self> {
        KINDS.iter().filter(|kind| config.integrations.has(kind.framework))
    }

    /// One line for each framework that is listed and that Sluice cannot queue.
    pub fn warnings(config: &Configuration) -> impl Iterator<Item = String> {
        Self::enabled(config).filter(|kind| !kind.is_supported()).map(|Self { framework, api, .. }| {
            format!("framework {framework} is not supported yet: a {} that names a queue is refused", api.name)
        })
    }

    pub fn is_supported(&self) -> bool {
        !matches!(self.held_by, HeldBy::Nothing)
    }

    /// Whether the kind comes from a CRD, which need not be installed.
    pub fn is_custom(&self) -> bool {
        self.api.group.contains('.')
    }

    pub fn is_job(&self) -> bool {
        matches!(self.held_by, HeldBy::Suspend(_))
    }

    pub fn has_child_jobs(&'static self) -> bool {
        self.as_job().is_some_and(|kind| kind.adapter.has_child_jobs())
    }

    /// Whether an object of a kind of job is held.
    pub fn is_suspended(&'static self, object: &serde_json::Value) -> bool {
        self.as_job().is_some_and(|kind| kind.adapter.suspend().get(object) == true)
    }

    pub(crate) fn as_job(&'static self) -> Option<JobKind> {
        let HeldBy::Suspend(adapter) = &self.held_by else { return None };
        Some(JobKind { framework: self.framework, api: &self.api, adapter: &**adapter })
    }
}

impl JobKind {
    pub(crate) fn of(api: &Kind) -> Option<Self> {
        KINDS.iter().find(|kind| kind.api == *api)?.as_job()
    }

    /// `None` for a job that cannot be read.
    pub(crate) fn phase(self, job: &DynamicObject) -> Option<Phase> {
        Some(self.adapter.view(job, &self.adapter.pod_sets(job).ok()?).ok()?.phase())
    }

    pub(crate) fn enabled(config: &Configuration) -> impl Iterator<Item = Self> {
        WorkKind::enabled(config).filter_map(WorkKind::as_job)
    }
}

/// Whether `batch/v1` Jobs are watched: for their own sake, or as the children of another kind.
pub(crate) fn watches_batch_jobs(config: &Configuration) -> bool {
    config.integrations.has(Framework::JOB)
        || JobKind::enabled(config).any(|it| it.adapter.has_child_jobs())
}

/// The kind of a controller whose children run on its quota, if it is queued.
pub(crate) fn parent_kind(config: &Configuration, reference: &OwnerReference) -> Option<JobKind> {
    JobKind::enabled(config)
        .find(|it| it.adapter.has_child_jobs() && it.api.is_target_of(reference))
}

/// The kinds of the owners that are objects, and that Sluice reconciles. Pods always are, so that none keeps a finalizer.
pub(crate) fn owner_kinds(config: &Configuration) -> impl Iterator<Item = OwnerKind> {
    let sets = config.integrations.has(Framework::STATEFUL_SET).then_some(OwnerKind::StatefulSet);
    let jobs = JobKind::enabled(config).map(|kind| OwnerKind::Job(kind.api));
    jobs.chain(sets).chain([OwnerKind::Pod])
}

/// The owner that a write goes to.
pub(crate) fn owner_key(config: &Configuration, object: &ObjectRef) -> Option<OwnerKey> {
    let kind = owner_kinds(config).find(|kind| kind.api() == object.kind)?;
    Some(OwnerKey { kind, key: object.key.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_framework_that_cannot_be_queued_is_warned_of() {
        let file = "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, integrations: {frameworks: [batch/job, ray.io/rayjob, jobset.x-k8s.io/jobset]}}";
        let config = Configuration::parse(file.as_bytes()).unwrap();
        let warnings: Vec<_> = WorkKind::warnings(&config).collect();
        assert!(matches!(&warnings[..], [only] if only.contains("ray.io/rayjob")), "{warnings:?}");
    }

    #[test]
    fn every_definition_parses_and_names_a_framework() {
        for text in DEFINITIONS {
            let definition: Definition = serde_saphyr::from_str(text).unwrap();
            let is_it = |it: &&WorkKind| it.framework.name == definition.framework;
            assert!(KINDS.iter().find(is_it).is_some_and(WorkKind::is_job), "{text}");
        }
    }
}
