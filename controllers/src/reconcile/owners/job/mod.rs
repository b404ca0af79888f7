//! How a `batch/v1` Job is started and stopped.

mod elastic;

use std::sync::Arc;

use serde_json::{Value, json};
use sluice_crds::{ReclaimablePod, keys};
use sluice_engine::{Event, IfTooLarge, OwnerReport, PodSetShape, Urgency, WorkloadRecord};

pub(super) use self::elastic::ElasticJob;
use super::matching::describes;
use super::{
    Growth, OwnedPodSet, Owner, Phase, PodSetInfo, StartContext, StopCause, Submission, wrap,
};
use crate::cache::WorkloadView;
use crate::kinds::Job;
use crate::kinds::job::conditions::{Suspension, resumed};
use crate::kinds::overlay::{Conflict, Overlay};
use crate::model::{Plan, Purpose, Write};
use crate::prepare::Preparation;

impl Job {
    /// The patch that gives the Job this template and, under partial admission, this size.
    fn reshape(&self, pod_set: &OwnedPodSet, overlay: &Overlay, count: Option<i32>) -> Value {
        let mut spec = json!({"template": pod_set.template.overlay.patch_to(overlay)});
        if let Some(count) =
            count.filter(|count| pod_set.shape.min_count.is_some() && *count != pod_set.shape.count)
        {
            spec["parallelism"] = json!(count);
            if self.completions_follow_parallelism {
                spec["completions"] = json!(count);
            }
        }
        json!({"spec": spec})
    }

    fn resume(
        &self,
        pod_set_infos: &[PodSetInfo],
        preparation: Option<&Preparation>,
    ) -> Result<Option<Write>, Conflict> {
        let (Some(pod_set), [info]) = (&self.pod_set, pod_set_infos) else {
            return Ok(None);
        };
        let mut patch = self.reshape(
            pod_set,
            &pod_set.template.overlay.with_pod_set_info(info)?.prepared_by(preparation),
            Some(info.count),
        );
        patch["spec"]["suspend"] = json!(false);
        Ok(Some(self.patch(patch).for_purpose(Purpose::Start)))
    }

    /// The pods of a started Job get the prepare step in its template, so that must be the one that is charged.
    fn has_step_of(&self, workload: WorkloadView<'_>) -> bool {
        let charged = workload.details.preparation.as_ref().filter(|copy| copy.has_step());
        let overlay = self.pod_set.as_ref().map(|pod_set| &pod_set.template.overlay);
        let started = overlay.filter(|_| self.phase == Phase::Running);
        started.is_none_or(|overlay| overlay.preparation().as_ref() == charged)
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

    fn patch(&self, patch: Value) -> Write {
        Write::patch(self.submission.object.clone(), patch, Urgency::Urgent)
    }

    fn patch_status(&self, patch: Value) -> Write {
        Write::merge_status(self.submission.object.clone(), patch, Urgency::Urgent)
    }
}

impl Owner for Job {
    fn submission(&self) -> &Submission {
        &self.submission
    }

    fn ownership_metadata(&self) -> Value {
        let mut claim = wrap::ownership_metadata(&self.submission.object);
        claim["annotations"] = json!({keys::SIZE_ENFORCED: "true"});
        claim
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        Ok(self.pod_set.iter().cloned().collect())
    }

    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        describes(workload, self, false) && self.has_step_of(workload)
    }

    fn phase(&self) -> Phase {
        self.phase
    }

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let running = self.pod_set.as_ref().filter(|_| self.phase == Phase::Running);
        let reclaimable = |pod_set: &PodSetShape| ReclaimablePod {
            name: pod_set.name.to_string(),
            count: self.progress.reclaimable(pod_set.count, self.completions_follow_parallelism),
        };
        OwnerReport {
            outcome: self.outcome.clone(),
            stopped: self.phase == Phase::Suspended,
            pods_ready: Some(
                running.is_some_and(|pod_set| self.progress.is_ready(pod_set.shape.count)),
            ),
            reclaimable: workload.pod_sets().first().map(reclaimable).into_iter().collect(),
            ..OwnerReport::default()
        }
    }

    /// The start time shows that the Job controller has tried to make the pods.
    fn is_short_of_pods(&self) -> Option<bool> {
        let is_under_way =
            self.phase == Phase::Running && self.has_start_time && self.ending_since.is_none();
        let pod_set = self.pod_set.as_ref().filter(|_| is_under_way)?;
        Some(self.progress.is_short(pod_set.shape.count))
    }

    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        // The Workload was still pending when Sluice took over from Kueue.
        if !context.workload.details.is_size_enforced && !self.is_elastic() {
            let patch = json!({"metadata": {"annotations": {keys::SIZE_ENFORCED: "true"}}});
            let write = Write::patch(context.workload.object(), patch, Urgency::Urgent);
            return Ok(Plan::of([write.about(&self.submission.object)]));
        }
        let resume =
            self.resume(&context.pod_set_infos, context.workload.details.preparation.as_ref())?;
        Ok(Plan::of(resume.map(|write| write.with_events([context.started()]))))
    }

    /// A Job's pods are not gated, so only a stop keeps those that are too large from running.
    fn growth(&self, workload: WorkloadView<'_>, _: Option<WorkloadView<'_>>) -> Growth<'_> {
        let if_too_large =
            if workload.details.is_size_enforced { IfTooLarge::Requeue } else { IfTooLarge::Wait };
        Growth { gated: Vec::new(), if_too_large }
    }

    /// Each write is chosen from what is stored, so that a stop can resume after any failure.
    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &StopCause<'_>) -> Vec<Write> {
        let stopping = |value: Option<&str>| json!({"annotations": {keys::STOPPING: value}});
        // The `Suspended` condition is from before the start. After the next write it could not be told from a new one.
        if self.phase == Phase::Running && self.suspension == Suspension::Confirmed {
            return vec![self.patch_status(json!({"status": {"conditions": [resumed()]}}))];
        }
        if self.phase != Phase::Stopping {
            let suspend = json!({"metadata": stopping(Some("true")), "spec": {"suspend": true}});
            return vec![self.patch(suspend).with_events([Event::normal("Stopped", why.message)])];
        }
        // Kubernetes lets no Job finish without a start time, and gives none to one that is suspended.
        if let Some(time) = &self.ending_since {
            let repair = || self.patch_status(json!({"status": {"startTime": time}}));
            return (!self.has_start_time).then(repair).into_iter().collect();
        }
        if self.may_miss_the_suspension() {
            let status = json!({"startTime": null, "conditions": [resumed()]});
            let patch = json!({"metadata": stopping(Some("true")), "status": status});
            return vec![self.patch_status(patch)];
        }
        if self.has_start_time {
            return vec![self.patch_status(json!({"status": {"startTime": null}}))];
        }
        let Some(pod_set) = &self.pod_set else {
            return Vec::new();
        };
        let original = workload.filter(|_| pod_set.template.overlay.is_started());
        let overlay = original
            .and_then(|workload| workload.details.templates.first())
            .unwrap_or(&pod_set.template);
        let count = original
            .and_then(|workload| workload.record.pod_sets().first())
            .map(|pod_set| pod_set.count);
        let mut overlay = overlay.overlay.clone();
        // A prebuilt Workload need not have the labels that the Job's selector depends on.
        if self.submission.prebuilt.is_some() {
            overlay = overlay.with_labels_of(&pod_set.template.overlay);
        }
        let mut patch = self.reshape(pod_set, &overlay.unmarked().prepared_by(None), count);
        patch["metadata"] = stopping(None);
        vec![self.patch(patch)]
    }
}

#[cfg(test)]
mod tests;
