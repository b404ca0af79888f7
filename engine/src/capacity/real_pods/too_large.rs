//! The eviction of work whose real pods do not fit, and the size at which it queues again.

use jiff::Timestamp;
use sluice_crds::Quantity;

use super::charge::reserved;
use super::{RealPodSet, RealPodsState, Running, SizeVerdict};
use crate::model::{AddedRequests, ClaimCharge, Requests, whole_seconds};

/// The reason of the eviction.
pub(crate) const PODS_TOO_LARGE: &str = "PodsTooLarge";
pub(super) const SLOW_TO_STOP: &str = "A terminating pod was replaced before it had stopped, and the two do not fit together. With podReplacementPolicy: Failed, a Job waits for such a pod";
pub(super) const EXTRA_PODS: &str = "It runs more pods than it declares, and they do not fit";
pub(super) const LET_GO: &str = "A pod that the Job no longer controls, as after a change of its labels, still runs, and does not fit beside its replacement";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TooLarge {
    pub(crate) decided: Timestamp,
    pub(crate) message: String,
    /// What the Workload must ask for, on top of its templates, when it queues again.
    pub(crate) added: AddedRequests,
}

impl Running<'_> {
    /// Whether the pods are as their templates say, and exceed the reservation only because the queue
    /// covers a further resource or the operator's configuration has changed.
    pub(super) fn have_only_rules_changed(&self) -> bool {
        let Self { record, accepted, real, .. } = self;
        // A template that was replaced under a running operator is no change of the rules.
        let no_devices = ClaimCharge::default();
        let claims = |_: &str| (!real.is_from_before).then_some(&no_devices);
        let may_have_new_rule = |resource: &str| {
            real.is_from_before && !self.catalog.pod_defaults.counts_devices(resource)
        };
        accepted.pod_set_assignments.iter().all(|assignment| {
            let Some(template) = record.template(&assignment.name) else { return true };
            let Some(pods) = real.pods.pod_set(&assignment.name) else { return true };
            let reserved = reserved(record, assignment);
            let declared = self
                .catalog
                .pod_defaults
                .of_real_pod(&record.key.namespace, template, &claims)
                .scaled_to(reserved.pods);
            pods.gated.pods == 0
                && pods.running.beyond(&reserved).amounts().all(|(name, _)| {
                    pods.running.get(name) <= declared.get(name)
                        && (may_have_new_rule(name) || !assignment.flavors.contains_key(&**name))
                })
        })
    }

    pub(crate) fn too_large(&self) -> SizeVerdict {
        let Self { record, accepted, real: RealPodsState { pods, .. }, .. } = self;
        let mut facts = Vec::new();
        for assignment in &accepted.pod_set_assignments {
            let real = pods.pod_set(&assignment.name).map(RealPodSet::alive).unwrap_or_default();
            let reserved = reserved(record, assignment);
            facts.extend(real.beyond(&reserved).amounts().map(|(name, _)| {
                let [real, reserved] =
                    [&real, &reserved].map(|it| Quantity::from_amount(name, it.get(name)));
                let pod_set = &assignment.name;
                format!("{real} of {name} in pod set {pod_set}, where {reserved} is reserved")
            }));
        }
        let facts = facts.join(", and ");
        self.evict(format!("Its pods request {facts}, and the difference does not fit"))
    }

    pub(crate) fn evict(&self, message: String) -> SizeVerdict {
        let decided = whole_seconds(self.now);
        SizeVerdict::TooLarge(TooLarge { decided, message, added: self.to_add() })
    }

    /// Pods that are alike stand for those that have yet to be made. A single pod may be an outlier, so
    /// it does not stand for them if that alone would keep the work out of its queue for good.
    fn to_add(&self) -> AddedRequests {
        let could_fit = |fewest| {
            let raised = self.raise(self.accepted, &|real| self.sizes(real, fewest).0);
            self.fits_alone(&self.usage(&raised.admission))
        };
        let fewest = if !could_fit(1) && could_fit(2) { 2 } else { 1 };
        let added = |real: &RealPodSet| {
            let (size, estimate) = self.sizes(real, fewest);
            Some((real.name.to_string(), size.beyond(&estimate).to_list()))
                .filter(|(_, more)| !more.is_empty())
        };
        self.real.pods.pod_sets.iter().filter_map(added).collect()
    }

    /// What the whole pod set will request, and what its template says. It takes `fewest` pods that
    /// are alike to stand for the rest.
    fn sizes(&self, real: &RealPodSet, fewest: i32) -> (Requests, Requests) {
        let (record, defaults) = (self.record, &self.catalog.pod_defaults);
        let Some(pod_set) = record.pod_set(&real.name) else { return Default::default() };
        let template = pod_set.pod.as_ref().ok();
        let one = template.and_then(|it| defaults.estimate(&record.key.namespace, it));
        let (one, seen) = (one.unwrap_or_default(), real.alive());
        let size = if seen.pods >= pod_set.count || (seen.pods >= fewest && !real.is_mixed) {
            seen.scaled_to(pod_set.count)
        } else {
            seen.plus(&one.scaled_to(pod_set.count - seen.pods))
        };
        (size, one.scaled_to(pod_set.count))
    }
}
