//! How much of each budget is spent.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use sluice_crds::Period;

use crate::model::{Account, period_around};
use crate::queueing::Queueing;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BudgetView {
    /// Whose it is, unless it is a group's or the whole queue's.
    pub user: Option<String>,
    pub group: Option<String>,
    pub resource: String,
    pub period: Period,
    pub hours: f64,
    pub used_hours: f64,
    pub renewal: Timestamp,
}

/// The queue's own budget, and then those of everybody who has a Workload in it.
pub(crate) fn budgets(queueing: &Queueing, name: &str) -> Vec<BudgetView> {
    let view = queueing.view();
    let id = view.catalog.queues.id(name);
    let policy = id.and_then(|id| view.catalog.queues[id].policy.as_ref());
    let Some(policy) = policy.filter(|it| it.has_budget) else { return Vec::new() };
    let entries = view.workloads.iter().map(|(_, entry)| entry);
    let entries = entries.filter(|it| view.catalog.queue_of(it.local_queue) == id);
    let people: HashSet<_> = entries.map(|it| &it.record.identity).collect();
    let own = policy.budget.as_deref().map(|it| (None, it));
    let mut all = BTreeMap::new();
    for (account, budget) in people.into_iter().flat_map(|it| policy.budgets_of(it)).chain(own) {
        let (user, group) = match account {
            Some(Account::User(name)) => (Some(name.to_string()), None),
            Some(Account::Group(name)) => (None, Some(name.to_string())),
            None => (None, None),
        };
        let (start, renewal) = period_around(budget.period, view.now);
        for &(resource, seconds) in &budget.resource_seconds {
            let resource = view.catalog.names.resources.name(resource).to_string();
            all.entry((user.clone(), group.clone(), resource.clone())).or_insert_with(|| {
                BudgetView {
                    user: user.clone(),
                    group: group.clone(),
                    period: budget.period,
                    hours: seconds / 3600.0,
                    used_hours: queueing.accounting().used(name, account, &resource, start)
                        / 3600.0,
                    resource,
                    renewal,
                }
            });
        }
    }
    all.into_values().collect()
}
