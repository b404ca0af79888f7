//! The eviction of a preemptor's victims, and what their status says of it.

use jiff::Timestamp;

use super::{QueueState, Queueing};
use crate::capacity::QuotaTree;
use crate::model::{Grant, ObjectKey, QueueId, QuotaNodeId, WorkloadId, whole_seconds};

const MESSAGE_START: &str = "Preempted to accommodate a workload (UID: ";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Victim {
    pub(crate) workload: WorkloadId,
    pub(crate) node: QuotaNodeId,
    pub(crate) reason: Reason,
}

/// The names of the variants are the reasons of the `Preempted` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[expect(clippy::enum_variant_names)]
pub(crate) enum Reason {
    InClusterQueue,
    InCohortReclamation,
    InCohortFairSharing,
    InCohortReclaimWhileBorrowing,
}

/// An eviction that is decided, and not yet seen in the API server.
#[derive(Clone, Debug)]
pub(crate) struct Preemption {
    pub(crate) preemptor: ObjectKey,
    pub(crate) reason: Reason,
    pub(crate) message: String,
    pub(crate) decided: Timestamp,
}

impl Reason {
    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::InClusterQueue => "prioritization in the ClusterQueue",
            Self::InCohortReclamation => "reclamation within the cohort",
            Self::InCohortFairSharing => "Fair Sharing within the cohort",
            Self::InCohortReclaimWhileBorrowing => "reclamation within the cohort while borrowing",
        }
    }
}

impl Queueing {
    /// Evicts the victims, and holds what they free.
    pub(crate) fn preempt(
        &mut self,
        id: WorkloadId,
        queue: QueueId,
        grant: Grant,
        victims: &[Victim],
    ) {
        let Some(position) = self.capacity.position(queue) else { return };
        let tree = self.capacity.tree(position.tree).clone();
        let preemptor = &self.workloads[id].record;
        let (key, job_uid) =
            (preemptor.key.clone(), preemptor.job_uid.as_deref().unwrap_or("UNKNOWN"));
        let who = format!("{MESSAGE_START}{}, JobUID: {job_uid})", preemptor.uid);
        let (decided, mut last_eviction) = (whole_seconds(self.now), Timestamp::MIN);
        let chain = self.workloads[id].chain.extended();
        for victim in victims {
            let entry = &mut self.workloads[victim.workload];
            let QueueState::Reserved(reservation) = &mut entry.queue_state else { continue };
            if reservation.evicted_at.is_none() {
                let (reason, preemptor) = (victim.reason, key.clone());
                let [ours, theirs] = [position.node, victim.node].map(|node| path(&tree, node));
                let paths = format!("preemptor path: {ours}; preemptee path: {theirs}");
                let message = format!("{who} due to {}; {paths}", reason.explanation());
                entry.preemption =
                    Some(Box::new(Preemption { preemptor, reason, message, decided }));
                entry.chain = chain;
                if let Some(controller) = &entry.record.recreated_by {
                    self.replaced_chains.record(controller, chain, self.now);
                }
                self.touched.decided.push_back(victim.workload);
            }
            last_eviction = last_eviction.max(*reservation.evicted_at.get_or_insert(decided));
            self.reorder_for_eviction(victim.workload);
        }
        self.hold(id, queue, victims.iter().map(|victim| victim.workload).collect(), last_eviction);
        self.promise_victims(id, position.tree);
        self.set_held_grant(id, Some(grant));
        self.worklist(position.tree).inadmissible.insert(queue);
    }
}

/// The UID of the Workload that the message of a `Preempted` condition names.
pub(crate) fn preemptor_uid(message: &str) -> Option<&str> {
    Some(message.split_once(MESSAGE_START)?.1.split_once(',')?.0)
}

/// The node's path in its tree, as `/root/…/name`.
fn path(tree: &QuotaTree, node: QuotaNodeId) -> String {
    tree.path(node).fold(String::new(), |below, node| format!("/{}{below}", tree.node(node).name))
}
