//! The eviction of work whose real pods do not fit, and the size at which it queues again.

use jiff::Timestamp;
use sluice_crds::{Admission, Quantity};

use super::charge::reserved;
use super::{AddedRequests, RealPodSet, RealPods, Requests, SizeVerdict};
use crate::capacity::reservation::Reservation;
use crate::model::conditions::whole_seconds;
use crate::queueing::entry::Entry;
use crate::{Engine, WorkloadRecord};

/// The reason of the eviction.
pub(crate) const PODS_TOO_LARGE: &str = "PodsTooLarge";
pub(super) const SLOW_TO_STOP: &str = "A terminating pod was replaced before it had stopped, and the two do not fit together. With podReplacementPolicy: Failed, a Job waits for such a pod";
pub(super) const LET_GO: &str = "A pod that the Job no longer controls, as after a change of its labels, still runs, and does not fit beside its replacement";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TooLarge {
    pub(crate) decided: Timestamp,
    pub(crate) message: String,
    /// What the Workload must ask for, on top of its templates, when it queues again.
    pub(crate) added: AddedRequests,
}

impl Engine {
    /// Whether the pods are as their templates say, and exceed the reservation only because the queue
    /// covers a further resource or the operator's configuration has changed.
    pub(super) fn have_only_rules_changed(&self, entry: &Entry, accepted: &Admission) -> bool {
        let Some(real) = &entry.real else { return false };
        accepted.pod_set_assignments.iter().all(|assignment| {
            let template =
                entry.record.pod_set(&assignment.name).and_then(|it| it.pod.as_ref().ok());
            template.zip(real.pods.pod_set(&assignment.name)).is_none_or(|(template, pods)| {
                let reserved = reserved(&entry.record, assignment);
                let declared =
                    Requests::of_pod(template, &self.settings.resources).scaled_to(reserved.pods);
                pods.gated.pods == 0
                    && pods.running.beyond(&reserved).amounts().all(|(name, _)| {
                        pods.running.get(name) <= declared.get(name)
                            && (real.is_from_before || !assignment.flavors.contains_key(&**name))
                    })
            })
        })
    }

    pub(super) fn too_large(
        &self,
        entry: &Entry,
        held: &Reservation,
        accepted: &Admission,
        pods: &RealPods,
    ) -> SizeVerdict {
        let mut facts = Vec::new();
        for assignment in &accepted.pod_set_assignments {
            let real = pods.pod_set(&assignment.name).map(RealPodSet::alive).unwrap_or_default();
            let reserved = reserved(&entry.record, assignment);
            facts.extend(real.beyond(&reserved).amounts().map(|(name, _)| {
                let [real, reserved] =
                    [&real, &reserved].map(|it| Quantity::from_amount(name, it.get(name)));
                let pod_set = &assignment.name;
                format!("{real} of {name} in pod set {pod_set}, where {reserved} is reserved")
            }));
        }
        let message =
            format!("Its pods request {}, and the difference does not fit", facts.join(", and "));
        let added = self.to_add(&entry.record, held, accepted, pods);
        SizeVerdict::TooLarge(TooLarge { decided: whole_seconds(self.now), message, added })
    }

    /// For a Job whose controller has replaced pods that still run.
    pub(super) fn too_many(
        &self,
        entry: &Entry,
        held: &Reservation,
        accepted: &Admission,
        pods: &RealPods,
        message: &str,
    ) -> SizeVerdict {
        SizeVerdict::TooLarge(TooLarge {
            decided: whole_seconds(self.now),
            message: message.to_owned(),
            added: self.to_add(&entry.record, held, accepted, pods),
        })
    }

    /// Pods that are alike stand for those that have yet to be made. A single pod may be an outlier, so
    /// it does not stand for them if that alone would keep the work out of its queue for good.
    fn to_add(
        &self,
        record: &WorkloadRecord,
        held: &Reservation,
        accepted: &Admission,
        pods: &RealPods,
    ) -> AddedRequests {
        let could_fit = |fewest| {
            let size = |real: &RealPodSet| self.sizes(record, real, fewest).0;
            let raised = self.raise(record, held.queue, accepted, pods, &size);
            self.fits_alone(held, &self.stored_usage(record, &raised.admission))
        };
        let fewest = if !could_fit(1) && could_fit(2) { 2 } else { 1 };
        let added = |real: &RealPodSet| {
            let (size, estimate) = self.sizes(record, real, fewest);
            Some((real.name.to_string(), size.beyond(&estimate).to_list()))
                .filter(|(_, more)| !more.is_empty())
        };
        pods.pod_sets.iter().filter_map(added).collect()
    }

    /// What the whole pod set will request, and what its template says. It takes `fewest` pods that
    /// are alike to stand for the rest.
    fn sizes(
        &self,
        record: &WorkloadRecord,
        real: &RealPodSet,
        fewest: i32,
    ) -> (Requests, Requests) {
        let Some(pod_set) = record.pod_set(&real.name) else { return Default::default() };
        let one = pod_set.pod.as_ref().ok().and_then(|it| self.estimate(&record.key.namespace, it));
        let (one, seen) = (one.unwrap_or_default(), real.alive());
        let size = if seen.pods >= pod_set.count || (seen.pods >= fewest && !real.is_mixed) {
            seen.scaled_to(pod_set.count)
        } else {
            seen.plus(&one.scaled_to(pod_set.count - seen.pods))
        };
        (size, one.scaled_to(pod_set.count))
    }
}
