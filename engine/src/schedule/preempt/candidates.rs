//! Who may be evicted, and who is the first to go.

use std::cmp::Reverse;

use jiff::Timestamp;
use sluice_crds::PreemptionPolicy;

use super::Search;
use crate::capacity::TreeUsage;
use crate::model::{
    FlavorResource, LocalQueueId, NodeUsage, QuotaNodeId, Usage, WorkloadId, after,
};
use crate::placement::Placer;
use crate::queueing::{Entry, HOLD_LIMIT, PendingQueue};

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate<'a> {
    pub(super) workload: WorkloadId,
    pub(super) node: QuotaNodeId,
    pub(super) usage: &'a Usage,
    pub(super) on_nodes: &'a NodeUsage,
    pub(super) priority: i32,
    /// The Workload is already evicted, so counting on it costs nothing.
    pub(super) is_evicted: bool,
    local_queue: LocalQueueId,
    reserved_at: Timestamp,
    uid: &'a str,
}

impl Candidate<'_> {
    /// The least is the first to go: it has the least claim, and the least work to lose.
    pub(super) fn eviction_order(&self) -> impl Ord {
        (self.priority, Reverse(self.reserved_at), self.uid)
    }
}

impl<'a> Search<'a> {
    /// Every Workload that the policies allow to be preempted, from the own queue and from those that
    /// borrow a contested pair, in victim order.
    pub(super) fn candidates(
        &self,
        ledger: &TreeUsage,
        contested: &[FlavorResource],
        placer: Option<&Placer<'_>>,
    ) -> Vec<Candidate<'a>> {
        let policies = &self.config.spec.preemption;
        let tree = ledger.tree();
        let own =
            tree.node(self.node).queue.map(|it| (self.node, it, policies.within_cluster_queue));
        let reclaims = policies.reclaim_within_cohort != PreemptionPolicy::Never;
        let borrowers = (reclaims.then(|| tree.queues()).into_iter().flatten())
            .filter(|&(node, _)| node != self.node && ledger.borrows_any(node, contested))
            .map(|(node, queue)| (node, queue, policies.reclaim_within_cohort));

        let (mut candidates, mut by_usage) = (Vec::new(), Vec::new());
        for (node, queue, policy) in own.into_iter().chain(borrowers) {
            let (settings, queue) = (&self.view.catalog.queues[queue], &self.view.queues[queue]);
            if policy == PreemptionPolicy::Never || settings.active().is_none() {
                continue;
            }
            let allowed =
                queue.holders.iter().filter(|&&id| self.allows(policy, &self.view.workloads[id]));
            candidates
                .extend(allowed.filter_map(|&id| self.candidate(id, node, contested, placer)));
            by_usage.extend(settings.orders_by_usage().then_some((node, &queue.pending_queue)));
        }
        candidates.sort_unstable_by(|a, b| a.eviction_order().cmp(&b.eviction_order()));
        for (node, queue) in by_usage {
            heaviest_users_first(&mut candidates, node, queue);
        }
        candidates
    }

    pub(crate) fn allows(&self, policy: PreemptionPolicy, holder: &Entry) -> bool {
        let order = self.view.holder_priority(holder).cmp(&self.rank.priority.0);
        let chain = || self.view.workloads[self.rank.workload].chain;
        match policy {
            PreemptionPolicy::Never => false,
            PreemptionPolicy::Any => order.is_lt() || !chain().must_outrank(holder.chain),
            PreemptionPolicy::LowerPriority => order.is_lt(),
            PreemptionPolicy::LowerOrNewerEqualPriority => {
                order.is_lt() || (order.is_eq() && holder.record.created > self.rank.since)
            }
        }
    }

    fn candidate(
        &self,
        id: WorkloadId,
        node: QuotaNodeId,
        contested: &[FlavorResource],
        placer: Option<&Placer<'_>>,
    ) -> Option<Candidate<'a>> {
        let entry = &self.view.workloads[id];
        let on_nodes = entry.node_charge().map_or(NodeUsage::none(), |it| &it.usage);
        let held = entry.reservation().filter(|it| {
            contested.iter().any(|&pair| it.usage.has(pair))
                || placer.is_some_and(|it| it.is_affected_by(on_nodes))
        })?;
        // A slice that has not taken over yet goes when its predecessor does.
        let is_slice = held.credit.is_some() || self.predecessor == Some(id);
        // A victim that has not stopped within `HOLD_LIMIT` is not waited for any longer.
        let can_go =
            held.evicted_at.map_or(!held.is_leftover, |at| after(at, HOLD_LIMIT) > self.view.now);
        let is_taken = entry.promised_to.is_some() || self.view.is_handing_over(entry);
        let is_too_young = self.view.min_runtime_end(entry).is_some_and(|end| end > self.at);
        (can_go && !is_slice && !is_taken && !is_too_young).then(|| Candidate {
            workload: id,
            node,
            usage: &held.usage,
            on_nodes,
            priority: self.view.holder_priority(entry),
            is_evicted: held.evicted_at.is_some(),
            local_queue: entry.local_queue,
            reserved_at: held.since,
            uid: &entry.record.uid,
        })
    }
}

/// The usage of LocalQueues compares only within one ClusterQueue, so its candidates are reordered
/// among the positions that they already have.
fn heaviest_users_first(candidates: &mut [Candidate<'_>], node: QuotaNodeId, queue: &PendingQueue) {
    let mut own: Vec<_> = candidates.iter().filter(|it| it.node == node).copied().collect();
    own.sort_by(|a, b| queue.usage(b.local_queue).total_cmp(&queue.usage(a.local_queue)));
    for (place, candidate) in candidates.iter_mut().filter(|it| it.node == node).zip(own) {
        *place = candidate;
    }
}
