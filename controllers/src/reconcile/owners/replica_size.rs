//! The size of a pod set whose pods are made one by one and gated, and may differ from their template
//! and from each other.

use std::sync::Arc;

use sluice_engine::{PodSetShape, Requests};

use super::{OwnedPodSet, Pod, Submission, pod_set};
use crate::cache::{Cache, WorkloadView};

/// The pods of one pod set that run or wait to, in the order in which they get its places.
pub(super) struct ReplicaSizer<'a> {
    cache: &'a Cache,
    namespace: &'a str,
    pub(super) pods: Vec<&'a Pod>,
}

impl<'a> ReplicaSizer<'a> {
    pub(super) fn new(cache: &'a Cache, owner: &'a Submission, pods: &[&'a Pod]) -> Self {
        let pods = pods.iter().copied().filter(|pod| pod.is_alive() && pod.shape().is_some());
        Self { cache, namespace: &owner.object.key.namespace, pods: pods.collect() }
    }

    /// A real pod, if all the pods request the same.
    pub(super) fn typical(&self) -> Option<&Arc<OwnedPodSet>> {
        let last = self.pods.last()?;
        last.pod_set.as_ref().filter(|_| self.pods.iter().all(|pod| pod.requests == last.requests))
    }

    pub(super) fn is_covered_by(&self, template: &OwnedPodSet) -> bool {
        let estimate = self.estimate(&template.shape).unwrap_or_default();
        self.pods.iter().all(|pod| estimate.covers(&pod.requests))
    }

    /// What the pods that have a place in `pod_set` request, together, beyond its template.
    pub(super) fn added_to(&self, pod_set: &PodSetShape) -> Requests {
        let placed = self.pods.iter().take(pod_set.count.try_into().unwrap_or(0));
        let real: Requests = placed.map(|pod| &pod.requests).sum();
        let estimate = self.estimate(pod_set).map(|one| one.scaled_to(real.pods()));
        estimate.map(|estimate| real.beyond(&estimate)).unwrap_or_default()
    }

    /// Whether `stored` asks for what a pod set that was made from `model` now would. While there are no
    /// pods it may ask for more, since it may remember real ones.
    pub(super) fn is_asked_by(
        &self,
        workload: WorkloadView<'_>,
        stored: &PodSetShape,
        model: Arc<OwnedPodSet>,
    ) -> bool {
        let prepared = pod_set::prepared(vec![model], workload.details.preparation.as_ref());
        let ours = prepared.first().and_then(|model| self.estimate(&model.shape));
        match (ours, self.estimate(stored)) {
            (Some(ours), Some(theirs)) if self.pods.is_empty() => theirs.covers(&ours),
            (ours, theirs) => ours == theirs && stored.added == self.added_to(stored),
        }
    }

    fn estimate(&self, pod_set: &PodSetShape) -> Option<Requests> {
        self.cache.engine().estimate(self.namespace, pod_set.pod.as_ref().ok()?)
    }
}
