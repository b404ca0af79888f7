//! What is counted when a Workload changes.

use std::iter;

use jiff::Timestamp;
use sluice_crds::keys;
use sluice_engine::{ObjectKey, SLICE_REPLACED, WorkloadRecord};

use super::Metrics;
use super::catalog::*;
use super::series::{Queues, Series};
use crate::cache::{AdminObjects, Cache, WorkloadDetails};
use crate::model::OwnerKind;
use crate::reconcile::owners;

fn seconds_since(now: Timestamp, time: Timestamp) -> f64 {
    now.duration_since(time).as_secs_f64().max(0.0)
}

fn since(now: Timestamp, record: &WorkloadRecord, condition: &str) -> Option<f64> {
    record.true_condition(condition).map(|it| seconds_since(now, it.last_transition_time.0))
}

impl Metrics {
    /// To be called before the engine is given `new`.
    pub fn count_change(&mut self, cache: &Cache, new: &WorkloadRecord, details: &WorkloadDetails) {
        let has_series = self.covers(cache, &new.key.sibling(&new.queue_name));
        let (Some(counts), now) = (&mut self.counts, cache.now()) else { return };
        if let Some(old) = cache.engine().workload(&new.key).filter(|old| old.uid == new.uid) {
            count_update(cache, counts, has_series, old, new, details);
        } else if let Some(link) = details.link()
            && let Some(created) = owners::first_submitted(cache, link)
        {
            let kind = ("job_kind", link.owner.kind.api().name);
            counts.add(&CREATION_LATENCY, &[kind], seconds_since(now, created));
        }
    }

    /// To be called when the write that lifts a pod's gate has succeeded.
    pub fn count_ungating(&mut self, cache: &Cache, pod: &ObjectKey) {
        let (Some(owner), now) = (cache.pods().owner_of(pod), cache.now()) else { return };
        let admitted = cache.workloads_of(owner).find_map(|it| {
            let queue = cache.engine().admission(&it.record.key)?.cluster_queue.as_deref()?;
            Some((queue, since(now, it.record, keys::ADMITTED)?))
        });
        if let Some((counts, (queue, waited))) = self.counts.as_mut().zip(admitted) {
            let gate = if owner.kind.is_job() { keys::ELASTIC_JOB } else { keys::ADMISSION_GATE };
            let is_group = matches!(owner.kind, OwnerKind::Group | OwnerKind::StatefulSet);
            let labels =
                [("name", gate), ("cluster_queue", queue), ("is_group", &is_group.to_string())];
            counts.add(&UNGATING_LATENCY, &labels, waited);
        }
    }
}

fn count_update(
    cache: &Cache,
    counts: &mut Series,
    has_series: bool,
    old: &WorkloadRecord,
    new: &WorkloadRecord,
    details: &WorkloadDetails,
) {
    let reserved_in = new.reservation().and_then(|it| it.cluster_queue.as_deref());
    let Some(cluster) = reserved_in.or(cache.engine().cluster_queue_of(&old.key)) else { return };
    let local = new.key.sibling(&new.queue_name);
    let now = cache.now();
    let queues = Queues { cluster, local: has_series.then_some(&local) };
    let class = ("priority_class", details.priority_class.as_ref().map_or("", |it| &it.name));
    let became = |kind| new.true_condition(kind).filter(|_| old.true_condition(kind).is_none());
    let waited = Some(seconds_since(now, new.waiting_since()));
    let has_checks = !new.status.admission_checks.is_empty();
    let waited_for_checks = since(now, new, keys::QUOTA_RESERVED).filter(|_| has_checks);
    let is_first_start =
        new.true_condition(keys::PODS_READY).is_some_and(|it| it.reason == "Started");
    for (condition, metric, value) in [
        (keys::QUOTA_RESERVED, &RESERVED, Some(1.0)),
        (keys::QUOTA_RESERVED, &RESERVATION_WAIT, waited),
        (keys::ADMITTED, &ADMITTED, Some(1.0)),
        (keys::ADMITTED, &ADMISSION_WAIT, waited),
        (keys::ADMITTED, &CHECKS_WAIT, waited_for_checks),
        (keys::PODS_READY, &READY_WAIT, waited.filter(|_| is_first_start)),
        (keys::PODS_READY, &START_WAIT, since(now, new, keys::ADMITTED).filter(|_| is_first_start)),
        (keys::FINISHED, &FINISHED, Some(1.0)),
    ] {
        if let Some(value) = became(condition).and(value) {
            counts.add_to_both(metric, queues, &[class], value);
        }
    }
    if became(keys::ADMITTED).is_some() {
        let AdminObjects { cluster_queues, cohorts, .. } = cache.objects();
        let cohort = cluster_queues.get(cluster).and_then(|it| it.spec.cohort_name.as_deref());
        let ancestors =
            iter::successors(cohort, |it| cohorts.get(*it)?.spec.parent_name.as_deref());
        // The count is bounded, since the stored Cohorts may form a cycle.
        for cohort in ancestors.take(cohorts.len() + 1) {
            counts.add(&COHORT_ADMITTED, &[("cohort", cohort), class], 1.0);
        }
    }
    if became(keys::FINISHED).is_some_and(|finished| finished.reason == SLICE_REPLACED) {
        counts.add(&REPLACED, &[("cluster_queue", cluster)], 1.0);
    }
    if let Some(preempted) = became(keys::PREEMPTED) {
        let path = preempted.message.split_once("preemptor path: ");
        let preemptor = path.and_then(|(_, it)| it.split(';').next()?.rsplit('/').next());
        let queue = ("preempting_cluster_queue", preemptor.unwrap_or(cluster));
        counts.add(&PREEMPTED, &[queue, ("reason", &preempted.reason)], 1.0);
    }
    if old.reservation().or(new.reservation()).is_some() {
        count_evictions(now, counts, queues, class, old, new);
    }
}

fn count_evictions(
    now: Timestamp,
    counts: &mut Series,
    queues: Queues<'_>,
    class: (&str, &str),
    old: &WorkloadRecord,
    new: &WorkloadRecord,
) {
    let queue = ("cluster_queue", queues.cluster);
    let before = || old.status.scheduling_stats.iter().flat_map(|it| &it.evictions);
    let evictions = new.status.scheduling_stats.iter().flat_map(|it| &it.evictions);
    for eviction in evictions.filter(|it| !before().any(|past| past == *it)) {
        let (reason, cause) =
            (("reason", &*eviction.reason), ("underlying_cause", &*eviction.underlying_cause));
        counts.add_to_both(&EVICTED, queues, &[reason, cause, class], 1.0);
        if eviction.count == 1 {
            counts.add(&EVICTED_ONCE, &[queue, reason, cause, class], 1.0);
        }
        if let Some(ran) = since(now, old, keys::PODS_READY) {
            counts.add(&READY_TO_EVICTED, &[queue, reason, cause], ran);
        }
    }
    if let Some(evicted) = old.true_condition(keys::EVICTED).filter(|_| new.reservation().is_none())
    {
        let reason = evicted.reason.split("DueTo").next().unwrap_or_default();
        let took = seconds_since(now, evicted.last_transition_time.0);
        counts.add(&EVICTION_LATENCY, &[queue, ("reason", reason)], took);
    }
}
