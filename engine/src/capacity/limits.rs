//! How much of a request its submitter's limits allow.
//!
//! Usage is charged to its submitter whether or not there is a policy.

use super::{AccountUsage, Against, Capacity, Excess, Reservation, Room, UsageBySubmitter};
use crate::catalog::Catalog;
use crate::model::{
    Account, Amount, AppliedLimits, Demand, ExceededLimit, Measure, PODS, QueueId, Usage,
};

/// The index of the pod set that may shrink, and the most pods that it may have. Absent if the
/// limits allow them all.
pub(crate) type Cap = Option<(usize, i32)>;

/// One figure of one limit.
struct Bound<'a> {
    account: &'a Account,
    measure: Measure,
    most: Amount,
    /// Zero for an account that is above its limit, which may still ask for nothing more.
    room: Amount,
}

impl UsageBySubmitter {
    /// Whether the limits leave room for `growth`. `discounted` is charged too, and is not to count.
    pub(super) fn admits(
        &self,
        limits: Option<AppliedLimits>,
        growth: &AccountUsage,
        discounted: &[&Excess],
    ) -> bool {
        let has_room = |Bound { account, measure, most, .. }| {
            let theirs = discounted.iter().filter(|it| it.identity.accounts.contains(account));
            let discount = theirs.map(|it| AccountUsage::of(&it.usage, false).get(measure));
            let used = self.committed(account, measure) - discount.sum::<Amount>();
            growth.get(measure) <= (most - used).max(0)
        };
        limits.iter().flat_map(|it| self.bounds(it)).all(has_room)
    }

    fn bounds<'a>(&'a self, limits: &'a AppliedLimits) -> impl Iterator<Item = Bound<'a>> {
        limits.limits.iter().flat_map(move |(account, limit)| {
            limit.iter().map(move |&(measure, most)| {
                let room = (most - self.committed(account, measure)).max(0);
                Bound { account, measure, most, room }
            })
        })
    }
}

impl Capacity {
    /// Whether a reservation that is not charged yet fits the quota, its nodes and its submitter's limits.
    pub(crate) fn has_room_for(&self, catalog: &Catalog, held: &Reservation) -> bool {
        let need = AccountUsage::of(&held.usage, held.is_workload());
        let limits = catalog.queues[held.queue].applied_limits(&held.identity);
        self.fits(Against::Actual, held.queue, &held.usage)
            && held
                .on_nodes
                .iter()
                .all(|it| self.nodes.has_room(&it.usage.beyond(&it.covered.actual), Room::Actual))
            && self.queues[held.queue].by_submitter.admits(limits, &need, &[])
    }

    /// What each figure of the submitter's limits would leave, were the demand reserved now. It may be negative.
    pub(crate) fn spare_under_limits(
        &self,
        catalog: &Catalog,
        queue: QueueId,
        demand: &Demand,
    ) -> Vec<(Account, Measure, Amount)> {
        let (need, used) =
            (total(catalog, queue, demand, demand.shrinkable()), &self.queues[queue].by_submitter);
        let paid =
            demand.base.as_ref().map(|it| AccountUsage::of(&it.usage, true)).unwrap_or_default();
        let spare = |Bound { account, measure, most, .. }: Bound<'_>| {
            (
                account.clone(),
                measure,
                most - used.committed(account, measure) + paid.get(measure) - need.get(measure),
            )
        };
        demand.limits.iter().flat_map(|it| used.bounds(it)).map(spare).collect()
    }

    pub(crate) fn allowance(
        &self,
        catalog: &Catalog,
        queue: QueueId,
        demand: &Demand,
    ) -> Result<Cap, Box<ExceededLimit>> {
        let Some(limits) = &demand.limits else { return Ok(None) };
        let shrinkable = demand.shrinkable();
        let base = demand.base.as_ref();
        let base = base.map(|it| (AccountUsage::of(&it.usage, it.left_by.is_none()), &it.left_by));
        // Adopted pods are paid for only in the accounts of whoever left them.
        let paid = |bound: &Bound<'_>| match &base {
            Some((_, Some(left_by))) if !left_by.accounts.contains(bound.account) => 0,
            Some((paid, _)) => paid.get(bound.measure),
            None => 0,
        };
        let least = total(catalog, queue, demand, shrinkable);
        let spare = |bound: &Bound<'_>| bound.room + paid(bound) - least.get(bound.measure);
        let excess = |bound: &Bound<'_>| Some(least.get(bound.measure)).filter(|&n| n > bound.most);
        let used = &self.queues[queue].by_submitter;
        let passed = used.bounds(limits).filter(|bound| spare(bound) < 0);
        // A limit that no waiting can meet is the one to report.
        if let Some(bound) = passed.min_by_key(|bound| excess(bound).is_none()) {
            return Err(Box::new(ExceededLimit {
                queue: catalog.queues[queue].name.clone(),
                user: limits.user.clone(),
                account: bound.account.clone(),
                measure: bound.measure,
                most: bound.most,
                excess: excess(&bound),
            }));
        }
        let Some((index, fewest)) = shrinkable else { return Ok(None) };
        if fewest >= demand.pod_sets[index].count {
            return Ok(None);
        }
        let one_more = total(catalog, queue, demand, Some((index, fewest + 1)));
        let further_pods = used.bounds(limits).filter_map(|bound| {
            spare(&bound).checked_div(one_more.get(bound.measure) - least.get(bound.measure))
        });
        let most = further_pods.min().and_then(|n| i32::try_from(n + Amount::from(fewest)).ok());
        Ok(most.filter(|&most| most < demand.pod_sets[index].count).map(|most| (index, most)))
    }
}

/// What the queue would charge, with no more than so many pods in one pod set.
pub(crate) fn total(catalog: &Catalog, queue: QueueId, demand: &Demand, cap: Cap) -> AccountUsage {
    let pods = catalog.names.resources.find(PODS);
    let mut total = AccountUsage::of(&Usage::default(), true);
    for (index, pod_set) in demand.pod_sets.iter().enumerate() {
        let count = (cap.filter(|&(capped, _)| capped == index))
            .map_or(pod_set.count, |(_, most)| most.min(pod_set.count));
        let requests = pod_set.requests(count).chain(pods.map(|pods| (pods, count.into())));
        for (resource, amount) in requests.filter(|&(it, _)| catalog.queues[queue].covers(it)) {
            total.add(Measure::Resource(resource), amount);
        }
    }
    total
}
