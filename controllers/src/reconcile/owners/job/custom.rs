//! A job of a kind from a CRD that has a suspend field. Some of its pods may be gated all the same: those
//! of an elastic job, and those that would otherwise have been queued by themselves.

use std::sync::Arc;

use serde_json::Value;
use sluice_engine::{IfTooLarge, OwnerReport, PodSetShape, WorkloadRecord};

use super::{Job, has_gated, ready_or_succeeded, with_hold};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::overlay::Conflict;
use crate::kinds::pod::Filing;
use crate::model::{Plan, Write};
use crate::reconcile::owners::children::without_flavors;
use crate::reconcile::owners::gated_pods::GatedPods;
use crate::reconcile::owners::matching::describes;
use crate::reconcile::owners::resize::Size;
use crate::reconcile::owners::{
    Growth, OwnedPodSet, Owner, Phase, Pod, StartContext, StopCause, Submission, count, gates, wrap,
};

pub(crate) struct CustomJob<'a> {
    cache: &'a Cache,
    job: Job,
    /// Oldest first.
    pods: Vec<&'a Pod>,
}

impl<'a> CustomJob<'a> {
    pub(crate) fn new(cache: &'a Cache, job: Job, mut pods: Vec<&'a Pod>) -> Self {
        pods.sort_by_key(|pod| pod.submission.created);
        Self { cache, job, pods }
    }

    fn pods_of(&self, declared: &[PodSetShape], index: usize) -> Vec<&'a Pod> {
        let index_of = |pod: &Pod| {
            let labelled =
                || declared.iter().position(|it| Some(&*it.name) == pod.overlay.pod_set());
            self.pod_set_of(pod).or_else(labelled).unwrap_or(0)
        };
        self.pods.iter().copied().filter(|pod| index_of(pod) == index).collect()
    }

    fn gated_pods(&self, workload: &WorkloadRecord) -> Vec<GatedPods<'a>> {
        let declared = workload.pod_sets();
        let of_pod_set = |(index, pod_set): (usize, &PodSetShape)| {
            GatedPods::new(
                self.cache,
                workload,
                index,
                &self.pods_of(declared, index),
                pod_set.live_count(),
                |_| true,
            )
        };
        if has_gated(&self.pods) {
            declared.iter().enumerate().map(of_pod_set).collect()
        } else {
            Vec::new()
        }
    }

    /// The job's own report, which needs no matching.
    fn progress(&self, workload: &WorkloadRecord) -> OwnerReport {
        let mut report = self.job.report(workload);
        // An elastic job's pods that wait for more quota are no reason to time out those that run.
        let covered = workload
            .pod_sets()
            .iter()
            .zip(&self.job.pod_sets)
            .map(|(theirs, ours)| theirs.count.min(ours.shape.count));
        let up = ready_or_succeeded(&self.pods);
        if self.job.phase == Phase::Running && up > 0 && up >= covered.fold(0, i32::saturating_add)
        {
            report.pods_ready = Some(true);
        }
        report
    }
}

impl Owner for CustomJob<'_> {
    fn submission(&self) -> &Submission {
        &self.job.submission
    }

    fn workload_names(&self) -> Vec<String> {
        if self.job.is_elastic() {
            wrap::slice_names(&self.job.submission, false)
        } else {
            self.job.workload_names()
        }
    }

    fn ownership_metadata(&self) -> Value {
        self.job.ownership_metadata()
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        self.job.pod_sets()
    }

    /// A job that runs is not stopped because its size is worked out anew: under a Workload that Kueue sized,
    /// or after an edit of the object that it refers to. Its real pods are charged in any case.
    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        let Job { submission, custom, .. } = &self.job;
        let has_reference = custom.as_ref().is_some_and(|it| it.reference.is_some());
        let is_settled = self.job.is_running()
            && workload.is_reserved()
            && workload.record.queue_name == submission.queue_name
            && (has_reference || !workload.details.is_size_enforced);
        let any_size = self.job.is_elastic() && workload.is_reserved();
        is_settled
            || self.job.fault().is_some()
            || (describes(workload, &self.job, any_size) && self.job.has_step_of(workload))
    }

    fn phase(&self) -> Phase {
        match self.job.phase {
            Phase::Running if has_gated(&self.pods) => Phase::Starting,
            phase => phase,
        }
    }

    fn is_on_hold(&self) -> bool {
        self.job.hold_cause().is_some()
    }

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        with_hold(self.progress(workload), self.job.hold_cause(), self.cache, self, workload)
    }

    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        if self.job.phase != Phase::Running {
            return self.job.start(context);
        }
        let (declared, mut plan) = (context.workload.record.pod_sets(), Plan::default());
        for index in 0..declared.len() {
            let pods = self.pods_of(declared, index);
            // Anybody can make a pod for the job, so one that cannot be placed is no reason to end it.
            match gates::lift(context, index, &pods, |_| true) {
                Ok(lifts) => plan.merge(lifts),
                Err(conflict) => {
                    let waiting = pods.iter().filter(|pod| gates::is_waiting(pod));
                    waiting
                        .for_each(|pod| plan.merge(gates::not_covered(pod, &conflict.to_string())));
                }
            }
        }
        Ok(plan)
    }

    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        self.job.suspend(workload, why, |started| without_flavors(self.cache, started))
    }

    /// One pod set changes size at a time. A slice must cover the pods that are stopping, so those come first.
    fn size(&self, workload: WorkloadView<'_>) -> Option<Size> {
        let (declared, own) = (workload.record.pod_sets(), &self.job.pod_sets);
        let has_same_names =
            declared.iter().map(|it| &it.name).eq(own.iter().map(|it| &it.shape.name));
        if !self.job.is_elastic() || self.job.fault().is_some() || !has_same_names {
            return None;
        }
        let sizes = (0..).zip(own).map(|(pod_set, own): (u8, _)| {
            let pods = self.pods_of(declared, pod_set.into());
            let occupied = count(pods.iter().filter(|pod| pod.occupies(self.cache.now())));
            Size { pod_set, wanted: own.shape.count, occupied, needs_slice: false }
        });
        let rank = |(size, theirs): &(Size, &PodSetShape)| {
            (size.occupied <= size.wanted, size.wanted <= theirs.count, size.wanted == theirs.count)
        };
        sizes.zip(declared).min_by_key(rank).map(|(size, _)| size)
    }

    /// A pod that has no marks is taken for one of the first pod set that is as large, or else large enough.
    fn pod_set_of(&self, pod: &Pod) -> Option<usize> {
        let namespace = &self.job.submission.object.key.namespace;
        let estimates = || {
            let shapes = self
                .job
                .pod_sets
                .iter()
                .map(|it| it.shape.pod.as_ref().ok().filter(|_| it.shape.count > 0));
            shapes.map(|shape| self.cache.engine().estimate(namespace, shape?))
        };
        pod.overlay.pod_set().is_none().then_some(())?;
        let equal = estimates().position(|it| it.as_ref() == Some(&pod.requests));
        equal.or_else(|| estimates().position(|it| it.is_some_and(|it| it.covers(&pod.requests))))
    }

    fn growth(&self, workload: WorkloadView<'_>, slice: Option<WorkloadView<'_>>) -> Growth<'_> {
        let gated_pods = self.gated_pods(workload.record);
        let is_too_large = |it: &GatedPods<'_>| !it.too_large.is_empty() && !it.is_stalled();
        let if_too_large = match gated_pods.iter().any(is_too_large) && self.job.is_elastic() {
            true => IfTooLarge::Wait,
            false => self.job.growth(workload, slice).if_too_large,
        };
        Growth { gated: gated_pods.into_iter().flat_map(|it| it.placed).collect(), if_too_large }
    }

    fn housekeeping(&self, _: Option<WorkloadView<'_>>) -> Plan {
        let (job, now) = (&self.job, self.cache.now());
        let mut plan = job.fault_warning(self.cache);
        if !self.cache.manages(&job.submission) || job.submission.is_deleting {
            return plan;
        }
        if job.phase == Phase::Suspended && job.fault().is_some() {
            plan.writes.extend(job.view.repair(job.submission.object.clone()));
        }
        if job.has_left_its_pods(now) && !self.job.is_running() {
            let why = StopCause {
                reason: "NotAdmitted".to_owned(),
                message: "The job that it ran for is suspended".into(),
            };
            let lifted = self
                .pods
                .iter()
                .copied()
                .filter(|pod| pod.filing == Filing::Name && pod.is_ungated());
            plan.writes.extend(gates::stop(lifted, &why, now));
        }
        plan
    }
}
