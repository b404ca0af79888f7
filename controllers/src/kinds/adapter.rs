//! What a kind of job supplies. A job is held by a suspend field of its own, and its pods are not gated.
//!
//! The webhooks and the reconciler know a kind only through these traits.

use std::fmt::Debug;

use kube::core::DynamicObject;
use serde_json::Value;
use sluice_crds::PodSetTopologyRequest;
use sluice_crds::validation::FieldError;
use sluice_engine::{Event, Outcome};

use super::Phase;
use super::overlay::Overlay;
use crate::model::Write;
use crate::model::field::{Field, Update, true_conditions};
use crate::model::object::ObjectRef;

/// The fault in a change of a running job.
pub(crate) const IMMUTABLE: &str = "field is immutable unless the job is suspended";

/// The most that a Workload may have.
pub(crate) const MAX_POD_SETS: usize = 18;

pub(crate) trait Adapter: OwnRules + Send + Sync {
    /// The boolean that holds a job back.
    fn suspend(&self) -> Field;

    /// The fields that [`Self::pod_sets`] reads, beside `spec.template`.
    fn size_fields(&self) -> Vec<Field>;

    fn pod_sets(&self, job: &DynamicObject) -> Result<Vec<PodSetSource>, FieldError>;

    /// `pod_sets` are the job's own.
    fn view(
        &self,
        job: &DynamicObject,
        pod_sets: &[PodSetSource],
    ) -> Result<Box<dyn View>, FieldError>;

    /// Whether the kind makes its pods through other jobs, which then run on its quota.
    fn has_child_jobs(&self) -> bool {
        false
    }

    /// Whether a job may grow while it runs. Its one template must then be at `spec.template`.
    fn can_be_elastic(&self) -> bool {
        false
    }
}

/// What the hooks check for one kind alone. By default, nothing.
pub(crate) trait OwnRules {
    /// The annotations that the kind's own rules read.
    fn annotations(&self) -> &[&'static str] {
        &[]
    }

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

/// What is kept of one version of a job, and the writes that start and stop it from there.
pub(crate) trait View: Debug + Send + Sync {
    /// As the job itself shows it. Never [`Phase::Starting`].
    fn phase(&self) -> Phase;

    fn outcome(&self) -> Option<&Outcome>;

    /// For a job that runs `count` pods at a time.
    fn is_ready(&self, count: i32) -> bool;

    /// Whether a pod that should exist by now does not. `None` while that is unknown.
    fn is_short_of_pods(&self, _count: i32) -> Option<bool> {
        None
    }

    /// How many of the `count` pods of the pod set at `index` will never be needed again.
    fn reclaimable(&self, index: usize, count: i32) -> i32;

    /// The terminating pods that the job's status counts, which the watch of pods may have yet to show.
    fn terminating_pods(&self) -> usize {
        0
    }

    fn start(&self, job: ObjectRef, changes: &[PodSetChange<'_>]) -> Write;

    /// The next write towards [`Phase::Suspended`]. The write that suspends the job carries `stopped`.
    fn stop(
        &self,
        job: ObjectRef,
        phase: Phase,
        changes: &[PodSetChange<'_>],
        stopped: Event,
    ) -> Option<Write>;
}

/// Where a job has one of its pod sets.
pub(crate) struct PodSetSource {
    pub(crate) name: String,
    pub(crate) template: Field,
    pub(crate) count: i32,
    pub(crate) min_count: Option<i32>,
    /// The labels in which the kind keeps a pod's rank.
    pub(crate) ranks: PodSetTopologyRequest,
}

/// What a start or a stop does to one pod set. Those of a job come in the order of its pod sets.
pub(crate) struct PodSetChange<'a> {
    pub(crate) from: &'a Overlay,
    pub(crate) to: Overlay,
    /// The new size, under partial admission.
    pub(crate) count: Option<i32>,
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
