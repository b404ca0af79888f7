//! A Pod that is queued by itself. Each pod of a Deployment is one.

use std::sync::Arc;

use sluice_engine::{Outcome, OwnerReport, Urgency, WorkloadRecord};

use super::matching::describes;
use super::{OwnedPodSet, Owner, Phase, Pod, StartContext, StopCause, Submission, gates};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::overlay::Conflict;
use crate::kinds::pod::State;
use crate::model::{OwnerId, Plan, Write};

pub(super) struct PlainPod<'a> {
    pub(super) cache: &'a Cache,
    pub(super) pod: &'a Pod,
}

impl Owner for PlainPod<'_> {
    fn submission(&self) -> &Submission {
        &self.pod.submission
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        Ok(self.pod.pod_set.iter().cloned().collect())
    }

    /// A running pod's requests can only shrink, and what its containers run no longer matters.
    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        self.pod.state == State::Running || describes(workload, self, false)
    }

    fn phase(&self) -> Phase {
        if self.pod.is_terminal() {
            Phase::Finished
        } else {
            gates::phase([self.pod].into_iter(), self.cache.now())
        }
    }

    fn report(&self, _: &WorkloadRecord) -> OwnerReport {
        let reason = match self.pod.state {
            State::Succeeded => Some("Succeeded"),
            State::Failed => Some("Failed"),
            _ => None,
        };
        OwnerReport {
            outcome: reason.map(|reason| Outcome { reason, message: self.pod.message.clone() }),
            stopped: self.pod.state == State::Gated,
            pods_ready: Some(self.pod.is_ready),
            ..OwnerReport::default()
        }
    }

    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        gates::lift(context, 0, &[self.pod], |_| true)
    }

    fn stop(&self, _: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        gates::stop([self.pod].into_iter(), why, self.cache.now())
    }

    fn is_deleted_with_workload(&self) -> bool {
        true
    }

    /// The finalizer is there so that the Workload learns how the pod ended.
    fn housekeeping(&self, workload: Option<WorkloadView<'_>>) -> Plan {
        let pod = self.pod;
        let is_awaited = workload.is_some_and(|workload| workload.is_alive());
        // On a pod that is not queued, such as a StatefulSet's orphan, the finalizer was left by an older Kueue.
        if !pod.is_alive() || !pod.submission.wants_queue {
            return Plan::of(gates::remove_finalizer(pod).filter(|_| !is_awaited));
        }
        // A StatefulSet that is put in a queue would never replace an unready pod by itself, and could not start.
        let is_queued = |OwnerId { key, uid }: &OwnerId| {
            self.cache.owner(key).is_some_and(|set| set.object().uid == *uid && set.wants_queue())
        };
        if pod.parent_stateful_set.as_deref().is_some_and(is_queued) && !pod.is_ready {
            let why = "Replaced, since its StatefulSet is now in a queue";
            return Plan::of([gates::delete(pod, why, Urgency::Normal)]);
        }
        Plan::default()
    }
}
