//! Which prepare step an owner's Workload records and is charged for, and the pods that have another.

use std::sync::Arc;

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::Urgency;

use super::act::Reconcile;
use super::lifecycle::{Step, WorkloadFacts, retire};
use super::{OwnedPodSet, Phase, Pod, Submission, gates, pod_set};
use crate::cache::WorkloadView;
use crate::kinds::pod::State;
use crate::model::{OwnerKind, Plan, Purpose, Write};
use crate::prepare::{Preparation, isolation, reserved_names};

/// Why a pod with the copy `carried` cannot run where `wanted` applies. An edit of the policy is no
/// reason: what the pod really requests is checked before its gate is lifted.
fn mismatch(carried: &Preparation, wanted: &Preparation) -> Option<String> {
    let queue = wanted.cluster_queue.as_deref().filter(|queue| !carried.is_for(queue))?;
    match &carried.cluster_queue {
        Some(other) if carried.has_step() => Some(format!(
            "it has the prepare step of ClusterQueue {other}, and now waits in {queue}"
        )),
        _ => {
            wanted.has_step().then(|| format!("it lacks the prepare step of ClusterQueue {queue}"))
        }
    }
}

impl Reconcile<'_> {
    /// The copy of the prepare step for the owner's Workload. The first that was made for its ClusterQueue stands, be it
    /// the Workload's or a pod's. `None` leaves a Workload that has no copy without one.
    pub(super) fn choose_preparation(&self) -> Option<Preparation> {
        let workload = self.workload_in_queue();
        let stored = workload.and_then(|workload| workload.details.preparation.clone());
        let Some(name) = self.cluster_queue() else {
            return if workload.is_some() { stored } else { Some(Preparation::default()) };
        };
        let policy = self.cache.objects().policies.get(name);
        if workload.is_some() && stored.is_none() {
            // The Workload is older than the policy, or else was made by hand and must not be a way round it.
            let since = policy.and_then(|policy| policy.metadata.creation_timestamp.as_ref());
            let has_started = !matches!(self.owner.phase(), Phase::Suspended | Phase::Draining);
            if has_started || since.is_none_or(|since| self.submission.created < since.0) {
                return None;
            }
        }
        let oldest_pods = || {
            let copies =
                self.alive_pods().filter_map(|pod| Some((pod, pod.overlay.preparation()?)));
            let copies = copies.filter(|(_, copy)| copy.is_for(name));
            copies.min_by_key(|(pod, _)| pod.submission.created).map(|(_, copy)| copy)
        };
        let current = || Preparation::new(name, policy.and_then(|it| it.spec.prepare.as_ref()));
        Some(stored.filter(|copy| copy.is_for(name)).or_else(oldest_pods).unwrap_or_else(current))
    }

    /// The Workload, if it is in the owner's queue. A prebuilt Workload names the queue for its owner.
    fn workload_in_queue(&self) -> Option<WorkloadView<'_>> {
        let Submission { prebuilt, queue_name, .. } = self.submission;
        self.workload.filter(|it| prebuilt.is_some() || it.record.queue_name == *queue_name)
    }

    /// The ClusterQueue in which the owner runs or will run, once that exists or has a QueuePolicy.
    fn cluster_queue(&self) -> Option<&str> {
        let record = self.workload_in_queue().map(|workload| workload.record);
        let objects = self.cache.objects();
        if let Some(admission) = record.and_then(|record| record.reservation()) {
            return admission.cluster_queue.as_deref();
        }
        let queue = record.map_or(&self.submission.queue_name, |record| &record.queue_name);
        let queue = objects.local_queues.get(&self.submission.object.key.sibling(queue))?;
        let name = queue.spec.cluster_queue.as_deref()?;
        (objects.cluster_queues.contains_key(name) || objects.policies.contains_key(name))
            .then_some(name)
    }

    fn alive_pods(&self) -> impl Iterator<Item = &Pod> {
        // A job's pods are its own, whoever creates them.
        let (uid, user) =
            (self.owner.uid(), self.submission.user.as_ref().filter(|_| !self.key.kind.is_job()));
        self.cache.pods().of(self.key).filter(move |pod| {
            pod.is_alive() && *pod.owner_uid == *uid && !pod.submission.is_foreign_to(user)
        })
    }

    /// Adds the step to the pod sets of a Workload. The error says why their pods would be refused.
    pub(super) fn prepare(
        &self,
        pod_sets: Vec<Arc<OwnedPodSet>>,
    ) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        // A group has no template: each pod set is a real pod, with the step that applied when it was created.
        let preparation = self.preparation.as_ref().filter(|_| self.key.kind != OwnerKind::Group);
        if let Some(step) = preparation.and_then(Preparation::step) {
            let are_templates = self.key.kind.is_job() || self.alive_pods().next().is_none();
            for spec in pod_sets.iter().map(|pod_set| pod_set.pod_spec()) {
                let mut faults = isolation::faults(&step, &spec);
                if are_templates {
                    faults.extend(reserved_names::conflicts(&step, &spec));
                }
                if let Some(fault) = faults.first() {
                    return Err(format!("its pods would be refused: {fault}"));
                }
            }
        }
        Ok(pod_set::prepared(pod_sets, preparation))
    }

    /// Puts the copy of the prepare step in a Workload, or in a patch for one.
    pub(super) fn annotate_preparation(&self, workload: &mut Value) {
        if let Some(copy) = &self.preparation {
            workload["metadata"]["annotations"][keys::PREPARE] = json!(copy.text());
        }
    }

    /// Gives a Workload the copy of the step that it could not have when it was made. Its pod sets follow as
    /// after any edit, since they no longer describe the owner.
    pub(super) fn update_preparation(&self) -> Option<Write> {
        let workload = self.workload_in_queue().filter(|workload| {
            self.preparation.is_some()
                && self.preparation != workload.details.preparation
                && workload.is_alive()
                && self.is_queued()
        })?;
        let mut patch = json!({});
        self.annotate_preparation(&mut patch);
        Some(workload.patch(patch).about(&self.submission.object))
    }

    /// An owner that cannot start because a pod has the wrong prepare step has no use for quota. An owner
    /// whose mismatched pods are being replaced waits, so that its Workload is not sized by them.
    pub(super) fn step_for_mismatched_pods(
        &self,
        phase: Phase,
        workload: Option<WorkloadFacts>,
    ) -> Option<Step> {
        let mismatched_pods =
            if phase == Phase::Suspended { self.mismatched_pods() } else { Vec::new() };
        let is_stuck = mismatched_pods.iter().any(|(pod, _)| pod.recreated_by.is_none())
            && self.submission.prebuilt.is_none();
        match workload {
            _ if mismatched_pods.is_empty() => None,
            Some(workload) if is_stuck => Some(retire(phase, workload)),
            _ => Some(Step::Wait),
        }
    }

    /// Containers cannot be added to a pod or taken from it, so a pod with the wrong step is replaced or stays gated.
    pub(super) fn hold_back_mismatched_pods(&self, mut rest: Plan) -> Plan {
        let mut plan = Plan::default();
        for (pod, why) in self.mismatched_pods() {
            rest.writes.retain(|it| it.purpose != Purpose::Start || it.target != *pod.object());
            if pod.recreated_by.is_some() {
                let why = format!("Replaced, since {why}");
                plan.writes.push(gates::delete(pod, &why, Urgency::Normal));
            } else {
                plan.merge(gates::not_covered(pod, &format!("{why}; create it again")));
            }
        }
        if plan.writes.is_empty() && plan.warnings.is_empty() {
            return rest;
        }
        plan.merge(rest);
        plan
    }

    /// The gated pods that have another queue's step or lack their own, each with the reason.
    fn mismatched_pods(&self) -> Vec<(&Pod, String)> {
        let Some(wanted) = self.preparation.as_ref().filter(|_| self.is_queued()) else {
            return Vec::new();
        };
        let gated = self.alive_pods().filter(|pod| pod.state == State::Gated);
        let judge = |pod: &Pod| mismatch(&pod.overlay.preparation().unwrap_or_default(), wanted);
        gated.filter_map(|pod| Some((pod, judge(pod)?))).collect()
    }

    fn is_queued(&self) -> bool {
        self.cache.manages(self.submission)
            && !self.submission.is_deleting
            && (self.submission.prebuilt.is_none() || self.workload.is_some())
    }
}

#[cfg(test)]
mod tests {
    use sluice_crds::PrepareStep;

    use super::*;

    fn copy(queue: &str, path: Option<&str>) -> Preparation {
        let step = PrepareStep { shared_path: path.map(str::to_owned), ..PrepareStep::default() };
        Preparation::new(queue, Some(&step))
    }

    #[test]
    fn a_pod_is_mismatched_only_if_its_queue_changed_and_a_step_is_involved() {
        let (unsettled, old, new) = (Preparation::default, Some("/old"), Some("/new"));
        for (carried, wanted, why) in [
            (copy("a", old), copy("a", new), None),
            (copy("a", None), copy("a", new), None),
            (copy("a", None), copy("b", None), None),
            (unsettled(), copy("b", None), None),
            (copy("a", old), unsettled(), None),
            (copy("a", old), copy("b", None), Some("it has")),
            (copy("a", old), copy("b", old), Some("it has")),
            (copy("a", None), copy("b", new), Some("it lacks")),
            (unsettled(), copy("b", new), Some("it lacks")),
        ] {
            let found = mismatch(&carried, &wanted);
            let found = found.as_deref().and_then(|it| it.split(" the").next());
            assert_eq!(found, why, "{carried:?} {wanted:?}");
        }
    }
}
