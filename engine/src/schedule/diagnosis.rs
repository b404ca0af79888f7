//! A full judgement of one Workload, for a person. It decides nothing.
//!
//! It says who holds the quota that the Workload lacks, and why it may not take it from them.

use std::collections::BTreeMap;

use sluice_crds::PreemptionPolicy;

use super::preempt::Search;
use super::scan::{Positions, Scan};
use crate::capacity::{Against, Room, TreePosition, TreeUsage};
use crate::model::{
    Amount, BestDomain, Cause, FlavorId, FlavorResource, Misfit, Obstacle, QuotaNodeId, WorkloadId,
};
use crate::queueing::Queueing;

pub(crate) struct Diagnosis {
    pub(crate) position: TreePosition,
    /// Each cause, with the Workloads that hold what is short.
    pub(crate) causes: Vec<(Cause, Vec<HeldQuota>)>,
    pub(crate) fits_when_alone: bool,
}

pub(crate) struct HeldQuota {
    pub(crate) workload: WorkloadId,
    pub(crate) amount: Amount,
    /// Why the holder is not preempted. Absent for a holder that is stopping, or that may be preempted.
    pub(crate) protection: Option<&'static str>,
}

/// `None` unless the Workload waits in an active queue, and no limit forbids.
pub(crate) fn diagnose(queueing: &mut Queueing, id: WorkloadId) -> Option<Diagnosis> {
    let (queue, rank, demand) = queueing.view().waiting(&queueing.view().workloads[id])?;
    let (rank, demand) = (rank.clone(), demand.clone());
    let position = queueing.capacity().position(queue)?;
    let mut scan = Scan::new(queueing, queue, Some(&rank), &demand, Against::Planned)?;
    let attempt = scan.judge(&Positions::new());
    let depends_on_unknown_nodes = attempt.waits_for_nodes && scan.nodes.is_listing;
    let with_holders = |cause: Cause| {
        let holders = match (&cause.obstacle, &scan.search) {
            (&Obstacle::Short { pair, missing }, Some(search)) => {
                search.holdings(&scan.trial, pair, missing, !attempt.victims.is_empty())
            }
            (Obstacle::Nodes(flavor, Misfit::NoRoom(it)), Some(search)) => {
                search.occupants(&scan.trial, *flavor, &it.best, !attempt.victims.is_empty())
            }
            _ => Vec::new(),
        };
        (cause, holders)
    };
    let causes = attempt.causes.into_iter().map(with_holders).collect();
    let paid = demand.base.as_ref().map(|base| &base.usage);
    let alone = scan.trial.alone(scan.node, paid, |trial| {
        Scan { trial, search: None, room: Room::Unassigned, ..scan }.fit_partly()
    });
    Some(Diagnosis {
        position,
        causes,
        fits_when_alone: alone.is_some() || depends_on_unknown_nodes,
    })
}

impl Search<'_> {
    /// `has_victims` says that a search has found a way to make room.
    fn holdings(
        &self,
        ledger: &TreeUsage,
        pair: FlavorResource,
        missing: Amount,
        has_victims: bool,
    ) -> Vec<HeldQuota> {
        let tree = ledger.tree();
        let (bottleneck, left) = ledger.bottleneck(self.node, pair);
        let request = missing + left.max(0);
        let mut holdings = Vec::new();
        for (node, queue) in tree.queues() {
            // What a queue uses of the quota that it never lends is not available to other queues.
            let competes = node == self.node || ledger.unlent_and_free(node, pair) == 0;
            if !competes || !tree.is_within(node, bottleneck) {
                continue;
            }
            // Why a holder that no rule protects is spared all the same.
            let why_spared =
                match self.view.catalog.settings.fair_sharing.is_some() && node != self.node {
                    true => "fair sharing lets too little be taken from that queue",
                    false => "all that may be preempted would not make enough room",
                };
            for &workload in &self.view.queues[queue].holders {
                let held = self.view.workloads[workload].reservation();
                let Some(held) = held.filter(|it| it.usage.get(pair) > 0) else { continue };
                let protection = (self.rule_against(ledger, workload, node, pair, request))
                    .or((!has_victims).then_some(why_spared))
                    .filter(|_| held.evicted_at.is_none());
                holdings.push(HeldQuota { workload, amount: held.usage.get(pair), protection });
            }
        }
        holdings
    }

    /// The Workloads that have places in the domain, with what they take there of its scarcest resource.
    fn occupants(
        &self,
        ledger: &TreeUsage,
        flavor: FlavorId,
        domain: &BestDomain,
        has_victims: bool,
    ) -> Vec<HeldQuota> {
        let Some(layout) = self.view.nodes.tree(flavor).map(|tree| tree.layout()) else {
            return Vec::new();
        };
        let mut amounts = BTreeMap::<_, Amount>::new();
        for leaf in layout.leaves[layout.under(&domain.path)].iter().map(|it| &it.leaf) {
            for &id in self.view.nodes.holders(leaf) {
                let taken = self.view.workloads[id].node_charge().and_then(|it| it.usage.get(leaf));
                *amounts.entry(id).or_default() += taken.map_or(0, |it| it.get(domain.resource));
            }
        }
        let pair = FlavorResource { flavor, resource: domain.resource };
        let holding = |(workload, amount): (WorkloadId, Amount)| {
            let held = self.view.workloads[workload].reservation().filter(|_| amount > 0)?;
            let protection = match ledger.tree().queues().find(|&(_, queue)| queue == held.queue) {
                Some((node, _)) => self.rule_against(ledger, workload, node, pair, 0),
                None => Some("its queue is in another cohort"),
            };
            let protection = protection.or((!has_victims)
                .then_some("all that may be preempted would not free the right nodes"));
            Some(HeldQuota {
                workload,
                amount,
                protection: protection.filter(|_| held.evicted_at.is_none()),
            })
        };
        amounts.into_iter().filter_map(holding).collect()
    }

    fn rule_against(
        &self,
        ledger: &TreeUsage,
        id: WorkloadId,
        node: QuotaNodeId,
        pair: FlavorResource,
        request: Amount,
    ) -> Option<&'static str> {
        let holder = &self.view.workloads[id];
        let policies = &self.config.spec.preemption;
        let is_own = node == self.node;
        let (policy, never) = match is_own {
            true => (policies.within_cluster_queue, "withinClusterQueue is Never"),
            false => (policies.reclaim_within_cohort, "reclaimWithinCohort is Never"),
        };
        let is_entitled = ledger.borrowing_level(self.node, pair, request).below_root
            || (is_own && request <= ledger.tree().bounds_of(node, pair).declared.nominal);
        let threshold = policies.borrow_within_cohort.max_priority_threshold;
        let is_above_threshold = self.view.catalog.settings.fair_sharing.is_none()
            && threshold.is_some_and(|most| holder.record.priority > most);
        if self.predecessor == Some(id) {
            Some("it is the part of this job that runs")
        } else if holder.record.leftover.is_some() {
            Some("pods that outlive their Workload are never deleted")
        } else if policy == PreemptionPolicy::Never {
            Some(never)
        } else if !is_own && !ledger.borrows(node, pair) {
            Some("that queue is within its own quota")
        } else if holder.record.is_unseen() {
            Some("you may not see its priority")
        } else if !self.allows(policy, holder) {
            Some(match policy {
                PreemptionPolicy::LowerOrNewerEqualPriority => {
                    "only a lower priority, or an equal and newer one, may be preempted"
                }
                _ => "only a lower priority may be preempted",
            })
        } else if self.view.min_runtime_end(holder).is_some_and(|end| end > self.at) {
            Some("work is not preempted before it has had its queue's minRuntime")
        } else if !is_entitled && !self.may_preempt_to_borrow() {
            Some("this job would have to borrow, and borrowWithinCohort is Never")
        } else if !is_entitled && !is_own && is_above_threshold {
            Some("this job would have to borrow, and that priority is above maxPriorityThreshold")
        } else {
            None
        }
    }
}
