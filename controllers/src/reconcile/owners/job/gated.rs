//! A job of a kind that has no suspend field, or one group of such a job. Its pods are gated, and are deleted to stop it.

use std::sync::Arc;

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{IfTooLarge, OwnerReport, PodSetShape, WorkloadRecord};

use super::{Job, ready_or_succeeded, with_hold};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::overlay::Conflict;
use crate::kinds::pod_set::prepared;
use crate::model::object::ObjectRef;
use crate::model::{Plan, Write};
use crate::reconcile::owners::gated_pods::GatedPods;
use crate::reconcile::owners::matching::describes;
use crate::reconcile::owners::{
    Growth, OwnedPodSet, Owner, Phase, Pod, StartContext, StopCause, Submission, gates, wrap,
};

pub(crate) struct GatedJob<'a> {
    cache: &'a Cache,
    /// Its phase is that of these pods. A group that the job no longer has wants no queue.
    job: Job,
    group: Option<u32>,
    /// Oldest first.
    pods: Vec<&'a Pod>,
}

impl<'a> GatedJob<'a> {
    pub(crate) fn new(
        cache: &'a Cache,
        job: &Job,
        group: Option<u32>,
        mut pods: Vec<&'a Pod>,
    ) -> Self {
        pods.sort_by_key(|pod| pod.submission.created);
        let mut job = job.clone();
        if job.has_groups() {
            let has_pods = pods.iter().any(|pod| pod.is_alive());
            let queue = job.submission.object.key.sibling(&job.submission.queue_name);
            // On a manager cluster no pod is ever ready, so a surge would never end.
            let is_wanted = |index| {
                (index < job.view.groups() || has_pods)
                    && !(job.view.is_surge(index) && cache.engine().dispatches(&queue))
            };
            job.submission.wants_queue &= group.map_or(job.fault().is_some(), is_wanted);
            let object = &job.submission.object;
            let original_uid = job.custom.as_ref().and_then(|it| it.original_uid.clone());
            job.submission.prebuilt = original_uid.filter(|_| group.is_some()).map(|uid| {
                object.key.sibling(&workload_name(&ObjectRef { uid, ..object.clone() }, group))
            });
        }
        if job.phase != Phase::Finished {
            job.phase = gates::phase(pods.iter().copied(), cache.now());
        }
        Self { cache, job, group, pods }
    }

    fn pods_of(&self, index: usize) -> Vec<&'a Pod> {
        self.pods.iter().copied().filter(|pod| self.pod_set_of(pod) == Some(index)).collect()
    }
}

fn workload_name(job: &ObjectRef, group: Option<u32>) -> String {
    let key = group
        .map_or(job.key.clone(), |index| job.key.sibling(&format!("{}-{index}", job.key.name)));
    wrap::workload_name(&ObjectRef { key, ..job.clone() }, None)
}

impl Owner for GatedJob<'_> {
    fn submission(&self) -> &Submission {
        &self.job.submission
    }

    fn workload_names(&self) -> Vec<String> {
        vec![workload_name(&self.job.submission.object, self.group)]
    }

    fn ownership_metadata(&self) -> Value {
        let object = &self.job.submission.object;
        let Some(index) = self.group else { return wrap::ownership_metadata(object) };
        let mut metadata = wrap::shared_ownership_metadata(object);
        metadata["annotations"][keys::GROUP_INDEX] = json!(index.to_string());
        metadata
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        self.job.pod_sets()
    }

    /// Under a reservation only the size counts, so that a rollout of another image keeps its quota. A copy
    /// stands for a Workload that has one.
    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        let record = workload.record;
        let has_same_size = |(ours, theirs): (&Arc<OwnedPodSet>, &PodSetShape)| {
            let pods = ours.shape.pod.as_ref().ok().zip(theirs.pod.as_ref().ok());
            (&ours.shape.name, ours.shape.count) == (&theirs.name, theirs.count)
                && pods.is_some_and(|(ours, theirs)| ours.same_requests(theirs))
        };
        let is_covered = || {
            let own = prepared(self.job.pod_sets.to_vec(), workload.details.preparation.as_ref());
            record.queue_name == self.job.submission.queue_name
                && own.len() == record.pod_sets().len()
                && own.iter().zip(record.pod_sets()).all(has_same_size)
        };
        self.job.fault().is_some()
            || if workload.is_reserved() || workload.details.is_copy {
                is_covered()
            } else {
                describes(workload, &self.job, false)
            }
    }

    fn phase(&self) -> Phase {
        self.job.phase
    }

    fn is_on_hold(&self) -> bool {
        self.job.hold_cause().is_some()
    }

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let up = ready_or_succeeded(&self.pods);
        let is_ready = self.job.is_running()
            && (up >= self.job.count() || self.job.view.is_ready(self.job.count()));
        let report = OwnerReport { pods_ready: Some(is_ready), ..self.job.report(workload) };
        with_hold(report, self.job.hold_cause(), self.cache, self, workload)
    }

    /// Each pod is let through by itself, since a controller may make the next only when one is ready.
    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        let mut plan = Plan::default();
        for index in 0..context.pod_set_infos.len() {
            plan.merge(gates::lift(context, index, &self.pods_of(index), |_| true)?);
        }
        for pod in
            self.pods.iter().filter(|pod| gates::is_waiting(pod) && self.pod_set_of(pod).is_none())
        {
            plan.merge(gates::not_covered(pod, "it belongs to none of its job's pod sets"));
        }
        Ok(plan)
    }

    fn stop(&self, _: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        gates::stop(self.pods.iter().copied().filter(|pod| pod.is_ungated()), why, self.cache.now())
    }

    fn pod_set_of(&self, pod: &Pod) -> Option<usize> {
        let role = pod
            .overlay
            .pod_set()
            .filter(|_| pod.is_ungated())
            .or(self.job.view.role_of(&pod.overlay))?;
        self.job.pod_sets.iter().position(|it| *it.shape.name == *role)
    }

    /// The job is of no use without all of its pods, so it is queued again if one of them cannot be covered.
    fn growth(&self, workload: WorkloadView<'_>, _: Option<WorkloadView<'_>>) -> Growth<'_> {
        let mut growth = Growth::default();
        for (index, pod_set) in workload.record.pod_sets().iter().enumerate() {
            let pods = GatedPods::new(
                self.cache,
                workload.record,
                index,
                &self.pods_of(index),
                pod_set.live_count(),
                |_| true,
            );
            growth.gated.extend(pods.placed);
            if !pods.too_large.is_empty() {
                growth.if_too_large = IfTooLarge::Requeue;
            }
        }
        growth
    }

    fn housekeeping(&self, _: Option<WorkloadView<'_>>) -> Plan {
        if self.group.is_none() { self.job.fault_warning(self.cache) } else { Plan::default() }
    }
}
