//! How a job of any kind is started and stopped.

mod custom;
mod elastic;
mod gated;

use std::sync::Arc;

use serde_json::{Value, json};
use sluice_crds::{ReclaimablePod, keys};
use sluice_engine::{Event, IfTooLarge, OwnerReport, PodSetShape, Urgency, WorkloadRecord};

pub(super) use self::custom::CustomJob;
pub(super) use self::elastic::ElasticJob;
pub(super) use self::gated::GatedJob;
use super::matching::describes;
use super::{
    Growth, OwnedPodSet, Owner, Phase, PodSetInfo, StartContext, StopCause, Submission, wrap,
};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::adapter::PodSetChange;
use crate::kinds::overlay::{Conflict, Overlay};
use crate::kinds::pod::State;
use crate::kinds::{Job, Pod};
use crate::model::{Plan, Purpose, Write};
use crate::prepare::Preparation;

impl Job {
    fn resume(
        &self,
        infos: &[PodSetInfo],
        preparation: Option<&Preparation>,
    ) -> Result<Option<Write>, Conflict> {
        if self.pod_sets.is_empty() || self.pod_sets.len() != infos.len() {
            return Ok(None);
        }
        let changes = self.pod_sets.iter().zip(infos).map(|(pod_set, info)| {
            let placed = pod_set.template.overlay.with_pod_set_info(info)?;
            let added = Overlay::added_by(info).prepared_by(preparation);
            Ok(PodSetChange {
                added,
                ..change(pod_set, placed.prepared_by(preparation), Some(info.count))
            })
        });
        let changes = changes.collect::<Result<Vec<_>, _>>()?;
        let write = self.view.start(self.submission.object.clone(), &changes);
        Ok(write.map(|write| write.for_purpose(Purpose::Start)))
    }

    /// The pods of a started job get the prepare step in its templates, so that must be the one that is charged.
    fn has_step_of(&self, workload: WorkloadView<'_>) -> bool {
        let charged = workload.details.preparation.as_ref().filter(|copy| copy.has_step());
        // A start cannot reach every pod set of an AppWrapper.
        let overlays = self.pod_sets.iter().map(|it| &it.template.overlay);
        let mut started = overlays.filter(|it| it.is_started() || self.custom.is_none());
        self.phase != Phase::Running || started.all(|it| it.preparation().as_ref() == charged)
    }

    /// A started template is restored from the Workload, which has it as it was submitted. `guess` stands in
    /// for a template that the Workload lacks.
    fn suspend(
        &self,
        workload: Option<WorkloadView<'_>>,
        why: &StopCause,
        guess: impl Fn(&Overlay) -> Overlay,
    ) -> Vec<Write> {
        // A CRD that drops a template's metadata drops the marks of a start, and keeps its placement.
        let has_lost_marks = self.custom.is_some()
            && self.phase == Phase::Running
            && workload.is_some_and(|it| it.record.reservation().is_some())
            && !self.pod_sets.iter().any(|it| it.template.overlay.is_started());
        let restores = self.pod_sets.iter().enumerate().map(|(index, pod_set)| {
            let (own, is_prebuilt) =
                (&pod_set.template.overlay, self.submission.prebuilt.is_some());
            let original =
                workload.filter(|_| own.is_started() || has_lost_marks).and_then(|workload| {
                    let declared = workload.record.pod_sets();
                    let named = declared.iter().position(|it| it.name == pod_set.shape.name);
                    let index = named.or(is_prebuilt.then_some(index))?;
                    Some((
                        &workload.details.templates.get(index)?.overlay,
                        declared.get(index)?.count,
                    ))
                });
            let mut overlay = match original {
                Some((overlay, _)) => overlay.clone(),
                None if own.is_started() => guess(own),
                None => own.clone(),
            };
            // A prebuilt Workload need not have the labels that a Job's selector depends on.
            if is_prebuilt {
                overlay = overlay.with_labels_of(own);
            }
            change(pod_set, overlay.unmarked().prepared_by(None), original.map(|(_, count)| count))
        });
        let (job, stopped) =
            (self.submission.object.clone(), Event::normal("Stopped", &why.message));
        Vec::from_iter(self.view.stop(job, self.phase, &Vec::from_iter(restores), stopped))
    }

    fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Running)
    }

    /// Why the job is not to run, whatever its Workload says. One that cannot be read runs on if it does already.
    fn hold_cause(&self) -> Option<&'static str> {
        match self.fault() {
            _ if self.view.is_on_hold() => Some("Its owner is held by something other than Sluice"),
            Some(_) if !self.is_running() => {
                Some("Its owner cannot be queued as it is; see the owner's Events")
            }
            _ => None,
        }
    }

    /// Says what is wrong with a job that is queued.
    fn fault_warning(&self, cache: &Cache) -> Plan {
        let fault = self
            .fault()
            .filter(|_| cache.manages(&self.submission) && self.phase != Phase::Finished);
        let warning = |fault| {
            Plan::warning(
                &self.submission.object,
                "ErrWorkloadCompose",
                format!("The job cannot be queued: {fault}"),
            )
        };
        fault.map(warning).unwrap_or_default()
    }
}

fn has_gated(pods: &[&Pod]) -> bool {
    pods.iter().any(|pod| pod.is_alive() && pod.overlay.is_gated())
}

fn ready_or_succeeded(pods: &[&Pod]) -> i32 {
    super::count(
        pods.iter().filter(|pod| (pod.is_alive() && pod.is_ready) || pod.state == State::Succeeded),
    )
}

/// The size changes only under partial admission.
fn change(pod_set: &OwnedPodSet, to: Overlay, count: Option<i32>) -> PodSetChange<'_> {
    let count =
        count.filter(|count| pod_set.shape.min_count.is_some() && *count != pod_set.shape.count);
    let from = &pod_set.template.overlay;
    PodSetChange { from, to: to.writable_over(from), added: Overlay::default(), count }
}

/// Adds to a report that the owner is held. Its Workload is queued again only once it describes the owner.
fn with_hold(
    report: OwnerReport,
    cause: Option<&'static str>,
    cache: &Cache,
    owner: &dyn Owner,
    workload: &WorkloadRecord,
) -> OwnerReport {
    let is_outdated = || cache.workload(&workload.key).is_some_and(|it| !owner.is_described_by(it));
    OwnerReport {
        on_hold: Some(cause.is_some() || (workload.is_on_hold() && is_outdated())),
        hold_cause: cause,
        ..report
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
        Ok(self.pod_sets.to_vec())
    }

    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        describes(workload, self, false) && self.has_step_of(workload)
    }

    fn phase(&self) -> Phase {
        self.phase
    }

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let reclaimable = |(index, pod_set): (usize, &PodSetShape)| ReclaimablePod {
            name: pod_set.name.to_string(),
            count: self.view.reclaimable(index, pod_set.count),
        };
        let is_running = self.phase == Phase::Running && !self.pod_sets.is_empty();
        OwnerReport {
            outcome: self.view.outcome().cloned(),
            stopped: self.phase == Phase::Suspended,
            pods_ready: Some(is_running && self.view.is_ready(self.count())),
            reclaimable: workload.pod_sets().iter().enumerate().map(reclaimable).collect(),
            ..OwnerReport::default()
        }
    }

    fn is_short_of_pods(&self) -> Option<bool> {
        self.lacks_pods()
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
        let before = || {
            self.view
                .before_start(self.submission.object.clone())
                .map(|it| it.for_purpose(Purpose::Start))
        };
        Ok(Plan::of(
            resume.map(|it| before().unwrap_or_else(|| it.with_events([context.started()]))),
        ))
    }

    /// A job's pods are not gated, so only a stop keeps those that are too large from running.
    fn growth(&self, workload: WorkloadView<'_>, _: Option<WorkloadView<'_>>) -> Growth<'_> {
        let if_too_large =
            if workload.details.is_size_enforced { IfTooLarge::Requeue } else { IfTooLarge::Wait };
        Growth { gated: Vec::new(), if_too_large }
    }

    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        self.suspend(workload, why, Overlay::clone)
    }
}

#[cfg(test)]
mod tests;
