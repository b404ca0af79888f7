//! Every kind of job. An [`Integration`] gives a kind its watch, hooks, reconciler and names.

mod app_wrapper;
mod batch_job;
mod custom_view;
mod definition;
mod leader_worker_set;
mod placement;
mod spark_application;
mod train_job;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::Value;
use sluice_crds::config::Framework;
use sluice_crds::validation::{FieldError, is_dns_label, is_subdomain};
use sluice_crds::{JobKind, keys};
use sluice_engine::Name;

use self::definition::Definition;
use super::adapter::{Adapter, MAX_POD_SETS, Reading};
use crate::model::Rule;
use crate::model::field::{Faults, fault};
use crate::model::object::{Kind, is_custom};

/// Lists of JobKinds. One that does not parse fails this module's test.
const DEFINITIONS: [&str; 3] = [
    include_str!("built_in/jobset.yaml"),
    include_str!("built_in/kubeflow.yaml"),
    include_str!("built_in/ray.yaml"),
];

/// How many controllers above an object are looked at.
pub(crate) const MAX_DEPTH: usize = 10;
/// Leaves room for the names of the kind's webhooks.
const MAX_NAME_BYTES: usize = 150;

static BUILT_IN: LazyLock<Vec<Integration>> = LazyLock::new(|| {
    let lists =
        DEFINITIONS.into_iter().filter_map(|it| serde_saphyr::from_str::<Vec<JobKind>>(it).ok());
    let definitions: Vec<_> = lists.flatten().collect();
    let integration = |&Framework { name, group, version, kind, plural }: &Framework| {
        let adapter: Arc<dyn Adapter> = match kind {
            "Job" => Arc::new(batch_job::BatchJob::default()),
            "AppWrapper" => Arc::new(app_wrapper::AppWrapper::default()),
            "LeaderWorkerSet" => Arc::new(leader_worker_set::LeaderWorkerSet),
            "SparkApplication" => Arc::new(spark_application::SparkApplication::default()),
            "TrainJob" => Arc::new(train_job::TrainJob::default()),
            _ => {
                let crd = format!("{plural}.{group}");
                Arc::new(Definition::new(
                    &definitions.iter().find(|it| it.name_any() == crd)?.spec,
                )?)
            }
        };
        let api = Kind::named(kind, group, version, plural);
        Some(Integration { name: name.into(), api, adapter, is_built_in: true })
    };
    Framework::ALL.iter().filter_map(integration).collect()
});

/// A kind of job that Sluice can queue. Pods, Deployments and StatefulSets are none.
#[derive(Clone)]
pub struct Integration {
    /// The name of the framework, or of the JobKind.
    pub name: Name,
    pub api: &'static Kind,
    pub(crate) adapter: Arc<dyn Adapter>,
    pub is_built_in: bool,
}

impl Integration {
    pub fn built_in() -> &'static [Self] {
        &BUILT_IN
    }

    /// `None` until the JobKind's status names the kind, and for one that has a fault outside its expressions.
    pub fn of(job_kind: &JobKind) -> Option<Self> {
        let (name, kind) = (job_kind.name_any(), job_kind.status.as_ref()?.kind.as_ref()?);
        let (plural, group) = name.split_once('.').filter(|_| name_fault(&name).is_none())?;
        let adapter = Arc::new(Definition::new(&job_kind.spec)?);
        let version = job_kind.status.as_ref()?.version.as_ref().unwrap_or(&job_kind.spec.version);
        let is_sound = is_dns_label(&kind.to_lowercase()) && is_dns_label(version);
        let api = is_sound.then(|| Kind::named(kind, group, version, plural))?;
        Some(Self { name: name.as_str().into(), api, adapter, is_built_in: false })
    }

    /// Whether the kind has no suspend field, and is held by gates on its pods.
    pub fn is_gated(&self) -> bool {
        self.adapter.suspend().is_none()
    }

    /// Whether a job has one Workload for each of its replicas.
    pub fn has_groups(&self) -> bool {
        self.adapter.group_labels().is_some()
    }

    pub fn is_suspended(&self, job: &Value) -> bool {
        serde::Deserialize::deserialize(job)
            .is_ok_and(|job: DynamicObject| self.suspended().holds_for(&job))
    }

    /// The kinds of the second objects that its jobs are sized from, each with whether it is namespaced.
    pub fn referenced_kinds(&self) -> &'static [(&'static Kind, bool)] {
        self.adapter.referenced_kinds()
    }

    /// Whether what a job of this kind controls runs on its quota.
    pub(crate) fn has_children(&self) -> bool {
        self.api.is_custom()
    }

    pub(crate) fn suspended(&self) -> Rule {
        self.adapter.suspend().map_or(Rule::NEVER, |it| it.rule())
    }

    /// As the adapter reads it, with a fault too if its pod sets could not go into a Workload.
    pub(crate) fn read(
        &self,
        job: &DynamicObject,
        referenced: Option<&Value>,
    ) -> Result<Reading, FieldError> {
        let mut reading = self.adapter.read(job, referenced)?;
        let (mut faults, mut names) = (Vec::from_iter(reading.fault.take()), HashSet::new());
        faults.extend(
            (!(1..=MAX_POD_SETS).contains(&reading.pod_sets.len())).then(pod_set_count_fault),
        );
        for it in
            reading.pod_sets.iter().filter(|it| !is_dns_label(&it.name) || !names.insert(&it.name))
        {
            let message = format!(
                "its name, {:.80?}, must be an RFC 1123 label that no other pod template has",
                it.name
            );
            faults.push(fault(&it.place, message));
        }
        Ok(Reading { fault: faults.into_iter().next(), ..reading })
    }

    /// Whether each of the job's templates has its pods gated for this kind.
    pub(crate) fn gates_pods_of(&self, job: &DynamicObject, reading: &Reading) -> bool {
        let mut templates = reading.pod_sets.iter().map(|it| it.template(&job.data));
        templates.all(|it| it["metadata"]["annotations"][keys::SUSPENDING_PARENT] == *self.name)
    }
}

/// What is wrong with a JobKind, beyond its schema.
pub(crate) fn job_kind_faults(new: &JobKind, old: Option<&JobKind>) -> Vec<FieldError> {
    let mut faults = Vec::from_iter(name_fault(&new.name_any()));
    faults.extend(Definition::faults_of(&new.spec));
    let message = "field is immutable, since the jobs that wait are held by it; delete the JobKind and create it again";
    faults.add_if(
        old.is_some_and(|old| old.spec.suspend != new.spec.suspend),
        "spec.suspend",
        message,
    );
    faults
}

fn name_fault(name: &str) -> Option<FieldError> {
    let group = name.split_once('.').map_or("", |(_, group)| group);
    let is_reserved = [sluice_crds::GROUP, "sluice.dev"].contains(&group) || !is_custom(group);
    let is_sound = is_subdomain(name) && name.len() <= MAX_NAME_BYTES && !is_reserved;
    let message = format_args!(
        "must be the name of a CRD, such as renders.example.com, of at most {MAX_NAME_BYTES} characters, and in no group of Sluice's or Kubernetes'"
    );
    (!is_sound).then(|| fault("metadata.name", message))
}

fn pod_set_count_fault() -> FieldError {
    fault("spec", format_args!("must have from 1 to {MAX_POD_SETS} pod templates"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_job_kind_is_valid_and_every_framework_can_be_queued() {
        for list in DEFINITIONS {
            let written: Value = serde_saphyr::from_str(list).unwrap();
            let parsed: Vec<JobKind> = serde_json::from_value(written.clone()).unwrap();
            assert_eq!(serde_json::json!(parsed), written, "a field is misspelt");
            parsed.iter().for_each(|it| assert_eq!(job_kind_faults(it, None), []));
        }
        let is_missing = |it: &&Framework| BUILT_IN.iter().all(|kind| *kind.name != *it.name);
        let missing: Vec<_> = Framework::ALL.iter().filter(is_missing).map(|it| it.kind).collect();
        assert_eq!(missing, ["Pod", "Deployment", "StatefulSet"]);
    }
}
