//! Whether a budget leaves room for a Workload.

use std::collections::HashMap;

use jiff::Timestamp;
use sluice_crds::{Period, Quantity};

use crate::capacity::{AccountUsage, total};
use crate::model::{
    Account, Amount, Demand, Length, Measure, Overspend, QueueId, ResourceId, Usage, WorkloadId,
    period_around,
};
use crate::queueing::{Entry, Queueing, View};

/// What each budget has used and committed. It is worked out once for each run of a tree, since time stands still in one.
#[derive(Default)]
pub(super) struct Spending(HashMap<(QueueId, Option<Account>, ResourceId), Spent>);

#[derive(Clone, Copy)]
struct Spent {
    used: f64,
    committed: f64,
    renewal: Timestamp,
}

impl Spending {
    /// The budget that keeps a waiting Workload from starting. One that no renewal can help comes first.
    pub(super) fn overspend(
        &mut self,
        queueing: &Queueing,
        queue: QueueId,
        id: WorkloadId,
        demand: &Demand,
    ) -> Option<Overspend> {
        let view = queueing.view();
        let (settings, entry) = (&view.catalog.queues[queue], &view.workloads[id]);
        let policy = settings.policy.as_ref().filter(|it| it.has_budget)?;
        let protected =
            view.queues[queue].front.protected.filter(|it| *it != id).map(|it| &view.workloads[it]);
        let protected = protected.filter(|it| it.record.priority >= entry.record.priority);
        let mut all = Vec::new();
        for (account, budget) in policy.budgets_of(&entry.record.identity) {
            for &(resource, most) in &budget.resource_seconds {
                let Some(need) = most_needed(view, queue, entry, demand, resource, budget.period)
                else {
                    continue;
                };
                let Spent { used, committed, renewal } =
                    *self.0.entry((queue, account.cloned(), resource)).or_insert_with(|| {
                        let (start, renewal) = period_around(budget.period, view.now);
                        let name = view.catalog.names.resources.name(resource);
                        let used = queueing.accounting().used(&settings.name, account, name, start);
                        Spent {
                            used,
                            committed: committed(view, queue, account, resource, renewal),
                            renewal,
                        }
                    });
                let sharing = protected.filter(|it| {
                    account.is_none_or(|account| it.record.identity.accounts.contains(account))
                });
                let kept = sharing.and_then(|it| {
                    most_needed(view, queue, it, view.waiting(it)?.2, resource, budget.period)
                });
                let committed = committed + kept.unwrap_or(0.0);
                let left = most - used - committed;
                if left <= 0.0 || need > left {
                    let (queue, account, period) =
                        (settings.name.clone(), account.cloned(), budget.period);
                    all.push(Overspend {
                        queue,
                        account,
                        resource,
                        period,
                        renewal,
                        budget: most,
                        used,
                        committed,
                        need,
                        now: view.now,
                    });
                }
            }
        }
        all.into_iter().min_by_key(|it| !it.can_never_fit())
    }

    /// Takes in a Workload that has just been given `usage`, or has it held.
    pub(super) fn commit(&mut self, view: View<'_>, queue: QueueId, entry: &Entry, usage: &Usage) {
        let Some(policy) = view.catalog.queues[queue].policy.as_ref().filter(|it| it.has_budget)
        else {
            return;
        };
        for (account, budget) in policy.budgets_of(&entry.record.identity) {
            for &(resource, _) in &budget.resource_seconds {
                if let Some(spent) = self.0.get_mut(&(queue, account.cloned(), resource)) {
                    spent.committed +=
                        remaining(view, queue, entry, usage, resource, spent.renewal);
                }
            }
        }
    }
}

/// What a waiting Workload may use in one period, by its time limit. `None` if it asks for none of the resource.
fn most_needed(
    view: View<'_>,
    queue: QueueId,
    entry: &Entry,
    demand: &Demand,
    resource: ResourceId,
    period: Period,
) -> Option<f64> {
    let paid =
        demand.base.as_ref().map(|it| AccountUsage::of(&it.usage, false)).unwrap_or_default();
    let amount = total(view.catalog, queue, demand, None).get(Measure::Resource(resource))
        - paid.get(Measure::Resource(resource));
    let (start, renewal) = period_around(period, view.now);
    let limit = view
        .length(entry, queue)
        .limit()
        .unwrap_or_default()
        .min(start.duration_until(renewal).unsigned_abs());
    (amount > 0).then(|| units(view, resource, amount) * limit.as_secs_f64())
}

/// What the queue's holders and preemptors may still use before the renewal, by their time limits.
fn committed(
    view: View<'_>,
    queue: QueueId,
    account: Option<&Account>,
    resource: ResourceId,
    renewal: Timestamp,
) -> f64 {
    let entries = view.queues[queue]
        .holders
        .iter()
        .chain(&view.queues[queue].preemptors)
        .map(|&id| &view.workloads[id]);
    let entries = entries
        .filter(|it| account.is_none_or(|account| it.record.identity.accounts.contains(account)));
    entries
        .filter_map(|it| Some(remaining(view, queue, it, it.planned()?.0, resource, renewal)))
        .fold(0.0, |sum, it| sum + it)
}

fn remaining(
    view: View<'_>,
    queue: QueueId,
    entry: &Entry,
    usage: &Usage,
    resource: ResourceId,
    renewal: Timestamp,
) -> f64 {
    let end = matches!(view.length(entry, queue), Length::Limit(_))
        .then(|| view.expected_end(entry, queue))
        .flatten();
    let seconds = end.map_or(0, |it| view.now.duration_until(it.at.min(renewal)).as_secs().max(0));
    let amount = usage.iter().filter(|(pair, _)| pair.resource == resource).map(|(_, it)| it).sum();
    units(view, resource, amount) * seconds as f64
}

fn units(view: View<'_>, resource: ResourceId, amount: Amount) -> f64 {
    Quantity::from_amount(view.catalog.names.resources.name(resource), amount).to_f64()
}
