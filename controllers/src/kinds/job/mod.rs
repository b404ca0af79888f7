//! What is kept of a `batch/v1` Job.

pub(crate) mod conditions;
mod progress;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::config::Configuration;
use sluice_crds::keys;
use sluice_engine::{Name, Outcome};

use self::conditions::{Suspension, ending_since, outcome};
use self::progress::Progress;
use super::{MAIN, OwnedPodSet, Phase, Pod, Submission};
use crate::model::OwnerKind;
use crate::model::metadata::LeanMeta;
use crate::model::object::{annotation, parse_bool};

const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";

/// A Job as it is watched. The template stays untyped, so that its Workload gets all of it.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = batch::Job)]
pub(crate) struct JobObject {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: batch::JobStatus,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    #[serde(default)]
    suspend: bool,
    parallelism: Option<i32>,
    completions: Option<i32>,
    completion_mode: Option<String>,
    managed_by: Option<String>,
    template: Value,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) submission: Submission,
    pub(crate) phase: Phase,
    /// Differs from `phase` while a start is on its way.
    pub(crate) stored_phase: Phase,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) progress: Progress,
    /// Kept only while Sluice may need it, since every Job of the cluster is watched.
    pub(crate) pod_set: Option<Arc<OwnedPodSet>>,
    /// While this is set, Kubernetes refuses changes to the template.
    pub(crate) has_start_time: bool,
    pub(crate) has_stopping_annotation: bool,
    pub(crate) suspension: Suspension,
    pub(crate) ending_since: Option<Time>,
    pub(crate) completions_follow_parallelism: bool,
    /// The terminating pods, as the Job's status counts them.
    pub(crate) terminating_pods: usize,
}

impl Job {
    pub(crate) fn new(
        JobObject { metadata, spec, status }: JobObject,
        config: &Configuration,
    ) -> Self {
        let submission = Submission::new(OwnerKind::Job.api(), &metadata, config);
        let outcome = outcome(&status);
        let is_marked = spec.template["metadata"]["annotations"].get(keys::WORKLOAD).is_some();
        let suspension = Suspension::of(&status, spec.managed_by.as_deref());
        let has_stopping_annotation = annotation(&metadata, keys::STOPPING).is_some();
        let ending_since = ending_since(&status);
        let phase = if outcome.is_some() {
            Phase::Finished
        } else if !spec.suspend {
            Phase::Running
        } else if is_marked
            || status.start_time.is_some()
            || ending_since.is_some()
            || has_stopping_annotation
        {
            Phase::Stopping
        } else if suspension == Suspension::Denied || status.active.unwrap_or(0) != 0 {
            Phase::Draining
        } else {
            Phase::Suspended
        };
        let progress = Progress::new(&spec, &status);
        let pod_set = (outcome.is_none() && (submission.wants_queue || phase == Phase::Stopping))
            .then(|| {
                let parallelism = spec.parallelism.unwrap_or(1);
                let count = spec
                    .completions
                    .map_or(parallelism, |completions| completions.min(parallelism));
                let min_count = annotation(&metadata, keys::JOB_MIN_PARALLELISM)
                    .and_then(|count| count.parse().ok());
                Arc::new(OwnedPodSet::new(MAIN, spec.template, count, min_count, INDEX_LABEL))
            });
        Self {
            submission,
            phase,
            stored_phase: phase,
            outcome,
            progress,
            pod_set,
            has_start_time: status.start_time.is_some(),
            has_stopping_annotation,
            terminating_pods: status.terminating.unwrap_or(0).try_into().unwrap_or(0),
            suspension,
            ending_since,
            completions_follow_parallelism: annotation(
                &metadata,
                keys::JOB_COMPLETIONS_EQUAL_PARALLELISM,
            )
            .and_then(parse_bool)
                == Some(true),
        }
    }

    /// A Job has not stopped while a pod of it occupies a node, or is terminating and has yet to be seen.
    pub(crate) fn with_pods(&self, pods: &[&Pod], now: Timestamp) -> Self {
        let has_pods = || {
            pods.iter().any(|pod| pod.occupies(now))
                || pods.iter().filter(|pod| !pod.is_terminal()).count() < self.terminating_pods
        };
        let is_draining = self.phase == Phase::Suspended && has_pods();
        Self { phase: if is_draining { Phase::Draining } else { self.phase }, ..self.clone() }
    }

    /// Without the gate nothing would hold the Job's new pods back, so it is then an ordinary Job.
    pub(crate) fn is_elastic(&self) -> bool {
        self.submission.is_elastic()
            && self
                .pod_set
                .as_ref()
                .is_some_and(|pod_set| pod_set.template.overlay.has_gate(keys::ELASTIC_JOB))
    }

    /// A label of the Job's pods. `None` also for a Job that is not queued, or has finished.
    pub(crate) fn pod_label(&self, key: &str) -> Option<&str> {
        self.pod_set.as_ref()?.template.overlay.label(key)
    }

    /// The phase stays `Starting` until a newer version of the Job replaces this record and shows what became
    /// of the start.
    pub(crate) fn expect_start(&mut self, version: &Name) {
        if self.submission.object.version == *version {
            self.phase = Phase::Starting;
        }
    }

    pub(crate) fn forget_start(&mut self, version: &Name) {
        if self.submission.object.version == *version {
            self.phase = self.stored_phase;
        }
    }
}
