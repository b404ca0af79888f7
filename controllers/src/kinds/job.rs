//! What is kept of a job of any kind.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::core::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::keys;
use sluice_engine::{Name, ObjectKey};

use super::adapter::{PodSetSource, Reading, View};
use super::overlay::Overlay;
use super::submission::original_uid;
use super::{Config, Integration, OwnedPodSet, Phase, Pod, Submission};
use crate::model::metadata::LeanMeta;
use crate::model::object::{Kind, annotation, controller};
use crate::model::{OwnerId, OwnerKey, OwnerKind, decode};

/// How long the controller of a kind from a CRD has to delete the pods of a suspended job. A pod that it
/// leaves is charged by itself from then on, so that one pod cannot keep a whole reservation.
const TIME_TO_DELETE_PODS: SignedDuration = SignedDuration::from_secs(60);

/// A job as it is watched. It stays untyped, so that its Workload gets all of each template.
pub(crate) struct JobObject {
    pub(crate) object: DynamicObject,
    reading: Reading,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) submission: Submission,
    pub(crate) view: Arc<dyn View>,
    /// Differs from the view's while a start is on its way.
    pub(crate) phase: Phase,
    /// Kept only while Sluice may need them, since every job of the cluster is watched.
    pub(crate) pod_sets: Box<[Arc<OwnedPodSet>]>,
    /// Its `managedBy` keeps its own controller from running it.
    pub(crate) is_for_workers: bool,
    /// Set if another job controls this one.
    pub(crate) child: Option<Box<Child>>,
    /// Set for a kind from a CRD.
    pub(crate) custom: Option<Box<Custom>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Child {
    pub(crate) parent: OwnerId,
    /// The most pods that the child runs at once.
    pub(crate) count: i32,
    /// How many of them a start has put in each pod set of the ancestor. The name is empty if the marks give none.
    marked: Vec<(Name, i32)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Custom {
    /// Why the job cannot be started as it is.
    pub(crate) fault: Option<String>,
    pub(crate) is_gated: bool,
    pub(crate) has_groups: bool,
    /// Set for a copy from a manager cluster that finds its Workloads by this.
    pub(crate) original_uid: Option<Name>,
    is_elastic: bool,
    /// The second object that the job is sized from, and the job, which is read again when that changes.
    pub(crate) reference: Option<Arc<((&'static Kind, ObjectKey), DynamicObject)>>,
    /// Set while the job is suspended. See [`TIME_TO_DELETE_PODS`].
    pub(crate) pods_due_gone: Option<Timestamp>,
}

impl JobObject {
    /// The error names the field.
    pub(crate) fn decode(kind: &Integration, text: &str) -> Result<Self, String> {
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
            Self::read(kind, DynamicObject { types: None, metadata, data }, None)
        };
        read(text)
            .or_else(|why: String| read(&decode::repaired(text).map_err(|_| why)?.to_string()))
    }

    pub(crate) fn read(
        kind: &Integration,
        object: DynamicObject,
        referenced: Option<&Value>,
    ) -> Result<Self, String> {
        let reading = kind.read(&object, referenced).map_err(|it| it.to_string())?;
        Ok(Self { object, reading })
    }
}

impl Job {
    pub(crate) fn new(kind: &Integration, job: JobObject, config: &Config) -> Self {
        let JobObject { mut object, reading } = job;
        let mut submission = Submission::new(kind.api, &object.metadata, config);
        submission.set_active_deadline(&object.data["spec"]);
        // A kind that is not turned on is watched only as the child of another.
        submission.wants_queue = submission.wants_queue
            && config.queued_kind(kind.api).is_some()
            && !kind.adapter.ignores(&object)
            && (!kind.is_gated() || kind.gates_pods_of(&object, &reading));
        let Reading { pod_sets: sources, view, fault, mut priority_class } = reading;
        let (child, phase) = (Child::of(&object, &sources, config).map(Box::new), view.phase());
        let is_needed =
            phase == Phase::Stopping || (submission.wants_queue && phase != Phase::Finished);
        let is_for_workers = kind
            .adapter
            .managed_by()
            .is_some_and(|it| *it.field.get(&object.data) == sluice_crds::MULTI_KUEUE_CONTROLLER);
        let custom = kind.api.is_custom().then(|| {
            let reference = kind.adapter.reference(&object).filter(|_| is_needed);
            Box::new(Custom {
                fault: fault.map(|it| it.to_string()),
                is_gated: kind.is_gated(),
                has_groups: kind.has_groups(),
                original_uid: original_uid(&object.metadata),
                is_elastic: submission.is_elastic() && kind.adapter.can_be_elastic(),
                reference: reference.map(|it| Arc::new((it, object.clone()))),
                pods_due_gone: None,
            })
        });
        let pod_sets = sources.into_iter().filter(|_| is_needed).map(|mut source| {
            // Two pod sets of a custom kind may have one template.
            let template = match source.computed.take() {
                None if custom.is_some() => Some(source.place.get(&object.data).clone()),
                None => object.data.pointer_mut(source.place.pointer().as_str()).map(Value::take),
                computed => computed,
            };
            let mut pod_set = OwnedPodSet::new(source, template.unwrap_or_default());
            pod_set.priority_class = priority_class.take().or(pod_set.priority_class);
            Arc::new(pod_set)
        });
        Self {
            submission,
            view: view.into(),
            phase,
            pod_sets: pod_sets.collect(),
            is_for_workers,
            child,
            custom,
        }
    }

    /// Takes over from the record of an earlier version.
    pub(crate) fn follow(&mut self, old: Option<&Self>, now: Timestamp) {
        let is_suspended =
            matches!(self.phase, Phase::Stopping | Phase::Draining | Phase::Suspended);
        if let Some(custom) = self.custom.as_mut().filter(|_| is_suspended) {
            let known = old.and_then(|old| old.custom.as_ref()?.pods_due_gone);
            custom.pods_due_gone = known.or(now.checked_add(TIME_TO_DELETE_PODS).ok());
        }
    }

    /// Whether the job is suspended, and its controller has had the time to delete its pods.
    pub(crate) fn has_left_its_pods(&self, now: Timestamp) -> bool {
        self.custom.as_ref().and_then(|it| it.pods_due_gone).is_some_and(|due| due <= now)
    }

    /// The job as its pods and children make it. It has not stopped while a child has not, or a pod occupies a
    /// node, or is terminating and has yet to be seen.
    pub(crate) fn with_pods(&self, pods: &[&Pod], children: &[&Self], now: Timestamp) -> Self {
        let unfinished = || pods.iter().filter(|pod| !pod.is_terminal()).count();
        let is_awaited =
            |pod: &&Pod| pod.occupies(now) && (pod.is_deleting() || !self.has_left_its_pods(now));
        let has_pods =
            || pods.iter().any(is_awaited) || unfinished() < self.view.terminating_pods();
        let is_stopped =
            |job: &&Self| matches!(job.phase, Phase::Suspended | Phase::Finished) || job.is_gated();
        let is_draining =
            self.phase == Phase::Suspended && (!children.iter().all(is_stopped) || has_pods());
        let phase = if is_draining { Phase::Draining } else { self.phase };
        Self { phase, pod_sets: self.sized_for(children), ..self.clone() }
    }

    /// Anybody can enlarge a child or add one. A pod set is then as large as its children together. An elastic
    /// job also shrinks with them, since it is they that an autoscaler edits.
    fn sized_for(&self, children: &[&Self]) -> Box<[Arc<OwnedPodSet>]> {
        // The children of a child are of another kind, and stand for the same pods.
        let mut sums = std::collections::BTreeMap::<_, i32>::new();
        for job in children {
            for (name, count) in job.child.iter().flat_map(|it| &it.marked) {
                let index = self.pod_sets.iter().position(|it| it.shape.name == *name).unwrap_or(0);
                let sum = sums.entry((index, job.submission.object.kind)).or_default();
                *sum = sum.saturating_add(*count);
            }
        }
        let sized = |(index, pod_set): (usize, &Arc<OwnedPodSet>)| {
            let (name, own) = (&pod_set.shape.name, pod_set.shape.count);
            match sums.iter().filter(|((at, _), _)| *at == index).map(|(_, sum)| *sum).max() {
                Some(count) if count > own || (count < own && self.is_elastic()) => {
                    Arc::new(pod_set.resized(name, count))
                }
                _ => pod_set.clone(),
            }
        };
        self.pod_sets.iter().enumerate().map(sized).collect()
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

    pub(crate) fn fault(&self) -> Option<&str> {
        self.custom.as_ref()?.fault.as_deref()
    }

    pub(crate) fn is_gated(&self) -> bool {
        self.custom.as_ref().is_some_and(|it| it.is_gated)
    }

    pub(crate) fn has_groups(&self) -> bool {
        self.custom.as_ref().is_some_and(|it| it.has_groups)
    }

    /// The most pods that the job runs at once.
    pub(crate) fn count(&self) -> i32 {
        self.pod_sets.iter().map(|pod_set| pod_set.shape.count).fold(0, i32::saturating_add)
    }

    /// Without the gate nothing would hold a Job's new pods back, so it is then an ordinary one. Another kind
    /// may have the gate only in its children.
    pub(crate) fn is_elastic(&self) -> bool {
        let has_gate = || matches!(&*self.pod_sets, [only] if only.template.overlay.has_gate(keys::ELASTIC_JOB));
        self.custom
            .as_ref()
            .map_or_else(|| self.submission.is_elastic() && has_gate(), |it| it.is_elastic)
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

impl Child {
    fn of(job: &DynamicObject, pod_sets: &[PodSetSource], config: &Config) -> Option<Self> {
        let reference = controller(&job.metadata)
            .filter(|_| annotation(&job.metadata, keys::QUEUED_ALONE).is_none())?;
        let kind = OwnerKind::Job(config.parent_named_by(reference)?.api);
        let key =
            ObjectKey::new(job.metadata.namespace.as_deref().unwrap_or_default(), &reference.name);
        let marked = pod_sets.iter().filter_map(|it| {
            let marks = Overlay::of(it.template(&job.data));
            Some((marks.pod_set().or(marks.is_started().then_some(""))?.into(), it.count))
        });
        Some(Self {
            parent: OwnerId { key: OwnerKey { kind, key }, uid: reference.uid.as_str().into() },
            count: pod_sets.iter().map(|it| it.count).fold(0, i32::saturating_add),
            marked: marked.collect(),
        })
    }
}
