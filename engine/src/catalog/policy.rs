//! The limits of a QueuePolicy, and those of them that apply to one submitter.

use std::collections::HashMap;
use std::sync::Arc;

use sluice_crds::{QueuePolicy, validation};

use crate::model::{Account, Interner, Limit, Measure, ResourceId, stored_amount};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Policy {
    /// What the webhook would have said first, had it seen the policy.
    pub(crate) invalid: Option<String>,
    pub(crate) limits: HashMap<Account, Arc<Limit>>,
}

impl Policy {
    /// A faulty entry is left out, and the others still apply.
    pub(crate) fn new(stored: &QueuePolicy, resources: &mut Interner<ResourceId>) -> Self {
        let faults = validation::queue_policy(stored);
        let mut limits = HashMap::new();
        for (index, entry) in stored.spec.limits.iter().enumerate() {
            let path = format!("spec.limits[{index}]");
            if faults.iter().any(|fault| fault.path.starts_with(&path)) {
                continue;
            }
            let workloads = entry.max_workloads.map(|most| (Measure::Workloads, most.into()));
            let amounts = entry.max_resources.iter().map(|(name, most)| {
                (Measure::Resource(resources.intern(name)), stored_amount(name, *most))
            });
            let limit: Arc<Limit> = workloads.into_iter().chain(amounts).collect();
            let users = entry.users.iter().map(|user| Account::User(user.as_str().into()));
            let groups = entry.groups.iter().map(|group| Account::Group(group.as_str().into()));
            limits.extend(users.chain(groups).map(|account| (account, limit.clone())));
        }
        Self { invalid: faults.first().map(ToString::to_string), limits }
    }
}
