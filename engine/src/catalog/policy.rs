//! A QueuePolicy as the engine holds it, and the parts of it that apply to one submitter.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sluice_crds::{Period, QueuePolicy, Span, SubmitterLimit, validation};

use crate::model::{
    Account, HOUR, Identity, Interner, Limit, Measure, ResourceId, WorkloadRecord, bounded,
    format_duration, stored_amount,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Policy {
    /// What the webhook would have said first, had it seen the policy.
    pub(crate) invalid: Option<String>,
    pub(crate) entries: HashMap<Account, PolicyEntry>,
    /// Of the whole queue.
    pub(crate) budget: Option<Arc<Budget>>,
    /// The queue or some entry has one.
    pub(crate) has_budget: bool,
    pub(crate) protect_after: Option<Duration>,
    pub(crate) min_runtime: Option<Duration>,
    pub(crate) max_runtime: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PolicyEntry {
    pub(crate) limit: Arc<Limit>,
    max_priority: Option<i32>,
    pub(crate) budget: Option<Arc<Budget>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Budget {
    pub(crate) period: Period,
    pub(crate) resource_seconds: Vec<(ResourceId, f64)>,
}

impl Policy {
    /// A faulty entry or field is left out, and the others still apply.
    pub(crate) fn new(stored: &QueuePolicy, resources: &mut Interner<ResourceId>) -> Self {
        let (faults, spec) = (validation::queue_policy(stored), &stored.spec);
        let is_sound = |path: &str| !faults.iter().any(|fault| fault.path.starts_with(path));
        let mut entries = HashMap::new();
        for (index, entry) in spec.limits.iter().enumerate() {
            if !is_sound(&format!("spec.limits[{index}]")) {
                continue;
            }
            let workloads = entry.max_workloads.map(|most| (Measure::Workloads, most.into()));
            let amounts = entry.max_resources.iter().map(|(name, most)| {
                (Measure::Resource(resources.intern(name)), stored_amount(name, *most))
            });
            let ours = PolicyEntry {
                limit: workloads.into_iter().chain(amounts).collect(),
                max_priority: entry.max_priority,
                budget: entry.budget.as_ref().map(|it| Budget::new(it, resources)),
            };
            let users = entry.users.iter().map(|user| Account::User(user.as_str().into()));
            let groups = entry.groups.iter().map(|group| Account::Group(group.as_str().into()));
            entries.extend(users.chain(groups).map(|account| (account, ours.clone())));
        }
        let budget = spec.budget.as_ref().filter(|_| is_sound("spec.budget"));
        Self {
            invalid: faults.first().map(ToString::to_string),
            has_budget: budget.is_some() || entries.values().any(|it| it.budget.is_some()),
            entries,
            budget: budget.map(|it| Budget::new(it, resources)),
            protect_after: spec.backfill.as_ref().and_then(|it| it.protect_after.duration()),
            min_runtime: spec.min_runtime.as_ref().and_then(Span::duration),
            max_runtime: spec.max_runtime.as_ref().and_then(Span::duration),
        }
    }

    /// The entries that bind a submitter, their own first.
    pub(crate) fn entries_of<'a>(
        &'a self,
        who: &'a Identity,
    ) -> impl Iterator<Item = (&'a Account, &'a PolicyEntry)> {
        let everyone = || self.entries.get(&Account::User(SubmitterLimit::EVERYONE.into()));
        who.accounts.iter().filter(|_| !self.entries.is_empty()).filter_map(move |account| {
            let own = self.entries.get(account);
            Some((
                account,
                if matches!(account, Account::User(_)) { own.or_else(everyone) } else { own }?,
            ))
        })
    }

    /// Each with the account that it is for, unless it is the whole queue's.
    pub(crate) fn budgets_of<'a>(
        &'a self,
        who: &'a Identity,
    ) -> impl Iterator<Item = (Option<&'a Account>, &'a Budget)> {
        let own = self
            .entries_of(who)
            .filter_map(|(account, it)| Some((Some(account), it.budget.as_deref()?)));
        own.chain(self.budget.as_deref().map(|it| (None, it)))
    }

    pub(crate) fn max_priority(&self, who: &Identity) -> Option<i32> {
        self.entries_of(who).filter_map(|(_, it)| it.max_priority).min()
    }

    /// What the Workload asks for that the policy, of that name, never allows.
    pub(crate) fn objection(&self, name: &str, record: &WorkloadRecord) -> Option<String> {
        if let Some(most) =
            self.max_priority(&record.identity).filter(|most| record.priority > *most)
        {
            let (user, priority) = (bounded(record.user()), record.priority);
            return Some(format!(
                "Its priority of {priority} is above the maxPriority of {most} that QueuePolicy {name} gives user {user:?}"
            ));
        }
        let (asked, most) =
            record.declared_limit().zip(self.max_runtime).filter(|(asked, most)| asked > most)?;
        let [asked, most] = [asked, most]
            .map(|it| format!("{}s ({})", it.as_secs(), format_duration(it.as_secs_f64())));
        Some(format!(
            "Its time limit of {asked} is above the maxRuntime of {most} in QueuePolicy {name}"
        ))
    }
}

impl Budget {
    fn new(stored: &sluice_crds::Budget, resources: &mut Interner<ResourceId>) -> Arc<Self> {
        let amounts = stored
            .resource_hours
            .iter()
            .map(|(name, it)| (resources.intern(name), it.to_f64() * HOUR));
        Arc::new(Self { period: stored.period, resource_seconds: amounts.collect() })
    }
}
