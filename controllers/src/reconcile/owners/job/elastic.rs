//! A Job that may be resized while it runs. Its pods are made gated, and let through as quota covers them.

use std::sync::Arc;

use sluice_crds::ReclaimablePod;
use sluice_engine::{IfTooLarge, OwnerReport, WorkloadRecord};

use super::{Job, has_gated};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::overlay::Conflict;
use crate::kinds::pod::State;
use crate::model::{Plan, Write};
use crate::reconcile::owners::gated_pods::GatedPods;
use crate::reconcile::owners::matching::describes;
use crate::reconcile::owners::resize::Size;
use crate::reconcile::owners::{
    Growth, MAIN, OwnedPodSet, Owner, Phase, Pod, StartContext, StopCause, Submission, gates, wrap,
};

pub(crate) struct ElasticJob<'a> {
    cache: &'a Cache,
    job: Job,
    /// Oldest first.
    pods: Vec<&'a Pod>,
}

impl<'a> ElasticJob<'a> {
    pub(crate) fn new(cache: &'a Cache, job: Job, mut pods: Vec<&'a Pod>) -> Self {
        pods.sort_by_key(|pod| pod.submission.created);
        Self { cache, job, pods }
    }

    /// The Job's size, less the pods that it will never make again. A slice asks for more if `completions` grows.
    fn wanted(&self) -> i32 {
        let count = self.job.count();
        (count - self.job.view.reclaimable(0, count)).max(count.min(1))
    }

    fn gated_pods(&self, workload: &WorkloadRecord) -> GatedPods<'a> {
        GatedPods::new(self.cache, workload, 0, &self.pods, self.job.count(), |_| true)
    }
}

impl Owner for ElasticJob<'_> {
    fn submission(&self) -> &Submission {
        &self.job.submission
    }

    fn workload_names(&self) -> Vec<String> {
        wrap::slice_names(&self.job.submission, false)
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        let sized = |pod_set: &Arc<OwnedPodSet>| match self.wanted() {
            wanted if wanted == pod_set.shape.count => pod_set.clone(),
            wanted => Arc::new(pod_set.resized(MAIN, wanted)),
        };
        Ok(self.job.pod_sets.iter().map(sized).collect())
    }

    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        describes(workload, self, workload.is_reserved()) && self.job.has_step_of(workload)
    }

    fn phase(&self) -> Phase {
        match self.job.phase {
            Phase::Running if has_gated(&self.pods) => Phase::Starting,
            phase => phase,
        }
    }

    /// Reclaimed pods could not be had back when the Job grows again, so it shrinks instead.
    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let covered =
            workload.pod_sets().first().map_or(0, |pod_set| pod_set.count).min(self.job.count());
        // A pod that waits for more quota is no reason to time out those that run.
        let waiting = i32::try_from(self.gated_pods(workload).too_large.len()).unwrap_or(0);
        let needed = (covered - waiting).max(covered.min(1));
        let pods_ready = Some(self.job.phase == Phase::Running && self.job.view.is_ready(needed));
        let reclaimable = vec![ReclaimablePod { name: MAIN.to_owned(), count: 0 }];
        OwnerReport { pods_ready, reclaimable, ..self.job.report(workload) }
    }

    fn is_short_of_pods(&self) -> Option<bool> {
        self.job.is_short_of_pods()
    }

    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        if self.job.phase != Phase::Running {
            return self.job.start(context);
        }
        let (next, mut plan) = gates::select_covered(context, 0, &self.pods, |_| true);
        // The Job controller removes the pods that a smaller Job has no use for.
        let running = self.pods.iter().filter(|pod| pod.is_alive() && pod.state == State::Running);
        let room = usize::try_from(self.job.count()).unwrap_or(0).saturating_sub(running.count());
        plan.writes.extend(next.into_iter().take(room).map(|pod| gates::ungate(pod, &pod.overlay)));
        Ok(plan)
    }

    /// The Job's slices are made from the template, so what is added to its pods is reserved in place.
    fn growth(&self, workload: WorkloadView<'_>, _: Option<WorkloadView<'_>>) -> Growth<'_> {
        let gated_pods = self.gated_pods(workload.record);
        let if_too_large =
            if gated_pods.is_stalled() { IfTooLarge::Requeue } else { IfTooLarge::Wait };
        Growth { gated: gated_pods.placed, if_too_large }
    }

    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        self.job.stop(workload, why)
    }

    fn size(&self, workload: WorkloadView<'_>) -> Option<Size> {
        let occupying = self.pods.iter().filter(|pod| pod.occupies(self.cache.now()));
        let occupied = occupying.count().try_into().ok()?;
        // The pods that Kueue has reclaimed would be taken off a smaller count again. A slice has none.
        let needs_slice = workload.record.pod_sets().iter().any(|it| it.live_count() < it.count);
        Some(Size { pod_set: 0, wanted: self.wanted(), occupied, needs_slice })
    }
}
