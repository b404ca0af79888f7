//! The quota of a cohort whose ClusterQueues have one flavor.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::harness::invariants::amount::{Amount, Amounts, amount};
use crate::harness::invariants::snapshot::{items, name, text};

/// By resource and then by ClusterQueue.
pub(super) struct Limits(pub(super) BTreeMap<String, BTreeMap<String, Limit>>);

pub(super) struct Limit {
    pub(super) nominal: Amount,
    /// The nominal quota plus the borrowing limit.
    pub(super) most: Amount,
}

impl Limits {
    pub(super) fn of(queues: &[Value]) -> Self {
        let mut limits = BTreeMap::<_, BTreeMap<_, _>>::new();
        for queue in queues {
            for quota in items(&queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"]) {
                let resource = text(&quota["name"]);
                let nominal = amount(resource, &quota["nominalQuota"]).unwrap_or(0);
                let most = amount(resource, &quota["borrowingLimit"]).map(|limit| nominal + limit);
                let limit = Limit { nominal, most: most.unwrap_or(Amount::MAX) };
                limits
                    .entry(resource.to_owned())
                    .or_default()
                    .insert(name(queue).to_owned(), limit);
            }
        }
        Self(limits)
    }

    /// Fails unless each queue and the cohort may run so much. Says whether a queue borrows.
    pub(super) fn check(&self, by_queue: &BTreeMap<&str, Amounts>) -> Result<bool> {
        let mut is_borrowing = false;
        for (resource, limits) in &self.0 {
            let mut left: Amount = limits.values().map(|limit| limit.nominal).sum();
            for (queue, used) in by_queue {
                let Limit { nominal, most } =
                    limits.get(*queue).with_context(|| format!("{queue} has no {resource}"))?;
                let used = used.get(resource).unwrap_or(&0);
                ensure!(used <= most, "{queue} runs {used}m of {resource}, and may run {most}m");
                is_borrowing |= used > nominal;
                left -= used;
            }
            ensure!(left >= 0, "the cohort runs more {resource} than its quota: {by_queue:?}");
        }
        Ok(is_borrowing)
    }
}
