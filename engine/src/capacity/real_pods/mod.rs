//! The charge follows the real pods.
//!
//! A Workload is admitted on an estimate. From then on it is charged the larger of its reservation
//! and what its pods request, and [`resizing`] brings the reservation to that size or ends it. Pods
//! that no reservation covers any more are charged by themselves, as leftovers.

mod charge;
mod coverage;
mod deadlock;
mod resizing;
mod too_large;

use jiff::Timestamp;
use sluice_crds::Admission;

pub(crate) use self::charge::{pair_for, real_usage, stored_usage};
pub use self::coverage::PodSetQuota;
pub(crate) use self::deadlock::Concession;
pub(crate) use self::resizing::{Excess, SizeVerdict};
pub(crate) use self::too_large::{PODS_TOO_LARGE, TooLarge};
use super::{Capacity, Reservation};
use crate::catalog::Catalog;
use crate::model::{Name, Requests, WorkloadId, WorkloadRecord};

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
    /// The owner's controller runs more pods than the owner declares.
    pub has_extra_pods: bool,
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

#[derive(Clone, Debug)]
pub(crate) struct RealPodsState {
    pub(crate) pods: RealPods,
    pub(crate) verdict: Option<SizeVerdict>,
    /// The pods are as this operator found them. Its configuration may charge them more than the last one did.
    pub(crate) is_from_before: bool,
}

/// An admitted Workload whose pods are known, and all that the verdict on its size depends on.
pub(crate) struct Running<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) capacity: &'a Capacity,
    pub(crate) now: Timestamp,
    pub(crate) id: WorkloadId,
    pub(crate) record: &'a WorkloadRecord,
    pub(crate) held: &'a Reservation,
    pub(crate) is_promised: bool,
    pub(crate) accepted: &'a Admission,
    pub(crate) real: &'a RealPodsState,
}

impl Running<'_> {
    pub(crate) fn may_requeue(&self) -> bool {
        self.real.pods.if_too_large == IfTooLarge::Requeue
    }
}

impl RealPodSet {
    fn alive(&self) -> Requests {
        self.running.plus(&self.gated)
    }
}

impl RealPods {
    pub(crate) fn has_gated(&self) -> bool {
        self.pod_sets.iter().any(|pod_set| pod_set.gated.pods > 0)
    }

    fn pod_set(&self, name: &str) -> Option<&RealPodSet> {
        self.pod_sets.iter().find(|pod_set| *pod_set.name == *name)
    }
}
