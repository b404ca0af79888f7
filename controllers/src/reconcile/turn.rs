//! What a turn of the main loop does to the cache. The caller sends the writes.

use std::time::Instant;

use indexmap::IndexMap;
use k8s_openapi::api::core::v1::Event;
use sluice_engine::Subject;

use super::owners;
use crate::cache::Cache;
use crate::model::object::Kind;
use crate::model::{Body, OwnerKey, Purpose, Task, Write};

/// Lets the engine decide at the cache's time, and queues a reconcile of all that it has touched.
pub fn decide(cache: &mut Cache) {
    owners::update_charges(cache);
    cache.engine.schedule(cache.now);
    while let Some(subject) = cache.engine.poll_touched() {
        match subject {
            Subject::Workload(key) => cache.enqueue_workload(key),
            Subject::ClusterQueue(name) => cache.work_queue.add_debounced(Task::ClusterQueue(name)),
            Subject::LocalQueue(key) => cache.work_queue.add_debounced(Task::LocalQueue(key)),
            Subject::Cohort(name) => cache.work_queue.add_debounced(Task::Cohort(name)),
        }
    }
}

/// The tasks to reconcile, each with whether its background writes may go out.
pub fn take_tasks(cache: &mut Cache, now: Instant) -> IndexMap<Task, bool> {
    let tasks = cache.work_queue.take(now);
    for task in tasks.keys() {
        if let Task::Owner(owner) = task {
            cache.review_rollouts(owner);
        }
    }
    tasks
}

/// To be called as a write is sent, since some count from then on.
pub fn record_sent(cache: &mut Cache, write: &Write) {
    match write.purpose {
        Purpose::Start => owners::expect_start(cache, &write.target),
        Purpose::Shrink(count) => cache.expect_shrink(&write.target, count),
        _ => {}
    }
}

/// Takes in that the write's target, by UID, does not exist.
pub fn record_gone(cache: &mut Cache, write: &Write) {
    let owner = OwnerKey::of(&write.target, &cache.config);
    if let Some(owner) = owner.filter(|_| write.purpose == Purpose::ConfirmGone) {
        cache.enqueue_owner(owner, Some(&write.target.uid));
    }
}

/// Takes in the answer to a read: an owner's Events, or a Spark driver's ConfigMap.
pub fn record_read(cache: &mut Cache, read: &Write, body: Option<Body>) {
    if read.target.kind == Kind::of::<Event>() {
        cache.record_refusals(&read.subject, body);
    } else if let Some(driver) = cache.spark.learn(&read.subject, &read.target, body) {
        cache.work_queue.add(Task::Owner(driver));
    }
}
