//! What a kind of job supplies. The webhooks and the reconciler know a kind only through these traits.

use std::fmt::Debug;

use kube::core::DynamicObject;
use serde_json::Value;
use sluice_crds::validation::FieldError;
use sluice_crds::{PodSetTopologyRequest, keys};
use sluice_engine::{Event, ObjectKey, Outcome};

use super::Phase;
use super::overlay::Overlay;
use super::suspend::Suspend;
use crate::model::Write;
use crate::model::field::{Field, Update, true_conditions};
use crate::model::object::{Kind, ObjectRef};

/// The fault in a change of a running job.
pub(crate) const IMMUTABLE: &str = "field is immutable unless the job is suspended";

/// The most that a Workload may have.
pub(crate) const MAX_POD_SETS: usize = 18;

pub(crate) trait Adapter: OwnRules + Send + Sync {
    /// The field that holds a job back. A kind that has none is held by gates on its pods.
    fn suspend(&self) -> Option<&Suspend>;

    /// `referenced` is the `spec` of the object that [`Self::reference`] names, if that exists. The error is
    /// for an object of which not even the phase can be told.
    fn read(&self, job: &DynamicObject, referenced: Option<&Value>) -> Result<Reading, FieldError>;

    /// The field that keeps the kind's controller from running a job that a worker cluster runs.
    fn managed_by(&self) -> Option<ManagedBy> {
        None
    }

    /// The fields that the pod sets are made from, beside `spec.template`.
    fn size_fields(&self) -> Vec<Field> {
        vec![Field::at("spec")]
    }

    /// The kinds that [`Self::reference`] may name, each with whether it is namespaced.
    fn referenced_kinds(&self) -> &'static [(&'static Kind, bool)] {
        &[]
    }

    /// A second object that the job's pod sets are made from.
    fn reference(&self, _: &DynamicObject) -> Option<(&'static Kind, ObjectKey)> {
        None
    }

    /// Whether the object makes no pods of its own, and so is never queued.
    fn ignores(&self, _: &DynamicObject) -> bool {
        false
    }

    /// Whether a job may grow while it runs. Its templates must then be written where they are read.
    fn can_be_elastic(&self) -> bool {
        false
    }

    /// For a kind with a Workload for each group of pods: the labels in which a pod has the name of its job
    /// and the index of its group.
    fn group_labels(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// The user names under which the kind's controller is installed by default.
    fn is_controller(&self, _user: &str) -> bool {
        false
    }
}

/// What the hooks do for one kind alone. By default, nothing.
pub(crate) trait OwnRules {
    /// The annotations that the kind's own rules read.
    fn annotations(&self) -> &[&'static str] {
        &[]
    }

    /// Gives a job that is queued what the kind needs. On an update, puts back what a start has written
    /// outside the job's templates, and a manifest that is applied again lacks.
    fn complete(&self, _new: &mut DynamicObject, _old: Option<&DynamicObject>) {}

    /// Puts back what a start has added to one template, and a manifest that is applied again lacks. `additions`
    /// is a merge patch for the template.
    fn keep_start(&self, job: &mut DynamicObject, pod_set: &PodSetSource, additions: Value) {
        if pod_set.is_written_in_place {
            pod_set.merge_in_place(job, &additions);
        }
    }

    /// Takes out of a job's copy for a worker cluster what this cluster has added.
    fn clean_copy(&self, _job: &mut Value) {}

    /// What the kind's own rules find wrong with a managed job, whatever it was before.
    fn faults(&self, _: &DynamicObject) -> Vec<FieldError> {
        Vec::new()
    }

    fn update_faults(&self, _: Update<'_>, _is_stopped: bool) -> Vec<FieldError> {
        Vec::new()
    }

    /// A merge patch that keeps the size of a running job that was admitted in part, if the update only
    /// asks for the `submitted` number of pods again.
    fn admitted_size(&self, _: Update<'_>, _submitted: i64) -> Option<Value> {
        None
    }
}

#[derive(Clone)]
pub(crate) struct ManagedBy {
    pub(crate) field: Field,
    /// The value that names the kind's own controller.
    pub(crate) own: Option<String>,
}

impl ManagedBy {
    pub(crate) fn in_spec(own: &str) -> Self {
        Self { field: Field::at("spec.managedBy"), own: Some(own.to_owned()) }
    }
}

/// All that an adapter makes of one version of a job.
pub(crate) struct Reading {
    pub(crate) pod_sets: Vec<PodSetSource>,
    pub(crate) view: Box<dyn View>,
    /// Why the job cannot be started as it is. Its pod sets may then be missing.
    pub(crate) fault: Option<FieldError>,
    /// The PriorityClass that the job names outside its templates.
    pub(crate) priority_class: Option<String>,
}

/// What is kept of one version of a job, and the writes that start and stop it from there.
pub(crate) trait View: Debug + Send + Sync {
    /// As the job itself shows it. Never [`Phase::Starting`]. A job that is held by gates shows only whether it has finished.
    fn phase(&self) -> Phase;

    fn outcome(&self) -> Option<&Outcome>;

    /// For a job that runs `count` pods at a time.
    fn is_ready(&self, count: i32) -> bool;

    /// Whether somebody other than Sluice keeps the job from running.
    fn is_on_hold(&self) -> bool {
        false
    }

    /// Whether a pod that should exist by now does not. `None` while that is unknown.
    fn is_short_of_pods(&self, _count: i32) -> Option<bool> {
        None
    }

    /// How many of the `count` pods of the pod set at `index` will never be needed again.
    fn reclaimable(&self, _index: usize, _count: i32) -> i32 {
        0
    }

    /// The terminating pods that the job's status counts, which the watch of pods may have yet to show.
    fn terminating_pods(&self) -> usize {
        0
    }

    /// How many groups the job wants, for a kind with a Workload for each.
    fn groups(&self) -> u32 {
        0
    }

    /// Whether the group at `index` is one that only a rollout adds.
    fn is_surge(&self, _index: u32) -> bool {
        false
    }

    /// The name of the pod set that a pod with these labels and annotations was made for.
    fn role_of<'a>(&self, pod: &'a Overlay) -> Option<&'a str> {
        pod.annotation(keys::ROLE_HASH)
    }

    /// A write that mends the job's [fault](Reading::fault).
    fn repair(&self, _: ObjectRef) -> Option<Write> {
        None
    }

    /// A write that must be stored before the API server accepts a start.
    fn before_start(&self, _job: ObjectRef) -> Option<Write> {
        None
    }

    /// `None` for a job that is held by gates, and for one that cannot be started yet.
    fn start(&self, _job: ObjectRef, _: &[PodSetChange<'_>]) -> Option<Write> {
        None
    }

    /// The next write towards [`Phase::Suspended`]. The write that suspends the job carries `stopped`.
    fn stop(
        &self,
        _job: ObjectRef,
        _: Phase,
        _: &[PodSetChange<'_>],
        _stopped: Event,
    ) -> Option<Write> {
        None
    }
}

/// One of a job's pod sets.
#[derive(Default)]
pub(crate) struct PodSetSource {
    pub(crate) name: String,
    /// Where the job has the pod template, or what stands for it.
    pub(crate) place: Field,
    /// The template as its pods will be, if that is not what is at `place`.
    pub(crate) computed: Option<Value>,
    /// A start adds to the template at `place`, and to nothing else.
    pub(crate) is_written_in_place: bool,
    pub(crate) count: i32,
    pub(crate) min_count: Option<i32>,
    /// The labels in which the kind keeps a pod's rank.
    pub(crate) ranks: PodSetTopologyRequest,
}

/// What a start or a stop does to one pod set. Those of a job come in the order of its pod sets.
pub(crate) struct PodSetChange<'a> {
    pub(crate) from: &'a Overlay,
    pub(crate) to: Overlay,
    /// What a start adds, even where the template has it already.
    pub(crate) added: Overlay,
    /// The new size, under partial admission.
    pub(crate) count: Option<i32>,
}

impl PodSetSource {
    /// `job` is the job without its metadata.
    pub(crate) fn template<'a>(&'a self, job: &'a Value) -> &'a Value {
        self.computed.as_ref().unwrap_or_else(|| self.place.get(job))
    }

    /// A template that the job lacks is written whole first.
    pub(crate) fn merge_in_place(&self, job: &mut DynamicObject, patch: &Value) {
        let pointer = self.place.pointer();
        if let Some(default) = self.computed.clone().filter(|_| self.place.get(&job.data).is_null())
        {
            pointer.assign(&mut job.data, default).ok();
        }
        job.data
            .pointer_mut(pointer.as_str())
            .into_iter()
            .for_each(|it| json_patch::merge(it, patch));
    }

    /// Whether the template carries the marks of a start.
    pub(crate) fn is_started(&self, job: &Value) -> bool {
        self.template(job)["metadata"]["annotations"].get(keys::WORKLOAD).is_some()
    }
}

/// How a job has ended, if it has a true condition of one of these two types.
pub(super) fn outcome(job: &DynamicObject, succeeded: &str, failed: &str) -> Option<Outcome> {
    let ends = [(succeeded, "Succeeded"), (failed, "Failed")];
    true_conditions(job).find_map(|condition| {
        let (_, reason) = ends.into_iter().find(|(name, _)| condition["type"] == *name)?;
        let message = condition["message"].as_str().unwrap_or_default().to_owned();
        Some(Outcome { reason, message })
    })
}
