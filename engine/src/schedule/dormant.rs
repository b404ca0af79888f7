//! Passes over the classes that would only get the same verdict again.
//!
//! A head that is turned down takes its queue's turn in a cycle, which decides between the heads of different queues.
//! It may also claim quota against them. So classes are passed over only when at most one queue has anything else to
//! try, and none of them would claim against that one.

use std::collections::BTreeSet;

use sluice_crds::PreemptionPolicy;

use super::cycle::TreeRun;
use super::preempt::may_yield;
use crate::capacity::Against;
use crate::catalog::TopologyUse;
use crate::model::{Amount, Demand, FlavorResource, PODS, QueueId};
use crate::queueing::{Need, QueueClass};

/// So few classes are judged as quickly as they are kept track of.
const FEW_CLASSES: usize = 8;

impl TreeRun<'_> {
    /// For a class that has just been found unassignable, on the usage as it still is.
    pub(super) fn record_needs(&mut self, (id, class): QueueClass, demand: &Demand) -> Option<()> {
        let (view, capacity) = (self.view(), self.queueing.capacity());
        let (settings, pending) = (&view.catalog.queues[id], &view.queues[id].pending_queue);
        let is_plain = pending.class_count() > FEW_CLASSES
            && !capacity.has_holds(self.tree)
            && settings.policy.is_none()
            && settings.topology == TopologyUse::None
            && demand.base.is_none()
            && demand.shrinkable().is_none();
        let ([pod_set], true) = (&demand.pod_sets[..], is_plain) else { return None };
        let (node, ledger) =
            (capacity.position(id)?.node, capacity.usage(self.tree, Against::Planned));
        let pods =
            view.catalog.names.resources.find(PODS).map(|it| (it, Amount::from(pod_set.count)));
        let mut needs = Vec::new();
        for (resource, amount) in pod_set.requests(pod_set.count).chain(pods) {
            let groups =
                settings.active()?.groups.iter().filter(|it| it.resources.contains(&resource));
            needs.extend(groups.flat_map(|it| &it.flavors).map(|&flavor| {
                let pair = FlavorResource { flavor, resource };
                Need { pair, amount, was_short: amount > ledger.available(node, pair) }
            }));
        }
        self.queueing.pending_queue(id).set_needs(class, needs.into());
        Some(())
    }

    /// `queues` are those of the cycle that begins.
    pub(super) fn pass_over_dormant(&mut self, queues: &BTreeSet<QueueId>) {
        let view = self.view();
        let pending = |id: QueueId| &view.queues[id].pending_queue;
        let mut busy = queues.iter().filter(|&&id| pending(id).has_ready());
        let (first_busy, is_contest) = (busy.next().copied(), busy.next().is_some());
        if is_contest || self.has_holds {
            return;
        }
        let (mut hopeless, mut contender) = (Vec::new(), first_busy);
        for (id, priority) in
            queues.iter().filter_map(|&id| Some((id, pending(id).due_priority()?)))
        {
            if self.is_hopeless(id, priority).unwrap_or(false) {
                hopeless.push(id);
            } else if contender.replace(id).is_some_and(|other| other != id) {
                return;
            }
        }
        if contender.is_some_and(|it| hopeless.iter().any(|&id| id != it && self.guards(id))) {
            return;
        }
        for id in hopeless {
            self.queueing.pending_queue(id).set_dormant_due(false);
            let (reclaims, worklist) = (self.reclaims(id), self.worklist());
            worklist.inadmissible.insert(id);
            worklist.progress += 1;
            worklist.dormant_reclaimers.extend(reclaims.then_some((worklist.decisions, id)));
        }
    }

    /// Returns whether an admission has made any dormant class worth another look.
    pub(super) fn reconsider_dormant(&mut self) -> bool {
        let queues = self.worklist().take_dormant_reclaimers();
        queues.iter().for_each(|&id| self.queueing.pending_queue(id).set_dormant_due(true));
        self.worklist().ready.extend(&queues);
        !queues.is_empty()
    }

    /// Whether each dormant class is as short as it was, and nobody might yield to the highest `priority` among them.
    fn is_hopeless(&self, id: QueueId, priority: i32) -> Option<bool> {
        let (view, capacity) = (self.view(), self.queueing.capacity());
        let (node, ledger) =
            (capacity.position(id)?.node, capacity.usage(self.tree, Against::Planned));
        let (policies, tree) = (&view.catalog.queues[id].spec()?.preemption, ledger.tree());
        let has_candidate = |queue, policy| {
            policy != PreemptionPolicy::Never
                && view
                    .eviction_order(queue)
                    .lowest_priority()
                    .is_some_and(|it| may_yield(policy, it, priority))
        };
        let mut borrowers = (self.reclaims(id).then(|| tree.queues()).into_iter().flatten())
            .filter(|&(other, _)| {
                other != node && tree.pairs().any(|pair| ledger.borrows(other, pair))
            });
        Some(
            view.queues[id].pending_queue.are_needs_as_before(|pair| ledger.available(node, pair))
                && !has_candidate(id, policies.within_cluster_queue)
                && !borrowers
                    .any(|(_, queue)| has_candidate(queue, policies.reclaim_within_cohort)),
        )
    }
}
