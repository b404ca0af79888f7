//! How much of a request its submitter's limits allow.

use sluice_crds::Quantity;

use super::policy::Measure;
use super::status::bounded;
use super::usage_by_submitter::AccountUsage;
use super::{Account, AppliedLimits, Charge, Identity, UsageBySubmitter};
use crate::capacity::quota::{Amount, Usage};
use crate::capacity::reservation::Reservation;
use crate::model::ids::{Names, QueueId, ResourceId};
use crate::model::workload::Demand;
use crate::{Engine, Name};

/// The index of the pod set that may shrink, and the most pods that it may have. Absent if the
/// limits allow them all.
pub(crate) type Cap = Option<(usize, i32)>;

/// The limit that a Workload would exceed. It says nothing of current use, which changes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ExceededLimit {
    queue: Name,
    user: Name,
    account: Account,
    measure: Measure,
    most: Amount,
    /// What the Workload needs at the least, if that alone is above the limit.
    excess: Option<Amount>,
}

/// One figure of one limit.
struct Bound<'a> {
    account: &'a Account,
    measure: Measure,
    most: Amount,
    /// Zero for an account that is above its limit, which may still ask for nothing more.
    room: Amount,
}

impl Measure {
    fn of(self, total: &AccountUsage) -> Amount {
        match self {
            Self::Workloads => total.workloads.into(),
            Self::Resource(resource) => total.get(resource),
        }
    }
}

impl AppliedLimits {
    pub(super) fn admits(&self, usage_by_submitter: &UsageBySubmitter, charge: Charge<'_>) -> bool {
        let need =
            AccountUsage { workloads: charge.is_workload.into(), ..AccountUsage::of(charge.usage) };
        self.bounds(usage_by_submitter).all(|bound| bound.measure.of(&need) <= bound.room)
    }

    /// Whether a charged reservation may grow. `discounted` is charged too, and is not to count.
    pub(crate) fn admits_growth(
        &self,
        usage_by_submitter: &UsageBySubmitter,
        growth: &Usage,
        discounted: &[(&Identity, &Usage)],
    ) -> bool {
        let growth = AccountUsage::of(growth);
        self.bounds(usage_by_submitter).all(|Bound { account, measure, most, .. }| {
            let theirs = discounted.iter().filter(|(who, _)| who.accounts.contains(account));
            let discount: Amount =
                theirs.map(|(_, usage)| measure.of(&AccountUsage::of(usage))).sum();
            let used = usage_by_submitter.committed(account, |total| measure.of(total)) - discount;
            measure.of(&growth) <= (most - used).max(0)
        })
    }

    fn bounds<'a>(
        &'a self,
        usage_by_submitter: &'a UsageBySubmitter,
    ) -> impl Iterator<Item = Bound<'a>> {
        self.limits.iter().flat_map(move |(account, limit)| {
            limit.iter().map(move |&(measure, most)| {
                let used = usage_by_submitter.committed(account, |total| measure.of(total));
                Bound { account, measure, most, room: (most - used).max(0) }
            })
        })
    }
}

impl Engine {
    pub(crate) fn allowance(
        &self,
        queue: QueueId,
        demand: &Demand,
    ) -> Result<Cap, Box<ExceededLimit>> {
        let Some(applied_limits) = &demand.applied_limits else {
            return Ok(None);
        };
        let shrinkable = demand.shrinkable();
        let base = demand.base.as_ref().map(|base| {
            let workloads = base.left_by.is_none().into();
            (AccountUsage { workloads, ..AccountUsage::of(&base.usage) }, &base.left_by)
        });
        // Adopted pods are paid for only in the accounts of whoever left them.
        let paid = |bound: &Bound<'_>| match &base {
            Some((_, Some(left_by))) if !left_by.accounts.contains(bound.account) => 0,
            Some((paid, _)) => bound.measure.of(paid),
            None => 0,
        };
        let least = self.total(queue, demand, shrinkable);
        let spare = |bound: &Bound<'_>| bound.room + paid(bound) - bound.measure.of(&least);
        let excess = |bound: &Bound<'_>| Some(bound.measure.of(&least)).filter(|&n| n > bound.most);
        let usage_by_submitter = &self.queues[queue].usage_by_submitter;
        let passed = applied_limits.bounds(usage_by_submitter).filter(|bound| spare(bound) < 0);
        // A limit that no waiting can meet is the one to report.
        if let Some(bound) = passed.min_by_key(|bound| excess(bound).is_none()) {
            return Err(Box::new(ExceededLimit {
                queue: self.queues[queue].name.clone(),
                user: applied_limits.user.clone(),
                account: bound.account.clone(),
                measure: bound.measure,
                most: bound.most,
                excess: excess(&bound),
            }));
        }
        let Some((index, fewest)) = shrinkable.filter(|&(i, n)| n < demand.pod_sets[i].count)
        else {
            return Ok(None);
        };
        let one_more = self.total(queue, demand, Some((index, fewest + 1)));
        let further_pods = applied_limits.bounds(usage_by_submitter).filter_map(|bound| {
            spare(&bound).checked_div(bound.measure.of(&one_more) - bound.measure.of(&least))
        });
        let most = further_pods.min().and_then(|n| i32::try_from(n + Amount::from(fewest)).ok());
        Ok(most.filter(|&most| most < demand.pod_sets[index].count).map(|most| (index, most)))
    }

    /// What the queue would charge, with no more than so many pods in one pod set.
    fn total(&self, queue: QueueId, demand: &Demand, cap: Cap) -> AccountUsage {
        let config = self.queues[queue].config.as_ref();
        let pods = self.names.resources.find("pods");
        let mut total = AccountUsage { workloads: 1, ..AccountUsage::default() };
        for (index, pod_set) in demand.pod_sets.iter().enumerate() {
            let count = (cap.filter(|&(capped, _)| capped == index))
                .map_or(pod_set.count, |(_, most)| most.min(pod_set.count));
            for (resource, amount) in
                pod_set.requests(count).chain(pods.map(|pods| (pods, count.into())))
            {
                if config.is_some_and(|config| config.covers(resource)) {
                    total.add(resource, amount);
                }
            }
        }
        total
    }
}

impl ExceededLimit {
    /// Whether the Workload can get under the limit once the account holds less.
    pub(crate) fn can_fit_later(&self) -> bool {
        self.excess.is_none()
    }

    pub(crate) fn can_never_fit(&self) -> bool {
        self.excess.is_some()
    }

    /// The resource that is limited. Absent for a number of Workloads.
    pub(crate) fn resource(&self) -> Option<ResourceId> {
        match self.measure {
            Measure::Workloads => None,
            Measure::Resource(resource) => Some(resource),
        }
    }

    /// How much of the limit a reservation takes up.
    pub(crate) fn part_of(&self, held: &Reservation) -> Amount {
        let is_charged = held.identity.accounts.contains(&self.account);
        let total = AccountUsage {
            workloads: held.charge().is_workload.into(),
            ..AccountUsage::of(&held.usage)
        };
        if is_charged { self.measure.of(&total) } else { 0 }
    }

    pub(crate) fn message(&self, names: &Names) -> String {
        let amount = |amount: Amount| match self.measure {
            Measure::Workloads => format!("{amount} Workload(s)"),
            Measure::Resource(resource) => {
                let name = names.resources.name(resource);
                format!("{} {name}", Quantity::from_amount(name, amount))
            }
        };
        let user = format!("user {:?}", bounded(&self.user));
        let whose = match &self.account {
            Account::User(_) => user,
            Account::Group(group) => format!("group {:?} of {user}", bounded(group)),
        };
        let limit = format!("QueuePolicy {} limits {whose} to {}", self.queue, amount(self.most));
        match self.excess {
            Some(need) => format!("{limit}, so a request for {} can never fit", amount(need)),
            None => format!("{limit}, and too little of that is left"),
        }
    }
}
