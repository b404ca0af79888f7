//! The charge follows the real pods.
//!
//! A Workload is admitted on an estimate. From then on it is charged the larger of its reservation
//! and what its pods request, and [`resizing`] brings the reservation to that size or ends it. Pods
//! that no reservation covers any more are charged by themselves, as a [`Leftover`].

mod charge;
mod coverage;
mod deadlock;
#[path = "../../queueing/stand_in.rs"]
mod leftover;
#[path = "../../model/requests.rs"]
mod requests;
mod resizing;
mod too_large;

pub use self::coverage::PodSetQuota;
pub use self::leftover::Leftover;
pub(crate) use self::leftover::LeftoverMark;
pub(crate) use self::requests::RESOURCE_CLAIMS;
pub use self::requests::{AddedRequests, Requests};
pub(crate) use self::resizing::SizeVerdict;
pub(crate) use self::too_large::PODS_TOO_LARGE;
use crate::{Engine, Name, ObjectKey};

/// The pods that run, or wait to, under one Workload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RealPods {
    pub pod_sets: Vec<RealPodSet>,
    pub if_too_large: IfTooLarge,
    /// The owner is stopped, with nothing running.
    pub is_stopped: bool,
    /// A pod has been terminating for longer than a stop usually takes.
    pub is_slow_to_stop: bool,
    /// The owner has let go of pods that still run, and has replaced them. They are charged as leftovers.
    pub has_replaced_leftovers: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RealPodSet {
    pub name: Name,
    pub running: Requests,
    /// Terminating, and within their grace period.
    pub stopping: Requests,
    /// The gated pods that will run once the reservation has room for them.
    pub gated: Requests,
    /// The running and gated pods do not all request the same.
    pub is_mixed: bool,
}

/// What becomes of work whose pods need more than is reserved, when the difference does not fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfTooLarge {
    /// What runs goes on, and what is gated waits.
    #[default]
    Wait,
    /// The Workload is evicted, and queues again at its real size.
    Requeue,
    /// The work would not survive an eviction. If nothing but such work is in its way, it gives back what is
    /// reserved for the pods that cannot run.
    YieldIfDeadlocked,
    /// As `YieldIfDeadlocked`, and the Workload is evicted if that is not enough.
    EndIfDeadlocked,
}

#[derive(Debug)]
pub(crate) struct RealPodsState {
    pub(crate) pods: RealPods,
    pub(crate) verdict: Option<SizeVerdict>,
    /// The pods are as this operator found them. Its configuration may charge them more than the last one did.
    is_from_before: bool,
}

impl RealPodSet {
    fn alive(&self) -> Requests {
        self.running.plus(&self.gated)
    }
}

impl RealPods {
    fn pod_set(&self, name: &str) -> Option<&RealPodSet> {
        self.pod_sets.iter().find(|pod_set| *pod_set.name == *name)
    }
}

impl Engine {
    /// For a Workload with a stored reservation, whose owner the caller starts and stops. Such a
    /// Workload keeps its quota until that owner has stopped, also when it is deactivated.
    pub fn set_real_pods(&mut self, key: &ObjectKey, pods: Option<RealPods>) {
        let Some(&id) = self.workload_ids.get(key) else {
            return;
        };
        let entry = &mut self.workloads[id];
        if entry.real.as_ref().map(|real| &real.pods) == pods.as_ref() {
            return;
        }
        let verdict = entry.real.take().and_then(|real| real.verdict);
        entry.real = pods
            .map(|pods| Box::new(RealPodsState { pods, verdict, is_from_before: !self.started }));
        if entry.record.reservation().is_some() {
            self.update_state(id);
            self.relink_slices(key);
        }
    }
}
