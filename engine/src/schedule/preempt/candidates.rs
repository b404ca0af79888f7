//! Who may be evicted, and who is the first to go.

use std::iter::Peekable;

use sluice_crds::PreemptionPolicy;

use super::Search;
use crate::capacity::TreeUsage;
use crate::model::{FlavorResource, NodeUsage, QueueId, QuotaNodeId, Usage, after};
use crate::placement::Placer;
use crate::queueing::{Entry, HOLD_LIMIT, Seniority};

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate<'a> {
    pub(super) node: QuotaNodeId,
    pub(super) usage: &'a Usage,
    pub(super) on_nodes: &'a NodeUsage,
    /// The Workload is already evicted, so counting on it costs nothing.
    pub(super) is_evicted: bool,
    pub(super) seniority: &'a Seniority,
    /// Where it stands among the candidates of all queues. Only admission fair sharing makes this another's seniority.
    pub(super) place: &'a Seniority,
}

/// The candidates of one queue: those that are evicted, and then the others, each by their places. They are
/// found as they are asked for, since a search seldom takes more than the first few.
pub(super) type Pool<'a> = Peekable<Box<dyn Iterator<Item = Candidate<'a>> + 'a>>;

impl<'a> Search<'a> {
    /// What the policies allow to be preempted, from the own queue and from those that borrow a contested pair.
    /// No pool is empty.
    pub(super) fn pools<'s>(
        &'s self,
        ledger: &TreeUsage,
        contested: &'s [FlavorResource],
        placer: Option<&Placer<'_>>,
    ) -> Vec<(QuotaNodeId, Pool<'s>)> {
        let (policy, tree) = (self.config.spec.preemption.reclaim_within_cohort, ledger.tree());
        let borrowers =
            ((policy != PreemptionPolicy::Never).then(|| tree.queues()).into_iter().flatten())
                .filter(|&(node, _)| node != self.node && ledger.borrows_any(node, contested))
                .filter_map(|(node, queue)| {
                    Some((node, self.pool(node, queue, policy, contested, placer)?))
                });
        let own = self.own_pool(ledger, contested, placer).map(|pool| (self.node, pool));
        own.into_iter().chain(borrowers).collect()
    }

    pub(super) fn own_pool<'s>(
        &'s self,
        ledger: &TreeUsage,
        contested: &'s [FlavorResource],
        placer: Option<&Placer<'_>>,
    ) -> Option<Pool<'s>> {
        let policy = self.config.spec.preemption.within_cluster_queue;
        self.pool(self.node, ledger.tree().node(self.node).queue?, policy, contested, placer)
    }

    fn pool<'s>(
        &'s self,
        node: QuotaNodeId,
        queue: QueueId,
        policy: PreemptionPolicy,
        contested: &'s [FlavorResource],
        placer: Option<&Placer<'_>>,
    ) -> Option<Pool<'s>> {
        let settings = &self.view.catalog.queues[queue];
        settings.active().filter(|_| policy != PreemptionPolicy::Never)?;
        let (order, priority) = (self.view.eviction_order(queue), self.rank.priority.0);
        let may_yield = move |it: &&Seniority| may_yield(policy, it.priority, priority);
        let all = order
            .evicted
            .iter()
            .take_while(may_yield)
            .chain(order.running.iter().take_while(may_yield));
        let all = all
            .filter(move |it| self.allows(policy, &self.view.workloads[it.workload]))
            .filter_map(move |it| self.candidate(it, node));
        let holds_contested =
            move |it: &Candidate<'_>| contested.iter().any(|&pair| it.usage.has(pair));
        let pool: Box<dyn Iterator<Item = _>> = if placer.is_none() && !settings.orders_by_usage() {
            Box::new(all.filter(holds_contested))
        } else {
            let is_in_the_way = |it: &Candidate<'_>| {
                placer.is_some_and(|placer| placer.is_affected_by(it.on_nodes))
            };
            let mut all = Vec::from_iter(all.filter(|it| holds_contested(it) || is_in_the_way(it)));
            if settings.orders_by_usage() {
                self.heaviest_users_first(&mut all, queue);
            }
            Box::new(all.into_iter())
        };
        let mut pool = pool.peekable();
        pool.peek().is_some().then_some(pool)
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

    fn candidate<'s>(
        &'s self,
        seniority: &'s Seniority,
        node: QuotaNodeId,
    ) -> Option<Candidate<'s>> {
        let id = seniority.workload;
        let entry = &self.view.workloads[id];
        let held = entry.reservation()?;
        // A slice that has not taken over yet goes when its predecessor does.
        let is_slice = held.credit.is_some() || self.predecessor == Some(id);
        // A victim that has not stopped within `HOLD_LIMIT` is not waited for any longer.
        let can_go =
            held.evicted_at.map_or(!held.is_leftover, |at| after(at, HOLD_LIMIT) > self.view.now);
        let is_taken = entry.promised_to.is_some() || self.view.is_handing_over(entry);
        let is_too_young = self.view.min_runtime_end(entry).is_some_and(|end| end > self.at);
        (can_go && !is_slice && !is_taken && !is_too_young).then(|| Candidate {
            node,
            usage: &held.usage,
            on_nodes: entry.node_charge().map_or(NodeUsage::none(), |it| &it.usage),
            is_evicted: held.evicted_at.is_some(),
            seniority,
            place: seniority,
        })
    }

    /// The usage of LocalQueues compares only within one ClusterQueue, so its candidates are reordered
    /// among the places that they already have.
    fn heaviest_users_first(&self, candidates: &mut [Candidate<'_>], queue: QueueId) {
        candidates.sort_by_key(|it| it.place);
        let places = Vec::from_iter(candidates.iter().map(|it| it.place));
        let usage = |it: &Candidate<'_>| {
            let local_queue = self.view.workloads[it.seniority.workload].local_queue;
            self.view.queues[queue].pending_queue.usage(local_queue)
        };
        candidates.sort_by(|a, b| usage(b).total_cmp(&usage(a)));
        candidates.iter_mut().zip(places).for_each(|(it, place)| it.place = place);
        candidates.sort_by_key(|it| !it.is_evicted);
    }
}

/// Whether, by their priorities alone, a holder might have to yield to a waiting Workload.
pub(crate) fn may_yield(policy: PreemptionPolicy, holder: i32, waiting: i32) -> bool {
    match policy {
        PreemptionPolicy::Never => false,
        PreemptionPolicy::LowerPriority => holder < waiting,
        PreemptionPolicy::LowerOrNewerEqualPriority => holder <= waiting,
        PreemptionPolicy::Any => true,
    }
}
