//! Reconcilers: pure functions from the cache to the writes that are due.

mod failures;
mod job_kind;
pub mod owners;
mod places;
mod provisioning;
mod queues;
mod refusals;
mod usage;
pub(crate) mod workload;

use crate::cache::Cache;
use crate::model::{Flow, Plan, Task};

/// Lets the engine decide, on the pods as they are now. To be called before the tasks are taken.
pub fn decide(cache: &mut Cache) {
    decide_until(cache, &|| false);
}

/// As [`decide`], but see [`sluice_engine::Engine::schedule_until`].
pub fn decide_until(cache: &mut Cache, must_stop: &dyn Fn() -> bool) {
    count(cache);
    cache.schedule(must_stop);
}

/// Follows what is held, and decides nothing. A standby does this too, so that it can record what a leader did not.
pub fn count(cache: &mut Cache) {
    cache.price_devices();
    owners::update_charges(cache);
    cache.begin_counting();
}

/// Does the part of [`count`] for so many owners, for a caller that spreads a great many over several turns.
pub fn count_some(cache: &mut Cache, owners: usize) {
    cache.price_devices();
    owners::update_some_charges(cache, owners);
}

pub fn plan(cache: &Cache, task: &Task) -> Plan {
    match task {
        Task::Owner(key) => owners::plan(cache, key),
        Task::Workload(key) => {
            let flow =
                cache.engine().workload(key).map(|it| Flow::of(&key.namespace, &it.queue_name));
            Plan { flow: flow.unwrap_or_default(), ..Plan::of(workload::plan(cache, key)) }
        }
        Task::Provisioning(key) => provisioning::plan(cache, key),
        Task::Places(key) => places::plan(cache, key),
        Task::ClusterQueue(name) => Plan::of(
            queues::cluster_queue(cache, name).into_iter().chain(queues::policy(cache, name)),
        ),
        Task::Usage(queue) => Plan::of(usage::record(cache, queue)),
        Task::ExpiredUsage => Plan::of(usage::expire(cache)),
        Task::Rollout(key) => owners::rollout::plan(cache, key),
        Task::LocalQueue(key) => Plan::of(queues::local_queue(cache, key)),
        Task::Cohort(name) => Plan::of(queues::cohort(cache, name)),
        Task::AdmissionCheck(name) => Plan::of(queues::admission_check(cache, name)),
        Task::Topology(name) => Plan::of(queues::topology(cache, name)),
        Task::Flavor(name) => Plan::of(queues::flavor(cache, name)),
        Task::JobKind(name) => Plan::of(job_kind::plan(cache, name)),
        Task::Invalid(kind, key) => {
            let Some(invalid) = cache.invalid(kind, key) else { return Plan::default() };
            let mut plan = Plan::of(invalid.release.clone());
            plan.warn(&invalid.object, invalid.warning.clone());
            plan
        }
    }
}
