//! What is kept of a job of any kind.

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::config::Configuration;
use sluice_crds::keys;
use sluice_engine::Name;

use super::adapter::{PodSetSource, View};
use super::registry::{self, JobKind};
use super::{OwnedPodSet, Phase, Pod, Submission};
use crate::model::metadata::LeanMeta;
use crate::model::object::controller;
use crate::model::{OwnerKey, OwnerKind, decode};

/// A job as it is watched. It stays untyped, so that its Workload gets all of each template.
pub(crate) struct JobObject {
    pub(crate) object: DynamicObject,
    sources: Vec<PodSetSource>,
    view: Box<dyn View>,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) submission: Submission,
    pub(crate) view: Arc<dyn View>,
    /// Differs from the view's while a start is on its way.
    pub(crate) phase: Phase,
    /// Kept only while Sluice may need them, since every job of the cluster is watched.
    pub(crate) pod_sets: Box<[Arc<OwnedPodSet>]>,
    /// The job that controls this one, with its UID.
    pub(crate) parent: Option<Box<(OwnerKey, Name)>>,
}

impl JobObject {
    /// The error names the field.
    pub(crate) fn decode(kind: JobKind, text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Parts {
            #[serde(with = "LeanMeta")]
            metadata: ObjectMeta,
            spec: Option<Value>,
            status: Option<Value>,
        }

        let read = |text: &str| {
            let Parts { metadata, spec, status } = decode::object(text)?;
            let parts = [("spec", spec), ("status", status)].into_iter();
            let data = parts.filter_map(|(name, part)| Some((name, part?))).collect();
            let object = DynamicObject { types: None, metadata, data };
            let sources = kind.adapter.pod_sets(&object).map_err(|it| it.to_string())?;
            let view = kind.adapter.view(&object, &sources).map_err(|it| it.to_string())?;
            Ok(Self { object, sources, view })
        };
        read(text)
            .or_else(|why: String| read(&decode::repaired(text).map_err(|_| why)?.to_string()))
    }
}

impl Job {
    pub(crate) fn new(kind: JobKind, job: JobObject, config: &Configuration) -> Self {
        let JobObject { object: DynamicObject { metadata, mut data, .. }, sources, view } = job;
        let mut submission = Submission::new(kind.api, &metadata, config);
        // A kind that is not turned on is watched only as the child of another.
        submission.wants_queue &= config.integrations.has(kind.framework);
        let phase = view.phase();
        let is_needed =
            phase == Phase::Stopping || (submission.wants_queue && phase != Phase::Finished);
        let pod_sets = sources.into_iter().filter(|_| is_needed).map(|source| {
            let template = data.pointer_mut(source.template.pointer().as_str()).map(Value::take);
            Arc::new(OwnedPodSet::new(source, template.unwrap_or_default()))
        });
        let parent = controller(&metadata).and_then(|reference| {
            let kind = OwnerKind::Job(registry::parent_kind(config, reference)?.api);
            let key = submission.object.key.sibling(&reference.name);
            Some(Box::new((OwnerKey { kind, key }, reference.uid.as_str().into())))
        });
        Self { submission, view: view.into(), phase, pod_sets: pod_sets.collect(), parent }
    }

    /// A job has not stopped while a child of it runs, or a pod occupies a node, or is terminating and has yet to be seen.
    pub(crate) fn with_pods(&self, pods: &[&Pod], has_running_child: bool, now: Timestamp) -> Self {
        let has_pods = || {
            pods.iter().any(|pod| pod.occupies(now))
                || pods.iter().filter(|pod| !pod.is_terminal()).count()
                    < self.view.terminating_pods()
        };
        let is_draining = self.phase == Phase::Suspended && (has_running_child || has_pods());
        Self { phase: if is_draining { Phase::Draining } else { self.phase }, ..self.clone() }
    }

    /// The most pods that the job runs at once.
    pub(crate) fn count(&self) -> i32 {
        self.pod_sets.iter().map(|pod_set| pod_set.shape.count).fold(0, i32::saturating_add)
    }

    /// Without the gate nothing would hold the job's new pods back, so it is then an ordinary job.
    pub(crate) fn is_elastic(&self) -> bool {
        self.submission.is_elastic()
            && matches!(&*self.pod_sets, [only] if only.template.overlay.has_gate(keys::ELASTIC_JOB))
    }

    /// False also for a job that is not queued, or has finished.
    pub(crate) fn makes_pods_labelled(&self, key: &str, value: &str) -> bool {
        self.pod_sets.iter().any(|pod_set| pod_set.template.overlay.label(key) == Some(value))
    }

    /// The phase stays `Starting` until a newer version of the job replaces this record and shows what became
    /// of the start, or until it is known that the start was not stored.
    pub(crate) fn set_starting(&mut self, version: &Name, is_starting: bool) {
        if self.submission.object.version == *version {
            self.phase = if is_starting { Phase::Starting } else { self.view.phase() };
        }
    }
}
