//! A Job that may be resized while it runs. Its pods are made gated, and let through as quota covers them.

use std::sync::Arc;

use jiff::Timestamp;
use sluice_engine::{OwnerReport, WorkloadRecord};

use super::Job;
use crate::cache::WorkloadView;
use crate::owners::overlay::Conflict;
use crate::owners::resize::Size;
use crate::owners::{
    Launch, OwnedPodSet, Owner, Phase, Pod, Submission, Why, gates, pod_set, wrap,
};
use crate::reconcile::Plan;
use crate::writer::Write;

pub(in crate::owners) struct ElasticJob<'a> {
    job: &'a Job,
    /// Oldest first.
    pods: Vec<&'a Pod>,
    now: Timestamp,
}

impl<'a> ElasticJob<'a> {
    pub(in crate::owners) fn new(
        job: &'a Job,
        pods: impl Iterator<Item = &'a Pod>,
        now: Timestamp,
    ) -> Self {
        let mut pods: Vec<_> = pods.collect();
        pods.sort_by_key(|pod| pod.submission.created);
        Self { job, pods, now }
    }

    fn count(&self) -> i32 {
        self.job.pod_set.as_ref().map_or(0, |pod_set| pod_set.shape.count)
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
        self.job.pod_sets()
    }

    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        pod_set::describes(workload, self, workload.record.reservation().is_some())
            && self.job.has_step_of(workload)
    }

    fn phase(&self) -> Phase {
        let has_gated_pods = self.pods.iter().any(|pod| pod.is_alive() && pod.overlay.is_gated());
        if self.job.phase == Phase::Running && has_gated_pods {
            Phase::Starting
        } else {
            self.job.phase
        }
    }

    /// Reclaimed pods could not be had back when the Job grows again, so none are reported.
    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let covered =
            workload.pod_sets().first().map_or(0, |pod_set| pod_set.count).min(self.count());
        let pods_ready =
            Some(self.job.phase == Phase::Running && self.job.progress.is_ready(covered));
        OwnerReport { pods_ready, reclaimable: Vec::new(), ..self.job.report(workload) }
    }

    fn is_short_of_pods(&self) -> Option<bool> {
        self.job.is_short_of_pods()
    }

    fn start(&self, launch: &Launch<'_>) -> Result<Plan, Conflict> {
        if self.job.phase != Phase::Running {
            return self.job.start(launch);
        }
        let capacity =
            launch.placements.first().map_or(0, |placement| placement.capacity.min(self.count()));
        Ok(Plan::of(
            gates::next_in_line(&self.pods, capacity, |_| true)
                .into_iter()
                .map(|pod| gates::ungate(pod, &pod.overlay)),
        ))
    }

    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &Why<'_>) -> Vec<Write> {
        self.job.stop(workload, why)
    }

    fn size(&self, _: WorkloadView<'_>) -> Option<Size> {
        let occupied =
            self.pods.iter().filter(|pod| pod.occupies(self.now)).count().try_into().ok()?;
        self.job.pod_set.as_ref().map(|pod_set| Size {
            wanted: pod_set.shape.count,
            occupied,
            has_larger_pods: false,
        })
    }
}
