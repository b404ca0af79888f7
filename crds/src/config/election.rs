//! The `leaderElection` section.

use std::time::Duration;

use serde::Deserialize;

use super::decode::{non_empty, optional_duration};
use super::rules::Rules;

/// The Lease that a replica must hold to write, and its timing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LeaderElection {
    pub name: String,
    /// `None` means the operator's own namespace.
    pub namespace: Option<String>,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Fields {
    leader_elect: Option<bool>,
    #[serde(deserialize_with = "non_empty")]
    resource_name: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    resource_lock: Option<String>,
    #[serde(deserialize_with = "non_empty")]
    resource_namespace: Option<String>,
    #[serde(deserialize_with = "optional_duration")]
    lease_duration: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    renew_deadline: Option<Duration>,
    #[serde(deserialize_with = "optional_duration")]
    retry_period: Option<Duration>,
}

impl Fields {
    pub(super) fn resolve(&self) -> Option<LeaderElection> {
        let or = |given: Option<Duration>, seconds| {
            given.filter(|it| !it.is_zero()).unwrap_or(Duration::from_secs(seconds))
        };
        self.leader_elect.unwrap_or(true).then(|| LeaderElection {
            name: self.resource_name.as_deref().unwrap_or("c1f6bfd2.kueue.x-k8s.io").to_owned(),
            namespace: self.resource_namespace.clone(),
            lease_duration: or(self.lease_duration, 15),
            renew_deadline: or(self.renew_deadline, 10),
            retry_period: or(self.retry_period, 2),
        })
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        let Some(it) = self.resolve() else { return };
        rules.subdomain("leaderElection.resourceName", &it.name);
        if let Some(name) = &it.namespace {
            rules.dns_label("leaderElection.resourceNamespace", name);
        }
        let message = "must be longer than renewDeadline";
        let has_margin = it.lease_duration > it.renew_deadline;
        rules.require(has_margin, "leaderElection.leaseDuration", message);
        let can_retry = it.renew_deadline > it.retry_period;
        rules.require(can_retry, "leaderElection.renewDeadline", "must be longer than retryPeriod");
        let is_lease = matches!(self.resource_lock.as_deref(), None | Some("leases"));
        rules.require(is_lease, "leaderElection.resourceLock", "must be \"leases\"");
    }
}
