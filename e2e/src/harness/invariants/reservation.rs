//! Which reservation each live pod runs on. The records are small, so that the observer can go
//! through them after every change.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::amount::{Amount, Amounts, UNIT, amount, requests, total};
use super::snapshot::{
    fields, holds_quota, is, is_released, items, made_for, name, namespace, pod_counts, text, uid,
};
use crate::harness::objects::condition;

const WORKLOAD: &str = "kueue.x-k8s.io/workload";
const FIRST_SLICE: &str = "kueue.x-k8s.io/workload-slice-name";

/// A pod that has no gate and has not ended.
pub(super) struct LivePod {
    pub(super) name: String,
    pub(super) namespace: String,
    uid: String,
    parent: String,
    /// The UID of the job, of a kind from a CRD, that pays for the pod.
    job: Option<String>,
    /// The first slice of the Workload that admitted the pod. An orphan has nothing else to go by.
    first_slice: String,
    is_of_job: bool,
    /// The pod has a Workload of its own, or one that it shares with its group.
    is_own_owner: bool,
    /// The ClusterQueue that the pod's label names.
    pub(super) queue: String,
    pub(super) requests: Amounts,
    /// The pod's `deletionTimestamp`.
    grace_end: Option<Timestamp>,
}

/// A Workload's `status.admission`.
pub(super) struct Reservation {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) owners: Vec<String>,
    first_slice: String,
    is_elastic: bool,
    pub(super) queue: String,
    /// The Workload is neither deactivated nor finished.
    pub(super) is_held: bool,
    /// A finished Workload holds nothing, and only says where the pods that are left are charged.
    pub(super) is_finished: bool,
    pub(super) is_admitted: bool,
    pods: Amount,
    pub(super) amounts: Amounts,
    /// What the admission says, with the share of the pods that are done or were scaled away.
    unscaled: Amounts,
}

impl LivePod {
    pub(super) fn of(pod: &Value) -> Option<Self> {
        let metadata = &pod["metadata"];
        let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
        is_released(pod).then(|| Self {
            name: name(pod).to_owned(),
            namespace: namespace(pod).to_owned(),
            uid: uid(pod).to_owned(),
            parent: text(&metadata["ownerReferences"][0]["uid"]).to_owned(),
            job: made_for(pod).and_then(|it| it.split('/').next()).map(str::to_owned),
            first_slice: annotations[FIRST_SLICE]
                .as_str()
                .unwrap_or(text(&annotations[WORKLOAD]))
                .into(),
            is_of_job: labels["batch.kubernetes.io/controller-uid"].is_string()
                && labels["kueue.x-k8s.io/managed"].is_null(),
            is_own_owner: annotations["sluice.dev/spark-role"] == "driver"
                || labels["kueue.x-k8s.io/managed"] == "true"
                    && annotations["sluice.dev/spark-role"].is_null()
                    && annotations["kueue.x-k8s.io/pod-suspending-parent"] != "statefulset",
            queue: text(&labels["kueue.x-k8s.io/cluster-queue-name"]).to_owned(),
            requests: requests(&pod["spec"]),
            grace_end: text(&metadata["deletionTimestamp"]).parse().ok(),
        })
    }

    /// A terminating pod counts until its grace period is over.
    pub(super) fn counts_at(&self, now: Timestamp) -> bool {
        self.grace_end.is_none_or(|end| now < end)
    }

    /// Whether the pod was admitted, and is now terminating or has lost its owner.
    pub(super) fn is_left_behind(&self, is_there: impl Fn(&str) -> bool) -> bool {
        let has_owner = self
            .job
            .as_deref()
            .map_or_else(|| self.is_own_owner || is_there(&self.parent), &is_there);
        self.was_admitted() && (self.grace_end.is_some() || !has_owner)
    }

    pub(super) fn was_admitted(&self) -> bool {
        !self.first_slice.is_empty()
    }

    /// The index of the pod's reservation: its own, else its owner's, else the one that admitted it. While
    /// one slice takes over from another, the larger one counts.
    pub(super) fn runs_on(&self, reservations: &[&Reservation]) -> Option<usize> {
        let ranked = reservations.iter().enumerate().filter_map(|(index, it)| {
            // The groups of one job have the same owner.
            let ties =
                [&self.uid, &self.parent].map(|uid| self.job.is_none() && it.owners.contains(uid));
            let is_tied = ties.contains(&true) || it.first_slice == self.first_slice;
            (is_tied && it.is_admitted && it.namespace == self.namespace)
                .then(|| ((ties, it.is_held, it.pods, it.amounts.values().sum::<Amount>()), index))
        });
        ranked.max().map(|(_, index)| index)
    }
}

impl Reservation {
    /// A slice that has been replaced has handed its reservation on.
    pub(super) fn of(workload: &Value) -> Option<Self> {
        let is_replaced = condition(workload, "Finished")["reason"] == "WorkloadSliceReplaced";
        if !is(workload, "QuotaReserved") || is_replaced {
            return None;
        }
        let annotations = &workload["metadata"]["annotations"];
        let admission = &workload["status"]["admission"];
        let assignments = items(&admission["podSetAssignments"]);
        let (mut amounts, mut unscaled) = (Amounts::new(), Amounts::new());
        for assignment in assignments {
            let (assigned, charged) = pod_counts(workload, assignment);
            for (resource, quantity) in fields(&assignment["resourceUsage"]) {
                let whole = amount(resource, quantity).unwrap_or(0);
                *amounts.entry(resource.to_owned()).or_default() +=
                    whole * charged / assigned.max(1);
                *unscaled.entry(resource.to_owned()).or_default() += whole;
            }
        }
        let owners = items(&workload["metadata"]["ownerReferences"]).iter();
        Some(Self {
            name: name(workload).to_owned(),
            namespace: namespace(workload).to_owned(),
            owners: owners.map(|it| text(&it["uid"]).to_owned()).collect(),
            first_slice: annotations[FIRST_SLICE].as_str().unwrap_or(name(workload)).to_owned(),
            is_elastic: annotations["kueue.x-k8s.io/elastic-job"] == "true",
            queue: text(&admission["clusterQueue"]).to_owned(),
            is_held: holds_quota(workload),
            is_finished: is(workload, "Finished"),
            is_admitted: is(workload, "Admitted"),
            pods: assignments.iter().map(|it| pod_counts(workload, it).1).sum(),
            amounts,
            unscaled,
        })
    }

    /// Whether nothing but `suspend` holds these pods back, so that they run before Sluice sees them.
    pub(super) fn has_no_gate_on(&self, pods: &[&LivePod]) -> bool {
        !self.is_elastic && pods.iter().all(|pod| pod.is_of_job)
    }

    pub(super) fn ensure_room_for(&self, pods: &[&LivePod]) -> Result<()> {
        // The Job controller replaces a terminating pod without asking. Both are charged, and like a
        // pod that is too large they may be beyond the quota until the Job has stopped.
        let has_no_gate = self.has_no_gate_on(pods);
        let placed = pods.iter().filter(|pod| !has_no_gate || pod.grace_end.is_none());
        let (running, charged) = (Amount::try_from(placed.count())?, self.pods);
        ensure!(running <= charged, "{running} pods run, and {charged} are charged");
        Ok(())
    }

    pub(super) fn ensure_enough_for(&self, pods: &[&LivePod]) -> Result<()> {
        self.ensure_within(&self.amounts, pods)
    }

    /// A smaller count and the larger share of the pods that remain are two writes. This check holds between them.
    pub(super) fn ensure_admission_covers(&self, pods: &[&LivePod]) -> Result<()> {
        self.ensure_within(&self.unscaled, pods)
    }

    /// Only a gate can keep a pod that is too large from running.
    fn ensure_within(&self, amounts: &Amounts, pods: &[&LivePod]) -> Result<()> {
        if self.has_no_gate_on(pods) {
            return Ok(());
        }
        for (resource, requested) in total(pods.iter().map(|pod| &pod.requests)) {
            let reserved = amounts.get(&resource).copied().unwrap_or(0);
            ensure!(
                requested <= reserved,
                "they request {requested}m of {resource}, and {reserved}m are reserved"
            );
        }
        Ok(())
    }

    /// What the pods request beyond this reservation.
    pub(super) fn excess_of(&self, pods: &[&LivePod]) -> Amounts {
        let mut excess = total(pods.iter().map(|pod| &pod.requests));
        excess.insert("pods".to_owned(), pods.len() as Amount * UNIT);
        excess.retain(|resource, amount| {
            *amount -= self.amounts.get(resource).unwrap_or(&0);
            *amount > 0
        });
        excess
    }
}
