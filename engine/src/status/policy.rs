//! Who uses what, and the status of QueuePolicies.

use std::collections::BTreeSet;

use sluice_crds::{QueuePolicy, QueuePolicyStatus, SubmitterUsage, keys};

use crate::capacity::AccountUsage;
use crate::catalog::{Policy, QueueConfig};
use crate::model::{ConditionSetter, Measure, Names, bounded};
use crate::queueing::{Queueing, View};

const MAX_REPORTED_USERS: usize = 100;

pub(crate) fn of_policy(state: &Queueing, stored: &QueuePolicy) -> Option<QueuePolicyStatus> {
    let View { now, catalog, .. } = state.view();
    let name = stored.metadata.name.as_deref()?;
    let id = catalog.queues.id(name)?;
    let queue = &catalog.queues[id];
    let policy = queue.policy.as_ref()?;
    let is_active = policy.invalid.is_none() && queue.config.is_some();
    let (reason, mut message) = match (&policy.invalid, &queue.config) {
        (Some(fault), _) => ("Invalid", format!("Only the limits without a fault apply: {fault}")),
        (_, None) => ("ClusterQueueDoesNotExist", format!("ClusterQueue {name} doesn't exist")),
        (_, Some(config)) => {
            let remark = idle_limits(&catalog.names, policy, config);
            ("Ready", format!("Applies to ClusterQueue {name}{remark}"))
        }
    };
    let users = state.capacity().largest_users(id);
    if let Some(left_out @ 1..) = users.len().checked_sub(MAX_REPORTED_USERS) {
        message.push_str(&format!(". status.usage leaves out {left_out} smaller user(s)"));
    }
    let mut conditions = stored.status.iter().flat_map(|it| it.conditions.clone()).collect();
    let stamp = ConditionSetter { now, generation: stored.metadata.generation };
    stamp.set(&mut conditions, keys::ACTIVE, is_active, reason, &message);
    let shown = users.into_iter().take(MAX_REPORTED_USERS).map(|(user, it)| (bounded(user), it));
    let usage = shown.map(|user| report_user(&catalog.names, user)).collect();
    Some(QueuePolicyStatus { conditions, usage })
}

pub(crate) fn report_user(names: &Names, (user, total): (&str, &AccountUsage)) -> SubmitterUsage {
    let workloads = total.get(Measure::Workloads) as i32;
    SubmitterUsage { user: user.to_owned(), workloads, resources: names.list(total.resources()) }
}

/// A remark on the limited resources that the queue never charges, if there are any.
fn idle_limits(names: &Names, policy: &Policy, config: &QueueConfig) -> String {
    let measures = policy.entries.values().flat_map(|it| it.limit.iter());
    let budgets = policy.entries.values().flat_map(|it| &it.budget).chain(&policy.budget);
    let budgeted = budgets.flat_map(|it| &it.resource_seconds).map(|(resource, _)| *resource);
    let limited = measures.filter_map(|(measure, _)| measure.resource()).chain(budgeted);
    let idle = limited.filter(|&id| !config.covers(id)).map(|id| &**names.resources.name(id));
    match Vec::from_iter(BTreeSet::from_iter(idle)).join(", ") {
        names if names.is_empty() => names,
        names => format!(". It does not cover {names}, so limits on that have no effect"),
    }
}
