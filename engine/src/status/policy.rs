//! Who uses what, and the status of QueuePolicies.

use std::collections::BTreeSet;

use sluice_crds::{Quantity, QueuePolicy, QueuePolicyStatus, SubmitterUsage, keys};

use super::policy::Measure;
use super::usage_by_submitter::AccountUsage;
use super::{Account, Policy};
use crate::Engine;
use crate::catalog::queue::QueueConfig;
use crate::model::conditions::ConditionSetter;

const MAX_REPORTED_USERS: usize = 100;
const MAX_NAME_BYTES: usize = 320;

impl Engine {
    /// What each user has reserved in a ClusterQueue, with or without a QueuePolicy. The first is
    /// the one with the largest part of all that is reserved of some resource.
    pub fn usage_by_user(&self, queue: &str) -> Vec<SubmitterUsage> {
        self.largest_users(queue).into_iter().map(|user| self.report_user(user)).collect()
    }

    /// As [`Engine::cluster_queue_status`].
    pub fn queue_policy_status(&self, stored: &QueuePolicy) -> Option<QueuePolicyStatus> {
        let name = stored.metadata.name.as_deref()?;
        let queue = &self.queues[*self.queue_ids.get(name)?];
        let policy = queue.policy.as_ref()?;
        let (is_active, reason, mut message) = match (&policy.invalid, &queue.config) {
            (Some(fault), _) => {
                (false, "Invalid", format!("Only the limits without a fault apply: {fault}"))
            }
            (_, None) => {
                (false, "ClusterQueueDoesNotExist", format!("ClusterQueue {name} doesn't exist"))
            }
            (_, Some(config)) => (
                true,
                "Ready",
                format!("Applies to ClusterQueue {name}{}", self.idle_limits(policy, config)),
            ),
        };
        let users = self.largest_users(name);
        if let Some(left_out @ 1..) = users.len().checked_sub(MAX_REPORTED_USERS) {
            message.push_str(&format!(". status.usage leaves out {left_out} smaller user(s)"));
        }
        let mut conditions =
            stored.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
        let stamp = ConditionSetter { now: self.now, generation: stored.metadata.generation };
        stamp.set(&mut conditions, keys::ACTIVE, is_active, reason, &message);
        let shown = users.into_iter().take(MAX_REPORTED_USERS);
        let usage = shown.map(|(user, total)| self.report_user((bounded(user), total))).collect();
        Some(QueuePolicyStatus { conditions, usage })
    }

    fn largest_users(&self, queue: &str) -> Vec<(&str, &AccountUsage)> {
        let Some(queue) = self.queue_ids.get(queue).map(|&id| &self.queues[id]) else {
            return Vec::new();
        };
        let all = AccountUsage::of(&queue.counters.reserved.usage);
        let part = |total: &AccountUsage| {
            let parts = total.resources.iter();
            parts.map(|(&id, &amount)| amount as f64 / all.get(id) as f64).fold(0.0, f64::max)
        };
        let users =
            queue.usage_by_submitter.reserved.iter().filter_map(|(account, total)| match account {
                Account::User(user) => Some((part(total), &**user, total)),
                Account::Group(_) => None,
            });
        let mut users: Vec<_> = users.collect();
        users.sort_unstable_by(|a, b| {
            b.0.total_cmp(&a.0).then(b.2.workloads.cmp(&a.2.workloads)).then(a.1.cmp(b.1))
        });
        users.into_iter().map(|(_, user, total)| (user, total)).collect()
    }

    fn report_user(&self, (user, total): (&str, &AccountUsage)) -> SubmitterUsage {
        let resources = total.resources.iter().map(|(&resource, &amount)| {
            let name = self.names.resources.name(resource);
            (name.to_string(), Quantity::from_amount(name, amount))
        });
        SubmitterUsage {
            user: user.to_owned(),
            workloads: total.workloads,
            resources: resources.collect(),
        }
    }

    /// A remark on the limited resources that the queue never charges, if there are any.
    fn idle_limits(&self, policy: &Policy, config: &QueueConfig) -> String {
        let measures = policy.limits.values().flat_map(|limit| limit.iter());
        let idle = measures.filter_map(|&(measure, _)| match measure {
            Measure::Resource(id) if !config.covers(id) => Some(&**self.names.resources.name(id)),
            _ => None,
        });
        match Vec::from_iter(BTreeSet::from_iter(idle)).join(", ") {
            names if names.is_empty() => names,
            names => format!(". It does not cover {names}, so limits on that have no effect"),
        }
    }
}

/// The name of a user or group, which may be of any length, cut short.
pub(super) fn bounded(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}
