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
use super::overlay::Overlay;
use super::registry::{self, JobKind};
use super::{OwnedPodSet, Phase, Pod, Submission};
use crate::model::metadata::LeanMeta;
use crate::model::object::controller;
use crate::model::{OwnerId, OwnerKey, OwnerKind, decode};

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
    /// Set if another job controls this one.
    pub(crate) child: Option<Box<Child>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Child {
    pub(crate) parent: OwnerId,
    /// The most pods that the child runs at once.
    pub(crate) count: i32,
    /// The ancestor's pod set that a start has put them in. Empty if the marks name none.
    pub(crate) pod_set: Option<Name>,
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
        let child = controller(&metadata).and_then(|reference| {
            let kind = OwnerKind::Job(registry::parent_kind(config, reference)?.api);
            let key = OwnerKey { kind, key: submission.object.key.sibling(&reference.name) };
            let marks =
                sources.first().map(|it| Overlay::of(it.template.get(&data))).unwrap_or_default();
            Some(Box::new(Child {
                parent: OwnerId { key, uid: reference.uid.as_str().into() },
                count: sources.iter().map(|it| it.count).fold(0, i32::saturating_add),
                pod_set: marks.pod_set().or(marks.is_started().then_some("")).map(Name::from),
            }))
        });
        let phase = view.phase();
        let is_needed =
            phase == Phase::Stopping || (submission.wants_queue && phase != Phase::Finished);
        let pod_sets = sources.into_iter().filter(|_| is_needed).map(|source| {
            let template = data.pointer_mut(source.template.pointer().as_str()).map(Value::take);
            Arc::new(OwnedPodSet::new(source, template.unwrap_or_default()))
        });
        Self { submission, view: view.into(), phase, pod_sets: pod_sets.collect(), child }
    }

    /// The job as its pods and children make it. It has not stopped while a child has not, or a pod occupies a
    /// node, or is terminating and has yet to be seen.
    pub(crate) fn with_pods(&self, pods: &[&Pod], children: &[&Self], now: Timestamp) -> Self {
        let unfinished = || pods.iter().filter(|pod| !pod.is_terminal()).count();
        let has_pods = || {
            pods.iter().any(|pod| pod.occupies(now)) || unfinished() < self.view.terminating_pods()
        };
        let has_children =
            || children.iter().any(|it| !matches!(it.phase, Phase::Suspended | Phase::Finished));
        let is_draining = self.phase == Phase::Suspended && (has_children() || has_pods());
        let phase = if is_draining { Phase::Draining } else { self.phase };
        Self { phase, pod_sets: self.sized_for(children), ..self.clone() }
    }

    /// Anybody can enlarge a child or add one. A pod set is then as large as its children together.
    fn sized_for(&self, children: &[&Self]) -> Box<[Arc<OwnedPodSet>]> {
        let mut counts = vec![0_i32; self.pod_sets.len()];
        for child in children.iter().filter_map(|it| it.child.as_deref()) {
            let Some(name) = &child.pod_set else { continue };
            let index = self.pod_sets.iter().position(|it| it.shape.name == *name).unwrap_or(0);
            let Some(sum) = counts.get_mut(index) else { continue };
            *sum = sum.saturating_add(child.count);
        }
        let sized = |(pod_set, count): (&Arc<OwnedPodSet>, i32)| match count > pod_set.shape.count {
            true => Arc::new(pod_set.resized(&pod_set.shape.name, count)),
            false => pod_set.clone(),
        };
        self.pod_sets.iter().zip(counts).map(sized).collect()
    }

    /// Whether a pod that should exist by now does not. `None` while that is unknown.
    pub(crate) fn lacks_pods(&self) -> Option<bool> {
        let own = (!self.pod_sets.is_empty()).then(|| self.count());
        let count = self.child.as_ref().map(|it| it.count).or(own);
        self.view.is_short_of_pods(count.filter(|_| self.phase == Phase::Running)?)
    }

    pub(crate) fn parent(&self) -> Option<&OwnerId> {
        Some(&self.child.as_ref()?.parent)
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
