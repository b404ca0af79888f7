//! Who uses what, and the status of QueuePolicies.

use std::collections::BTreeSet;

use sluice_crds::{QueuePolicy, QueuePolicyStatus, SubmitterUsage, keys};

use super::QueueStatuses;
use crate::capacity::AccountUsage;
use crate::catalog::{Policy, QueueConfig};
use crate::model::{ConditionSetter, Measure, bounded};

const MAX_REPORTED_USERS: usize = 100;

impl QueueStatuses<'_> {
    pub(crate) fn usage_by_user(&self, queue: &str) -> Vec<SubmitterUsage> {
        let queue = self.catalog.queues.id(queue);
        let users = queue.into_iter().flat_map(|id| self.capacity.largest_users(id));
        users.map(|user| self.report_user(user)).collect()
    }

    pub(crate) fn queue_policy(&self, stored: &QueuePolicy) -> Option<QueuePolicyStatus> {
        let name = stored.metadata.name.as_deref()?;
        let id = self.catalog.queues.id(name)?;
        let queue = &self.catalog.queues[id];
        let policy = queue.policy.as_ref()?;
        let (is_active, reason, mut message) = match (&policy.invalid, &queue.config) {
            (Some(fault), _) => {
                (false, "Invalid", format!("Only the limits without a fault apply: {fault}"))
            }
            (_, None) => {
                (false, "ClusterQueueDoesNotExist", format!("ClusterQueue {name} doesn't exist"))
            }
            (_, Some(config)) => {
                let remark = self.idle_limits(policy, config);
                (true, "Ready", format!("Applies to ClusterQueue {name}{remark}"))
            }
        };
        let users = self.capacity.largest_users(id);
        if let Some(left_out @ 1..) = users.len().checked_sub(MAX_REPORTED_USERS) {
            message.push_str(&format!(". status.usage leaves out {left_out} smaller user(s)"));
        }
        let mut conditions =
            stored.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
        let stamp = ConditionSetter { now: self.view.now, generation: stored.metadata.generation };
        stamp.set(&mut conditions, keys::ACTIVE, is_active, reason, &message);
        let shown = users.into_iter().take(MAX_REPORTED_USERS);
        let usage = shown.map(|(user, total)| self.report_user((bounded(user), total))).collect();
        Some(QueuePolicyStatus { conditions, usage })
    }

    fn report_user(&self, (user, total): (&str, &AccountUsage)) -> SubmitterUsage {
        let resources = self.catalog.names.list(total.resources.iter().map(|(id, it)| (*id, *it)));
        SubmitterUsage { user: user.to_owned(), workloads: total.workloads, resources }
    }

    /// A remark on the limited resources that the queue never charges, if there are any.
    fn idle_limits(&self, policy: &Policy, config: &QueueConfig) -> String {
        let measures = policy.limits.values().flat_map(|limit| limit.iter());
        let idle = measures.filter_map(|&(measure, _)| match measure {
            Measure::Resource(id) if !config.covers(id) => {
                Some(&**self.catalog.names.resources.name(id))
            }
            _ => None,
        });
        match Vec::from_iter(BTreeSet::from_iter(idle)).join(", ") {
            names if names.is_empty() => names,
            names => format!(". It does not cover {names}, so limits on that have no effect"),
        }
    }
}
