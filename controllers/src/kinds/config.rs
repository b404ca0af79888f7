//! Which kinds are queued.

use std::ops::Deref;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::{JobKind, JobKindSpec, keys};

use super::registry::Integration;
use crate::model::field::Field;
use crate::model::object::{Kind, ObjectRef, annotation, controller, label};
use crate::model::{OwnerKey, OwnerKind, Rule};
use crate::scope::{DRIVER, EXECUTOR, SPARK_ROLE_LABEL};

/// The Configuration file, with the kinds of job that it and the JobKinds turn on. Everything that is made
/// from it, the hooks and the cache included, is made anew when a JobKind changes it.
#[derive(Clone)]
pub struct Config {
    file: Configuration,
    queued: Vec<Integration>,
    /// The kinds that are not queued themselves, and that a queued kind makes its pods through.
    children: Vec<Integration>,
    /// What the queued kinds that are not built in were made from.
    definitions: Vec<(&'static Kind, JobKindSpec)>,
}

impl Config {
    /// A JobKind takes the place of a built-in framework for the same CRD.
    pub fn new<'a>(file: Configuration, job_kinds: impl IntoIterator<Item = &'a JobKind>) -> Self {
        let mut job_kinds = Vec::from_iter(job_kinds);
        job_kinds.sort_by_key(|it| &it.metadata.name);
        let defined =
            job_kinds.into_iter().filter_map(|it| Some((Integration::of(it)?, it.spec.clone())));
        Self::with_definitions(file, defined.collect())
    }

    fn with_definitions(file: Configuration, defined: Vec<(Integration, JobKindSpec)>) -> Self {
        let (defined, specs): (Vec<_>, Vec<_>) = defined.into_iter().unzip();
        let definitions = defined.iter().map(|it| it.api).zip(specs).collect();
        let is_replaced = |it: &Integration| {
            defined.iter().any(|own| own.api.is(it.api.api_version, it.api.name))
        };
        let is_listed = |it: &Integration| {
            file.integrations.frameworks.iter().any(|listed| *listed.name == *it.name)
        };
        let built_in = Integration::built_in().iter().filter(|it| !is_replaced(it)).cloned();
        let (mut queued, mut children): (Vec<_>, Vec<_>) = built_in.partition(is_listed);
        queued.extend(defined);
        children.retain(|child| queued.iter().any(|parent| makes(parent, child)));
        Self { file, queued, children, definitions }
    }

    pub fn with_job_kinds<'a>(&self, job_kinds: impl IntoIterator<Item = &'a JobKind>) -> Self {
        Self::new(self.file.clone(), job_kinds)
    }

    pub fn with_frameworks(&self, more: impl IntoIterator<Item = Framework>) -> Self {
        let mut file = self.file.clone();
        file.integrations.frameworks.extend(more);
        let defined = self.queued().filter(|it| !it.is_built_in).cloned();
        Self::with_definitions(
            file,
            defined.zip(self.definitions.iter().map(|(_, spec)| spec.clone())).collect(),
        )
    }

    pub fn has_job_kinds_of(&self, other: &Self) -> bool {
        self.definitions == other.definitions
    }

    /// The kind that the JobKind has turned on, if it is in force as it is now.
    pub(crate) fn kind_of(&self, job_kind: &JobKind) -> Option<&'static Kind> {
        let name = job_kind.metadata.name.as_deref()?;
        let kind =
            self.queued_named(name).filter(|it| it.api.version() == job_kind.spec.version)?.api;
        self.definitions
            .iter()
            .any(|(it, spec)| *it == kind && *spec == job_kind.spec)
            .then_some(kind)
    }

    pub fn queued(&self) -> impl Iterator<Item = &Integration> {
        self.queued.iter()
    }

    pub fn watched(&self) -> impl Iterator<Item = &Integration> {
        self.queued.iter().chain(&self.children)
    }

    pub(crate) fn queued_kind(&self, kind: &Kind) -> Option<&Integration> {
        self.queued().find(|it| it.api == kind)
    }

    pub(crate) fn queued_named(&self, name: &str) -> Option<&Integration> {
        self.queued().find(|it| *it.name == *name)
    }

    pub fn watched_target_of(&self, reference: &OwnerReference) -> Option<&Integration> {
        self.watched().find(|it| it.api.is_target_of(reference))
    }

    /// The kind that a reference names, if what such a job controls can be its child.
    pub fn parent_named_by(&self, reference: &OwnerReference) -> Option<&Integration> {
        self.watched_target_of(reference).filter(|it| it.has_children())
    }

    /// The job that a pod is gated for, with the index of its group if the job has groups.
    pub fn job_named_by<'a>(
        &self,
        pod: &'a ObjectMeta,
    ) -> Option<(&Integration, &'a str, Option<u32>)> {
        let kind = self.parent_named(annotation(pod, keys::SUSPENDING_PARENT)?)?;
        if let Some([name, index]) = kind.adapter.group_labels() {
            return Some((kind, label(pod, name)?, Some(label(pod, index)?.parse().ok()?)));
        }
        let named = annotation(pod, keys::JOB_OWNER_NAME).filter(|name| !name.contains('/'));
        let controller = controller(pod).filter(|it| kind.api.is_target_of(it));
        Some((kind, named.or(controller.map(|it| it.name.as_str()))?, None))
    }

    /// The kind of job that a pod, or a template of pods, with this value of [`keys::SUSPENDING_PARENT`] is gated for.
    pub(crate) fn parent_named(&self, name: &str) -> Option<&Integration> {
        self.queued_named(name).filter(|it| it.has_children())
    }

    pub(crate) fn has_parents(&self) -> bool {
        self.parents().next().is_some()
    }

    /// Whether `batch/v1` Jobs are watched: for their own sake, or as the children of another kind.
    pub(crate) fn watches_batch_jobs(&self) -> bool {
        self.watched().any(|it| !it.has_children())
    }

    /// The queued kinds whose children run on their quota.
    pub(crate) fn parents(&self) -> impl Iterator<Item = &Integration> {
        self.queued().filter(|it| it.has_children())
    }

    /// The kinds of the owners that are objects, and that Sluice reconciles. Pods always are, so that none keeps a finalizer.
    pub(crate) fn owner_kinds(&self) -> impl Iterator<Item = OwnerKind> {
        let sets = self.integrations.has(Framework::STATEFUL_SET).then_some(OwnerKind::StatefulSet);
        self.queued().map(|it| OwnerKind::Job(it.api)).chain(sets).chain([OwnerKind::Pod])
    }

    /// The owner that a write goes to.
    pub(crate) fn owner_key(&self, object: &ObjectRef) -> Option<OwnerKey> {
        let kind = self.owner_kinds().find(|kind| kind.api() == object.kind)?;
        Some(OwnerKey { kind, key: object.key.clone() })
    }

    /// A pod is gated for a controller outside Sluice. That controller hands the pod over, as a plain Pod
    /// or a member of a group, by giving it the label [`keys::MANAGED`].
    pub(crate) fn has_foreign_parent(&self) -> Rule {
        let known = ["", Framework::DEPLOYMENT.name, Framework::STATEFUL_SET.name];
        let known = known.into_iter().chain(self.parents().map(|it| &*it.name));
        (!Field::annotation(keys::SUSPENDING_PARENT).is_in(known))
            .only_if(self.integrations.has(Framework::POD))
    }

    /// Whether a pod that is held is to have a Workload of its own, or its group's.
    pub(crate) fn is_queued_as_pod(&self, pod: &ObjectMeta) -> bool {
        let has = |framework| self.integrations.has(framework);
        let is_of_spark = matches!(label(pod, SPARK_ROLE_LABEL), Some(DRIVER | EXECUTOR));
        match annotation(pod, keys::SUSPENDING_PARENT) {
            None => has(Framework::POD) || (self.extensions.spark && is_of_spark),
            Some(parent) if parent == Framework::DEPLOYMENT.name => has(Framework::DEPLOYMENT),
            Some(_) => {
                self.has_foreign_parent().holds_for(pod) && label(pod, keys::MANAGED).is_some()
            }
        }
    }
}

fn makes(parent: &Integration, child: &Integration) -> bool {
    match (parent.api.name, child.api.name) {
        _ if !parent.has_children() => false,
        (_, "Job") => true,
        ("RayJob" | "RayService", "RayCluster") | ("TrainJob", "JobSet") | ("AppWrapper", _) => {
            parent.is_built_in
        }
        _ => false,
    }
}

impl From<Configuration> for Config {
    fn from(file: Configuration) -> Self {
        Self::new(file, [])
    }
}

impl Default for Config {
    fn default() -> Self {
        Configuration::default().into()
    }
}

impl Deref for Config {
    type Target = Configuration;

    fn deref(&self) -> &Configuration {
        &self.file
    }
}
