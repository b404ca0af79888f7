//! A Spark application: one Workload, owned by the driver pod, for the driver and its executors.
//!
//! Executors are made only once the driver runs, so their pod set starts as an estimate ([`Sizing`]).
//! No gate is lifted because of the estimate: each real pod is checked against the reservation.

mod allocation;
mod housekeeping;

use std::sync::Arc;

use serde_json::json;
use sluice_crds::keys;
use sluice_engine::{IfTooLarge, OwnerReport, PodSetShape, Requests, WorkloadRecord};

use self::allocation::PendingSlice;
use super::gated_pods::GatedPods;
use super::plain_pod::PlainPod;
use super::replica_size::ReplicaSizer;
use super::resize::Size;
use super::{
    Growth, OwnedPodSet, Owner, Phase, Pod, StartContext, StopCause, Submission, count, gates,
    is_pending_slice, wrap,
};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::overlay::Conflict;
use crate::kinds::pod::State;
use crate::kinds::spark::applications::ApplicationState;
use crate::kinds::spark::sizing::{ExecutorCounts, Sizing};
use crate::model::{Plan, Write};
use crate::scope::{DRIVER, EXECUTOR};

/// The indexes of the two pod sets in a Workload.
const DRIVER_SET: usize = 0;
const EXECUTOR_SET: usize = 1;

pub(super) struct Application<'a> {
    cache: &'a Cache,
    driver: &'a Pod,
    /// Oldest first.
    executors: Vec<&'a Pod>,
    /// The pods that name the driver as their controller and may not use its quota, each with why.
    foreign_pods: Vec<(&'a Pod, &'static str)>,
    app_state: Option<&'a ApplicationState>,
}

impl<'a> Application<'a> {
    /// `None` unless the pod is a driver.
    pub(super) fn new(cache: &'a Cache, driver: &'a Pod) -> Option<Self> {
        let own = driver.spark.as_ref().filter(|spark_pod| spark_pod.is_driver())?;
        let (mut executors, mut foreign_pods) = (Vec::new(), Vec::new());
        for pod in cache.pods().of(&driver.owner) {
            match pod.spark.as_ref().filter(|spark_pod| !spark_pod.is_driver()) {
                None => {}
                Some(_) if pod.owner_uid != driver.owner_uid => {
                    foreign_pods.push((pod, "its driver is gone, and another has taken the name"));
                }
                Some(spark_pod) if spark_pod.submitter != own.submitter => {
                    foreign_pods
                        .push((pod, "its submitter is not that of the driver that it names"));
                }
                Some(_) => executors.push(pod),
            }
        }
        executors.sort_by_key(|pod| (pod.submission.created, executor_id(pod)));
        let app_state = cache.spark().app_state(&driver.object().key);
        Some(Self { cache, driver, executors, foreign_pods, app_state })
    }

    fn sizing(&self) -> Option<&'a Sizing> {
        self.app_state?.sizing.parsed()
    }

    fn pods(&self) -> impl Iterator<Item = &'a Pod> + Clone {
        self.executors.iter().copied().chain([self.driver])
    }

    fn alive_executors(&self) -> impl Iterator<Item = &'a Pod> {
        self.executors.iter().copied().filter(|pod| pod.is_alive())
    }

    /// Whether the driver has the `SPARK_STARTED` annotation, which outlasts both the executors and a restart
    /// of the operator.
    fn is_marked_as_started(&self) -> bool {
        let driver = self.driver.spark.as_ref().and_then(|spark_pod| spark_pod.driver.as_ref());
        driver.is_some_and(|driver| driver.has_made_executors)
    }

    /// Spark makes its initial executors a few at a time, so the first one alone proves nothing.
    fn has_made_executors(&self, counts: ExecutorCounts) -> bool {
        self.is_marked_as_started()
            || count(self.executors.iter()) >= counts.initial
            || self.executors.iter().any(|pod| executor_id(pod) >= counts.initial)
            || self.app_state.is_some_and(|app_state| app_state.has_scaled_down)
    }

    fn wanted(&self) -> Option<i32> {
        let counts = self.sizing()?.executors;
        if self.driver.state != State::Running {
            return Some(counts.initial);
        }
        let alive = count(self.alive_executors());
        Some(allocation::wanted(counts, alive, self.has_made_executors(counts)))
    }

    /// The number of executors for a Workload that holds no quota yet.
    fn to_ask_for(&self) -> Option<i32> {
        let engine = self.cache.engine();
        let executors = |record: &WorkloadRecord| Some(record.pod_sets().get(EXECUTOR_SET)?.count);
        let mut records = self.cache.workloads_of(&self.driver.owner).map(|it| it.record);
        let slice = records.find(|it| !it.is_finished() && is_pending_slice(self.cache, it));
        let pending = slice.and_then(|slice| {
            Some(PendingSlice {
                reserved: executors(engine.workload(slice.replaces.as_ref()?)?)?,
                asked: executors(slice)?,
                was_passed_over: engine.was_passed_over(&slice.key),
            })
        });
        Some(allocation::to_ask_for(self.wanted()?, pending))
    }

    fn sizer(&self) -> ReplicaSizer<'_> {
        ReplicaSizer::new(self.cache, &self.driver.submission, &self.executors)
    }

    /// A real executor if all are alike, and else the estimate, as for those of resource profiles.
    fn model(&self) -> Option<Arc<OwnedPodSet>> {
        self.sizer().typical().cloned().or_else(|| self.estimate())
    }

    fn gated_pods(&self, workload: &WorkloadRecord) -> GatedPods<'a> {
        GatedPods::new(self.cache, workload, EXECUTOR_SET, &self.executors, i32::MAX, |_| true)
    }

    fn estimate(&self) -> Option<Arc<OwnedPodSet>> {
        let spec = self.app_state?.template.parsed()?.pod(self.sizing()?);
        let template = json!({"spec": spec});
        Some(Arc::new(OwnedPodSet::of_pod(EXECUTOR, template, keys::POD_GROUP_POD_INDEX)))
    }

    fn start_executors(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        // With no place reserved, an executor is not too large. It waits for a slice.
        let Some(info) = context.pod_set_infos.get(EXECUTOR_SET).filter(|it| it.capacity > 0)
        else {
            return Ok(Plan::default());
        };
        // An executor that rules out the reserved flavor is no reason to end the driver.
        let conflict = |pod: &Pod| pod.overlay.with_pod_set_info(info).err();
        let mut plan =
            gates::lift(context, EXECUTOR_SET, &self.executors, |pod| conflict(pod).is_none())?;
        for pod in self.alive_executors().filter(|pod| pod.state == State::Gated) {
            let told = conflict(pod).map(|why| gates::not_covered(pod, &why.to_string()));
            plan.merge(told.unwrap_or_default());
        }
        Ok(plan)
    }
}

impl Owner for Application<'_> {
    fn submission(&self) -> &Submission {
        &self.driver.submission
    }

    fn workload_names(&self) -> Vec<String> {
        wrap::slice_names(&self.driver.submission, true)
    }

    fn is_sized(&self) -> bool {
        self.sizing().is_some() && self.app_state.is_some_and(|it| it.template.parsed().is_some())
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        let (driver, executors) = (self.driver.pod_set.as_ref().zip(self.to_ask_for()))
            .ok_or("its spark.properties have not been read")?;
        let model = self.model().ok_or("its executors' pod template has not been read")?;
        Ok(vec![Arc::new(driver.resized(DRIVER, 1)), Arc::new(model.resized(EXECUTOR, executors))])
    }

    fn added_to(&self, pod_set: &PodSetShape) -> Requests {
        if *pod_set.name == *EXECUTOR {
            self.sizer().added_to(pod_set)
        } else {
            Requests::default()
        }
    }

    fn pod_set_of(&self, pod: &Pod) -> Option<usize> {
        Some(if pod.object() == self.driver.object() { DRIVER_SET } else { EXECUTOR_SET })
    }

    /// A driver cannot queue again, so one that has ever had an executor run is never given up.
    fn growth(&self, workload: WorkloadView<'_>, slice: Option<WorkloadView<'_>>) -> Growth<'_> {
        let mut gated_pods = self.gated_pods(workload.record);
        if !gated_pods.is_stalled_despite(self.cache, slice) {
            return Growth::default();
        }
        // One executor is enough to go on with.
        gated_pods.placed.truncate(1);
        let is_its_first = gated_pods.placed.iter().any(|pod| executor_id(pod) == 1);
        let if_too_large =
            if is_its_first { IfTooLarge::EndIfDeadlocked } else { IfTooLarge::YieldIfDeadlocked };
        Growth { gated: gated_pods.placed, if_too_large }
    }

    /// Under a reservation, a change in the executors is met by [`Owner::size`] and restarts nothing.
    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        let (record, submission) = (workload.record, &self.driver.submission);
        let [driver, executor] = record.pod_sets() else {
            return false;
        };
        let has_its_executors = || {
            self.to_ask_for().is_none_or(|wanted| executor.count == wanted)
                && self
                    .model()
                    .is_none_or(|model| self.sizer().is_asked_by(workload, executor, model))
        };
        record.queue_name == submission.queue_name
            && record.max_execution_seconds == submission.max_execution_seconds
            && (self.driver.state != State::Gated
                || driver.pod.as_ref().ok() == self.driver.shape())
            && (workload.is_reserved() || has_its_executors())
    }

    fn phase(&self) -> Phase {
        if self.driver.is_terminal() {
            Phase::Finished
        } else {
            gates::phase(self.pods(), self.cache.now())
        }
    }

    /// The driver's report is the application's, but the quota outlasts any executor that still runs.
    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let report = PlainPod { cache: self.cache, pod: self.driver }.report(workload);
        let is_vacated = !self.alive_executors().any(Pod::is_ungated);
        OwnerReport { outcome: report.outcome.filter(|_| is_vacated), ..report }
    }

    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        match self.driver.state {
            State::Running => self.start_executors(context),
            _ => gates::lift(context, DRIVER_SET, &[self.driver], |_| true),
        }
    }

    fn stop(&self, _: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        gates::stop(self.pods().filter(|pod| !pod.is_terminal()), why, self.cache.now())
    }

    fn size(&self, workload: WorkloadView<'_>) -> Option<Size> {
        let (record, now) = (workload.record, self.cache.now());
        let app_state = self.app_state.filter(|_| self.driver.is_alive())?;
        let stopping = self.executors.iter().filter(|pod| pod.is_deleting() && pod.occupies(now));
        let held = self.alive_executors().count() + stopping.count().max(app_state.vacancies(now));
        let reserved = record.pod_sets().get(EXECUTOR_SET)?.count;
        Some(Size {
            pod_set: EXECUTOR_SET.try_into().ok()?,
            wanted: self.wanted()?,
            occupied: held.try_into().unwrap_or(i32::MAX).min(reserved),
            needs_slice: !self.gated_pods(record).too_large.is_empty(),
        })
    }

    fn is_deleted_with_workload(&self) -> bool {
        true
    }

    fn housekeeping(&self, _: Option<WorkloadView<'_>>) -> Plan {
        self.plan_housekeeping()
    }
}

fn executor_id(pod: &Pod) -> i32 {
    pod.spark.as_ref().map_or(0, |spark_pod| spark_pod.executor_id)
}
