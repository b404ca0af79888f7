//! Work that cannot queue again, and whose gated pods wait for quota that only other such work holds.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use sluice_crds::Admission;

use super::charge::{reserved, set_usage};
use super::{IfTooLarge, RealPodSet, Running, SizeVerdict};
use crate::capacity::{
    AccountUsage, Capacity, Charge, Ledger, Reservation, TreePosition, UsageBySubmitter,
};
use crate::catalog::Catalog;
use crate::model::{Identity, PODS, QueueId, QuotaNodeId, TreeId, Usage, WorkloadId};

pub(crate) struct Stalled {
    id: WorkloadId,
    queue: QueueId,
    identity: Arc<Identity>,
    /// What the Workload holds, or will once its verdict is stored.
    holds: Usage,
    /// What the Workload must hold for its gated pods to run.
    needs: Usage,
    /// A smaller admission, without what is reserved for pod sets of which nothing runs, and its usage.
    least: Option<(Admission, Usage)>,
    may_end: bool,
    /// The Workload would not fit even if all else had ended.
    can_never_fit: bool,
}

/// One step out of a deadlock.
pub(crate) enum Concession {
    Shrink(WorkloadId, Admission),
    End(WorkloadId),
}

/// The quotas and user limits, with nothing charged but stalled work.
struct StalledUsage<'a> {
    catalog: &'a Catalog,
    capacity: &'a Capacity,
    ledgers: HashMap<TreeId, Ledger>,
    by_submitter: HashMap<QueueId, UsageBySubmitter>,
}

impl<'a> StalledUsage<'a> {
    fn new(catalog: &'a Catalog, capacity: &'a Capacity) -> Self {
        Self { catalog, capacity, ledgers: HashMap::new(), by_submitter: HashMap::new() }
    }

    fn ledger(&mut self, queue: QueueId) -> Option<(&mut Ledger, QuotaNodeId)> {
        let TreePosition { tree, node } = self.capacity.position(queue)?;
        let empty = || Ledger::new(self.capacity.tree(tree).clone());
        Some((self.ledgers.entry(tree).or_insert_with(empty), node))
    }

    fn charge(&mut self, stalled: &Stalled, sign: i32) {
        if let Some((ledger, node)) = self.ledger(stalled.queue) {
            ledger.apply(node, &stalled.holds, sign);
        }
        let charge = Charge { usage: &stalled.holds, is_workload: false, is_held: false };
        let used = self.by_submitter.entry(stalled.queue).or_default();
        stalled.identity.accounts.iter().for_each(|account| used.apply(account, charge, sign));
    }

    fn fits(&mut self, queue: QueueId, who: &Identity, growth: &Usage) -> bool {
        let has_quota = self.ledger(queue).is_none_or(|(it, node)| it.usage().fits(node, growth));
        let limits = self.catalog.queues[queue].applied_limits(who);
        let used = self.by_submitter.entry(queue).or_default();
        has_quota && used.admits(limits, &AccountUsage::of(growth, false), &[])
    }
}

impl Running<'_> {
    /// Whether `usage` would fit the holder's queue and limits if nothing else ran.
    pub(super) fn fits_alone(&self, usage: &Usage) -> bool {
        let Reservation { queue, identity, .. } = self.held;
        StalledUsage::new(self.catalog, self.capacity).fits(*queue, identity, usage)
    }

    pub(crate) fn stalled(&self) -> Option<Stalled> {
        let may_end = match self.real.pods.if_too_large {
            IfTooLarge::Wait | IfTooLarge::Requeue => return None,
            IfTooLarge::YieldIfDeadlocked => false,
            IfTooLarge::EndIfDeadlocked => true,
        };
        let current = match &self.real.verdict {
            Some(SizeVerdict::Shrunk(smaller)) => smaller,
            _ => self.accepted,
        };
        let mut least = current.clone();
        for assignment in &mut least.pod_set_assignments {
            if self.real.pods.pod_set(&assignment.name).is_some_and(|it| it.running.pods == 0) {
                let reserved = reserved(self.record, assignment);
                for (resource, _) in reserved.amounts().filter(|(name, _)| ***name != *PODS) {
                    set_usage(self.record, assignment, resource, 0);
                }
            }
        }
        let wanted = self.raise(&least, &RealPodSet::alive);
        let (needs, least_usage) = (self.usage(&wanted.admission), self.usage(&least));
        Some(Stalled {
            id: self.id,
            queue: self.held.queue,
            identity: self.held.identity.clone(),
            holds: self.usage(current),
            can_never_fit: wanted.is_impossible || !self.fits_alone(&needs),
            needs,
            least: (least != *current).then_some((least, least_usage)),
            may_end,
        })
    }
}

impl Capacity {
    /// `stalled` is oldest first. The youngest give back the quota that they cannot use, and are
    /// ended only once nobody has any left to give.
    pub(crate) fn next_concession(
        &self,
        catalog: &Catalog,
        stalled: &mut Vec<Stalled>,
    ) -> Option<Concession> {
        retain_deadlocked(StalledUsage::new(catalog, self), stalled);
        let ending = stalled.iter().rposition(|it| it.may_end && it.can_never_fit);
        if ending.is_none()
            && let Some(yielding) = stalled.iter_mut().rfind(|it| it.least.is_some())
            && let Some((least, usage)) = yielding.least.take()
        {
            yielding.holds = usage;
            return Some(Concession::Shrink(yielding.id, least));
        }
        let index = ending.or(stalled.iter().rposition(|it| it.may_end))?;
        Some(Concession::End(stalled.remove(index).id))
    }
}

/// Drops the work that fits once all that is not stalled has ended. The dropped work will end too,
/// and make room for more.
fn retain_deadlocked(mut usage: StalledUsage<'_>, stalled: &mut Vec<Stalled>) {
    stalled.iter().for_each(|it| usage.charge(it, 1));
    let mut before = usize::MAX;
    while mem::replace(&mut before, stalled.len()) > stalled.len() {
        stalled.retain(|it| {
            let growth = it.needs.beyond(&it.holds);
            let fits = !it.can_never_fit && usage.fits(it.queue, &it.identity, &growth);
            if fits {
                usage.charge(it, -1);
            }
            !fits
        });
    }
}
