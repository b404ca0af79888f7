//! The adapter for `batch/v1` Job.
//!
//! Kubernetes lets the template change only while the Job is suspended. Up to 1.35 the Job must also have no start time.
//! Early 1.36 asks instead for the condition `Suspended` True and no active pod, and later releases for no active pod
//! and either of the other two. The writes here are ordered to meet all of these.

mod conditions;
mod progress;
mod rules;

use k8s_openapi::api::batch::v1::JobStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_crds::validation::FieldError;
use sluice_engine::{Event, Outcome, Urgency};

use self::conditions::{Suspension, ending_since, is_confirmed, resumed, suspended};
use self::progress::Progress;
use self::rules::{COMPLETIONS, PARALLELISM, completions_follow, pod_count};
use crate::kinds::adapter::{
    Adapter, ManagedBy, PodSetChange, PodSetSource, Reading, View, outcome,
};
use crate::kinds::pod_set::indexed_by;
use crate::kinds::suspend::Suspend;
use crate::kinds::{MAIN, Phase};
use crate::model::Write;
use crate::model::field::{Field, fault, field};
use crate::model::object::{ObjectRef, annotation};

pub(super) const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";
const SUSPEND: &str = "spec.suspend";

pub(super) struct BatchJob(Suspend);

#[derive(Debug)]
struct BatchView {
    phase: Phase,
    outcome: Option<Outcome>,
    progress: Progress,
    has_start_time: bool,
    has_stopping_annotation: bool,
    suspension: Suspension,
    /// The Job's controller has yet to report that the pods of a stop are gone.
    is_draining: bool,
    /// No `Suspended` condition is stored, and Sluice may set one: it keeps the Job's status, or the Job controller will.
    lacks_confirmation: bool,
    created: Option<Time>,
    ending_since: Option<Time>,
    completions_follow_parallelism: bool,
    /// Each copy on a worker cluster starts from nothing, so the completions so far free no quota.
    runs_on_workers: bool,
}

impl Default for BatchJob {
    fn default() -> Self {
        Self(Suspend::at(SUSPEND))
    }
}

impl Adapter for BatchJob {
    fn suspend(&self) -> Option<&Suspend> {
        Some(&self.0)
    }

    fn managed_by(&self) -> Option<ManagedBy> {
        Some(ManagedBy::in_spec(conditions::JOB_CONTROLLER))
    }

    fn size_fields(&self) -> Vec<Field> {
        [PARALLELISM, COMPLETIONS].map(Field::at).into()
    }

    fn read(&self, job: &DynamicObject, _: Option<&Value>) -> Result<Reading, FieldError> {
        let pod_set = PodSetSource {
            name: MAIN.to_owned(),
            place: Field::at("spec.template"),
            computed: None,
            is_written_in_place: true,
            count: pod_count(job).try_into().unwrap_or(i32::MAX),
            min_count: annotation(&job.metadata, keys::JOB_MIN_PARALLELISM)
                .and_then(|it| it.parse().ok()),
            ranks: indexed_by(INDEX_LABEL),
        };
        let status: Option<JobStatus> = serde::Deserialize::deserialize(field(job, "status"))
            .map_err(|error| fault("status", error))?;
        let status = status.unwrap_or_default();
        let (outcome, ending_since) = (outcome(job, "Complete", "Failed"), ending_since(&status));
        let is_marked = pod_set.is_started(&job.data);
        let suspension = Suspension::of(&status, field(job, "spec.managedBy").as_str());
        let has_stopping_annotation = annotation(&job.metadata, keys::STOPPING).is_some();
        let has_start_time = status.start_time.is_some();
        let is_draining = suspension == Suspension::Denied || status.active.unwrap_or(0) != 0;
        let runs_on_workers = field(job, "spec.managedBy") == sluice_crds::MULTI_KUEUE_CONTROLLER;
        let phase = if outcome.is_some() {
            Phase::Finished
        } else if field(job, SUSPEND) != true {
            Phase::Running
        } else if is_marked || has_start_time || ending_since.is_some() || has_stopping_annotation {
            Phase::Stopping
        } else if is_draining {
            Phase::Draining
        } else {
            Phase::Suspended
        };
        let view = Box::new(BatchView {
            phase,
            outcome,
            progress: Progress::new(field(job, "spec"), &status),
            has_start_time,
            has_stopping_annotation,
            suspension,
            is_draining,
            created: job.metadata.creation_timestamp.clone(),
            lacks_confirmation: suspension == Suspension::Unreported
                || (runs_on_workers && !is_confirmed(&status)),
            ending_since,
            completions_follow_parallelism: completions_follow(job),
            runs_on_workers,
        });
        Ok(Reading { pod_sets: vec![pod_set], view, fault: None, priority_class: None })
    }

    fn can_be_elastic(&self) -> bool {
        true
    }
}

impl BatchView {
    /// The merge patch that gives the Job its new template and size.
    fn reshape(&self, changes: &[PodSetChange<'_>]) -> Value {
        let mut spec = json!({});
        if let [PodSetChange { from, to, count, .. }] = changes {
            spec["template"] = from.patch_to(to);
            if let Some(count) = count {
                spec["parallelism"] = json!(count);
                if self.completions_follow_parallelism {
                    spec["completions"] = json!(count);
                }
            }
        }
        json!({"spec": spec})
    }

    /// Whether a stopping Job would pass for stopped before the Job controller has seen it suspended.
    fn may_miss_the_suspension(&self) -> bool {
        match self.suspension {
            Suspension::Unreported => true,
            // Someone else suspended the Job, so the condition may be from before the start.
            Suspension::Confirmed => !self.has_stopping_annotation,
            Suspension::Denied | Suspension::Foreign => false,
        }
    }
}

impl View for BatchView {
    fn phase(&self) -> Phase {
        self.phase
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    fn is_ready(&self, count: i32) -> bool {
        self.progress.is_ready(count)
    }

    /// The start time shows that the Job controller has tried to make the pods.
    fn is_short_of_pods(&self, count: i32) -> Option<bool> {
        (self.has_start_time && self.ending_since.is_none()).then(|| self.progress.is_short(count))
    }

    fn reclaimable(&self, _: usize, count: i32) -> i32 {
        match self.runs_on_workers {
            true => 0,
            false => self.progress.reclaimable(count, self.completions_follow_parallelism),
        }
    }

    fn terminating_pods(&self) -> usize {
        self.progress.terminating.try_into().unwrap_or(0)
    }

    /// The Job controller has usually set the condition by now. A start does not wait for one that lags.
    fn before_start(&self, job: ObjectRef) -> Option<Write> {
        let status = || json!({"status": {"conditions": [suspended(self.created.as_ref())]}});
        self.lacks_confirmation.then(|| Write::merge_status(job, status(), Urgency::Urgent))
    }

    fn start(&self, job: ObjectRef, changes: &[PodSetChange<'_>]) -> Option<Write> {
        let mut patch = self.reshape(changes);
        patch["spec"]["suspend"] = json!(false);
        (!self.is_draining).then(|| Write::patch(job, patch, Urgency::Urgent))
    }

    /// Each write is chosen from what is stored, so that a stop can resume after any failure.
    fn stop(
        &self,
        job: ObjectRef,
        phase: Phase,
        changes: &[PodSetChange<'_>],
        stopped: Event,
    ) -> Option<Write> {
        let patch = |patch| Write::patch(job.clone(), patch, Urgency::Urgent);
        let patch_status = |patch| Some(Write::merge_status(job.clone(), patch, Urgency::Urgent));
        let stopping = |value: Option<&str>| json!({"annotations": {keys::STOPPING: value}});
        // The `Suspended` condition is from before the start. After the next write it could not be told from a new one.
        if phase == Phase::Running && self.suspension == Suspension::Confirmed {
            return patch_status(json!({"status": {"conditions": [resumed()]}}));
        }
        if phase != Phase::Stopping {
            let suspend = json!({"metadata": stopping(Some("true")), "spec": {"suspend": true}});
            return Some(patch(suspend).with_events([stopped]));
        }
        // Kubernetes lets no Job finish without a start time, and gives none to one that is suspended.
        if let Some(time) = &self.ending_since {
            return patch_status(json!({"status": {"startTime": time}}))
                .filter(|_| !self.has_start_time);
        }
        if self.may_miss_the_suspension() {
            let status = json!({"startTime": null, "conditions": [resumed()]});
            return patch_status(json!({"metadata": stopping(Some("true")), "status": status}));
        }
        if self.has_start_time {
            return patch_status(
                json!({"metadata": stopping(Some("true")), "status": {"startTime": null}}),
            );
        }
        if self.is_draining {
            return None;
        }
        if self.lacks_confirmation {
            return self.before_start(job);
        }
        let mut restore = self.reshape(changes);
        restore["metadata"] = stopping(None);
        Some(patch(restore))
    }
}
