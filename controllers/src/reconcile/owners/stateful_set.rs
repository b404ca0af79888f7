//! `apps/v1` StatefulSet: one Workload for the set, whose pods are held by gates.

use std::sync::Arc;

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{IfTooLarge, OwnerReport, PodSetShape, Requests, Urgency, WorkloadRecord};

use super::gated_pods::GatedPods;
use super::replica_size::ReplicaSizer;
use super::resize::Size;
use super::{
    Growth, MAIN, OwnedPodSet, Owner, Phase, Pod, StartContext, StopCause, Submission, gates, wrap,
};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::StatefulSet;
use crate::kinds::overlay::Conflict;
use crate::kinds::pod::State;
use crate::model::{OwnerKey, OwnerKind, Plan, Write};

/// A StatefulSet with its pods.
pub(super) struct Replicas<'a> {
    cache: &'a Cache,
    set: &'a StatefulSet,
    /// Sorted by ordinal.
    pods: Vec<&'a Pod>,
    /// Another user's pods that the set has come to control, and that are not running.
    foreign_pods: Vec<&'a Pod>,
}

impl<'a> Replicas<'a> {
    pub(super) fn new(
        cache: &'a Cache,
        set: &'a StatefulSet,
        pods: impl Iterator<Item = &'a Pod>,
    ) -> Self {
        let (foreign_pods, mut pods): (Vec<_>, Vec<_>) = pods.partition(|pod| {
            pod.submission.is_foreign_to(set.submission.user.as_ref()) && !pod.is_ungated()
        });
        pods.sort_by_cached_key(|pod| ordinal(pod));
        Self { cache, set, pods, foreign_pods }
    }

    fn alive(&self) -> impl Iterator<Item = &'a Pod> {
        self.pods.iter().copied().filter(|pod| pod.is_alive())
    }

    /// Whether the pod has one of the `count` lowest ordinals.
    fn is_among_first(&self, count: i32, pod: &Pod) -> bool {
        let first = self.set.first_ordinal;
        ordinal(pod).is_some_and(|ordinal| (first..first + i64::from(count)).contains(&ordinal))
    }

    /// The pods that are running beyond `replicas`, and that the StatefulSet controller is to remove.
    fn surplus(&self) -> impl DoubleEndedIterator<Item = &'a Pod> {
        self.pods.iter().copied().filter(|pod| {
            pod.occupies(self.cache.now()) && !self.is_among_first(self.set.replicas, pod)
        })
    }

    /// The running pods that were made while the set was not managed.
    fn unadmitted_pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.alive().filter(|pod| pod.state == State::Running && !pod.ran_by_admission())
    }

    /// The pods that are the set's to stop. Orphans that another Workload let run are charged by
    /// themselves, and left alone, until an admission of the set has taken them over.
    fn own(&self) -> Vec<&'a Pod> {
        let key =
            OwnerKey { kind: OwnerKind::StatefulSet, key: self.set.submission.object.key.clone() };
        let workloads: Vec<_> =
            self.cache.workloads_of(&key).filter(|it| it.is_owned_by(self.uid())).collect();
        let is_admitted =
            workloads.iter().any(|it| it.record.true_condition(keys::ADMITTED).is_some());
        let is_adopted = |pod: &Pod| {
            let is_of_another = |first| workloads.iter().all(|it| it.first_slice() != first);
            pod.state == State::Running && pod.first_slice().is_some_and(is_of_another)
        };
        self.pods.iter().copied().filter(|pod| is_admitted || !is_adopted(pod)).collect()
    }

    /// The gated pods from before the set that keep the node selector of another flavor, as restored ones may.
    fn wrong_flavor_pods(&self, context: &StartContext<'_>) -> Vec<&'a Pod> {
        let has_wrong_flavor = |pod: &&Pod| {
            pod.state == State::Gated
                && pod.submission.created <= self.set.submission.created
                && context.pod_set_infos.iter().any(|it| pod.overlay.with_pod_set_info(it).is_err())
        };
        self.alive().filter(has_wrong_flavor).collect()
    }

    /// A pod has the queue label from its creation or its start. A gated pod follows a change of queue.
    fn relabel(&self) -> Plan {
        let queue = &*self.set.submission.queue_name;
        let is_stale = |pod: &&Pod| {
            pod.state == State::Gated
                && pod.overlay.label(keys::QUEUE_NAME).unwrap_or_default() != queue
        };
        Plan::of(self.alive().filter(is_stale).map(|pod| {
            let patch = json!({"metadata": {"labels": {keys::QUEUE_NAME: queue}}});
            Write::patch(pod.object().clone(), patch, Urgency::Normal)
        }))
    }

    /// The quota belongs to the lowest ordinals, so that a pod which is being replaced does not lose
    /// its place to one that waits for more quota.
    fn gated_pods(&self, workload: &WorkloadRecord) -> GatedPods<'a> {
        let reserved = workload.pod_sets().first().map_or(0, |pod_set| pod_set.count);
        let is_entitled = |pod: &Pod| self.is_among_first(reserved.min(self.set.replicas), pod);
        GatedPods::new(self.cache, workload, 0, &self.pods, reserved, is_entitled)
    }

    fn sizer(&self) -> ReplicaSizer<'_> {
        ReplicaSizer::new(self.cache, &self.set.submission, &self.pods)
    }

    /// The template, unless other webhooks make every real pod larger. One pod alone may be an exception.
    fn model(&self) -> Option<Arc<OwnedPodSet>> {
        let (sizer, template) = (self.sizer(), self.set.pod_set.as_ref()?);
        let are_enough = sizer.pods.len() > 1 || self.set.replicas == 1;
        let typical = sizer.typical().filter(|_| are_enough && !sizer.is_covered_by(template));
        Some(typical.unwrap_or(template).clone())
    }

    fn replace(&self, pods: impl Iterator<Item = &'a Pod>, message: &str) -> Plan {
        let why = StopCause { reason: "NotAdmitted".to_owned(), message: message.into() };
        Plan::of(gates::stop(pods, &why, self.cache.now()))
    }
}

impl Owner for Replicas<'_> {
    fn submission(&self) -> &Submission {
        &self.set.submission
    }

    fn workload_names(&self) -> Vec<String> {
        wrap::slice_names(&self.set.submission, true)
    }

    fn ownership_metadata(&self) -> Value {
        wrap::shared_ownership_metadata(&self.set.submission.object)
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        let pod_set = self.model().map(|model| Arc::new(model.resized(MAIN, self.set.replicas)));
        Ok(Vec::from_iter(pod_set))
    }

    fn added_to(&self, pod_set: &PodSetShape) -> Requests {
        self.sizer().added_to(pod_set)
    }

    /// Under a reservation, a change of size is met by [`Owner::size`] and restarts nothing.
    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        let record = workload.record;
        let [pod_set] = record.pod_sets() else {
            return false;
        };
        let has_its_pods = || {
            pod_set.count == self.set.replicas
                && self.model().is_some_and(|it| self.sizer().is_asked_by(workload, pod_set, it))
        };
        record.queue_name == self.set.submission.queue_name
            && (workload.is_reserved() || has_its_pods())
    }

    fn phase(&self) -> Phase {
        match gates::phase(self.own().into_iter(), self.cache.now()) {
            Phase::Running if self.unadmitted_pods().next().is_some() => Phase::Starting,
            phase => phase,
        }
    }

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let covered =
            workload.pod_sets().first().map_or(0, |pod_set| pod_set.count).min(self.set.replicas);
        let ready = self.alive().filter(|pod| pod.is_ready).count();
        // A pod that waits for a larger slice is no reason to time out those that run.
        let waiting = self.gated_pods(workload).too_large.len();
        // The Workload is queued again only once it asks for the new size.
        let is_outdated =
            || self.cache.workload(&workload.key).is_some_and(|it| !self.is_described_by(it));
        OwnerReport {
            stopped: self.phase() == Phase::Suspended,
            on_hold: Some(self.set.submission.is_idle || (workload.is_on_hold() && is_outdated())),
            pods_ready: Some(
                ready > 0 && (ready + waiting) as i64 >= i64::from(covered) || covered == 0,
            ),
            ..OwnerReport::default()
        }
    }

    /// An ordered set makes its next pod only when those before it are ready.
    fn is_short_of_pods(&self) -> Option<bool> {
        let wanted = || self.pods.iter().filter(|pod| self.is_among_first(self.set.replicas, pod));
        let is_whole = wanted().count() as i64 >= i64::from(self.set.replicas);
        Some(!is_whole && (self.set.is_parallel || wanted().all(|pod| pod.is_ready)))
    }

    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        if let wrong_flavor_pods @ [_, ..] = &self.wrong_flavor_pods(context)[..] {
            let why = "It selects the nodes of another flavor than its set was given";
            return Ok(self.replace(wrong_flavor_pods.iter().copied(), why));
        }
        let capacity =
            context.pod_set_infos.first().map_or(0, |info| info.capacity.min(self.set.replicas));
        let is_entitled = |pod: &Pod| self.is_among_first(capacity, pod);
        let mut plan = gates::lift(context, 0, &self.pods, is_entitled)?;
        // An ordered set removes no surplus pod while a lower one waits, and that one may be waiting for its quota.
        if plan.writes.is_empty()
            && self.pods.iter().any(|pod| gates::is_waiting(pod) && is_entitled(pod))
        {
            let why = "Its quota is needed for a pod that the set is to keep";
            plan.merge(self.replace(self.surplus().next_back().into_iter(), why));
        }
        let why = "It was not started under the set's reservation";
        plan.merge(self.replace(self.unadmitted_pods(), why));
        Ok(plan)
    }

    fn stop(&self, _: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        gates::stop(self.own().into_iter().filter(|pod| pod.is_ungated()), why, self.cache.now())
    }

    /// Each replica keeps its place while it is being replaced, so the surplus counts on top of them all.
    fn size(&self, workload: WorkloadView<'_>) -> Option<Size> {
        if self.set.submission.is_idle && self.surplus().next().is_none() {
            return None;
        }
        Some(Size {
            pod_set: 0,
            wanted: self.set.replicas,
            occupied: self.set.replicas.saturating_add(self.surplus().count().try_into().ok()?),
            needs_slice: !self.gated_pods(workload.record).too_large.is_empty(),
        })
    }

    fn growth(&self, workload: WorkloadView<'_>, slice: Option<WorkloadView<'_>>) -> Growth<'_> {
        let gated_pods = self.gated_pods(workload.record);
        if gated_pods.is_stalled_despite(self.cache, slice) {
            Growth { gated: gated_pods.placed, if_too_large: IfTooLarge::Requeue }
        } else {
            Growth::default()
        }
    }

    fn housekeeping(&self, workload: Option<WorkloadView<'_>>) -> Plan {
        let submission = &self.set.submission;
        if !self.cache.manages(submission) || submission.is_deleting {
            return Plan::default();
        }
        // Left gated, another user's pod would keep its name from the pod that the set needs.
        let why = "It was submitted by another user than its StatefulSet";
        let mut plan = self.replace(self.foreign_pods.iter().copied(), why);
        // An ordered set removes no pod while one below it is unready, and so might never reach zero.
        if submission.is_idle && workload.is_some() {
            let unready = self.surplus().filter(|pod| !pod.is_ready);
            plan.merge(self.replace(unready, "The set is scaled to zero"));
        }
        plan.merge(self.relabel());
        plan
    }
}

fn ordinal(pod: &Pod) -> Option<i64> {
    pod.object().key.name.rsplit_once('-')?.1.parse().ok()
}
