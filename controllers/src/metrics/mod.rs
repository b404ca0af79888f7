//! Prometheus metrics, under Kueue's names and Sluice's own.
//!
//! Counters follow what the watches show, so each stored change counts once. Gauges are read from the
//! cache at each scrape, and cost nothing in between. Only the leader reports on queues, so that a
//! sum over the replicas is right.

mod catalog;
mod changes;
mod custom_labels;
mod gauges;
mod series;

use std::env::consts::{ARCH, OS};
use std::time::Duration;

use kube::core::{Selector, SelectorExt};
use prometheus::proto::MetricFamily;
use sluice_crds::config::{BindAddress, Configuration};
use sluice_engine::{ObjectKey, ScheduleStats, Urgency};

use self::series::Series;
use crate::cache::{AdminObjects, Cache};
use crate::model::object::Kind;
use crate::multi_kueue::Progress;

/// What the writer has in hand.
pub struct WriterLoad {
    pub queued: [(Urgency, usize); 3],
    pub in_flight: usize,
    pub dropped_events: u64,
}

pub struct Metrics {
    /// Absent until this replica leads, and if nothing is served.
    counts: Option<Series>,
    /// Selects the LocalQueues that have series of their own.
    local_queues: Option<Selector>,
}

impl Metrics {
    pub fn new(config: &Configuration) -> Self {
        let local_queues = config.metrics().local_queues.and_then(|it| it.try_into().ok());
        Self { counts: None, local_queues }
    }

    pub fn begin_counting(&mut self, config: &Configuration) {
        let is_served = config.metrics().bind_address != BindAddress::Off;
        self.counts = is_served.then(|| Series::new(Some(role(config, true))));
    }

    pub fn count_decisions(&mut self, stats: ScheduleStats, took: Duration) {
        let has_judged = stats.judgements + stats.reservations > 0;
        let Some(counts) = self.counts.as_mut().filter(|_| has_judged) else { return };
        let result = [("result", if stats.reservations > 0 { "success" } else { "inadmissible" })];
        counts.add(&catalog::ATTEMPTS, &result, 1.0);
        counts.add(&catalog::ATTEMPT_DURATION, &result, took.as_secs_f64());
        counts.add(&catalog::JUDGEMENTS, &[], stats.judgements as f64);
    }

    pub fn count_step(&mut self, took: Duration) {
        let Some(counts) = &mut self.counts else { return };
        counts.add(&catalog::STEP_DURATION, &[], took.as_secs_f64());
    }

    pub fn count_write(&mut self, kind: &Kind, result: &str, took: Duration) {
        let Some(counts) = &mut self.counts else { return };
        counts.add(&catalog::WRITES, &[("kind", kind.name), ("result", result)], 1.0);
        counts.add(&catalog::WRITE_DURATION, &[], took.as_secs_f64());
    }

    pub fn count_dispatch(&mut self, progress: &Progress) {
        let Some(counts) = &mut self.counts else { return };
        let metric =
            if progress.is_admission { &catalog::ADMITTED_ON_WORKER } else { &catalog::DISPATCHED };
        let labels = [("cluster_queue", &*progress.cluster_queue), ("cluster", &*progress.worker)];
        counts.add(metric, &labels, 1.0);
    }

    /// Whether the LocalQueue exists, and has series of its own.
    fn covers(&self, cache: &Cache, key: &ObjectKey) -> bool {
        let Some(queue) = cache.objects().local_queues.get(key) else { return false };
        let labels = queue.metadata.labels.clone().unwrap_or_default();
        self.local_queues.as_ref().is_some_and(|selector| selector.matches(&labels))
    }
}

pub fn gather(
    metrics: &Metrics,
    cache: &Cache,
    writer: &WriterLoad,
    is_interrupted: bool,
) -> Vec<MetricFamily> {
    let counts = metrics.counts.as_ref();
    let mut about = Series::new(None);
    let platform = format!("{OS}/{}", ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"));
    let build = [
        ("git_version", concat!("sluice-v", env!("CARGO_PKG_VERSION"))),
        ("git_commit", ""),
        ("build_date", ""),
        ("go_version", ""),
        ("compiler", "rustc"),
        ("platform", &platform),
    ];
    about.add(&catalog::BUILD_INFO, &build, 1.0);

    let mut now = Series::new(Some(role(cache.config(), counts.is_some())));
    now.add(&catalog::LEADER, &[], counts.is_some().into());
    now.add(&catalog::INTERRUPTED, &[], is_interrupted.into());
    now.add(&catalog::WORKLOADS, &[], cache.all_workloads().count() as f64);
    if let Some(counts) = counts {
        counts.retain(|label| is_of_what_exists(metrics, cache, label));
        gauges::of_queues(metrics, cache, &mut now);
        for (urgency, queued) in writer.queued {
            let name = match urgency {
                Urgency::Urgent => "urgent",
                Urgency::Normal => "normal",
                Urgency::Background => "background",
            };
            now.add(&catalog::WRITES_QUEUED, &[("urgency", name)], queued as f64);
        }
        now.add(&catalog::WRITES_IN_FLIGHT, &[], writer.in_flight as f64);
        now.add(&catalog::EVENTS_DROPPED, &[], writer.dropped_events as f64);
    }
    let mut all = Vec::from_iter([&about, &now].into_iter().chain(counts).flat_map(Series::gather));
    all.retain(|family| is_served(cache.config(), family.name()));
    all.iter_mut().for_each(|family| custom_labels::add(cache, family));
    all
}

fn is_served(config: &Configuration, name: &str) -> bool {
    let is_of_hierarchy = name.starts_with("kueue_cohort_subtree_")
        || [catalog::COHORT_INFO.name, catalog::QUEUE_INFO.name].contains(&name);
    let features = config.features();
    (features.has_cohort_metrics || !is_of_hierarchy)
        && (features.has_creation_latency_metric || name != catalog::CREATION_LATENCY.name)
}

fn role(config: &Configuration, leads: bool) -> &'static str {
    match config.leader_election() {
        None => "standalone",
        Some(_) if leads => "leader",
        Some(_) => "follower",
    }
}

/// Whether the queue or cohort that a series names still exists.
fn is_of_what_exists<'a>(
    metrics: &Metrics,
    cache: &Cache,
    label: &dyn Fn(&str) -> Option<&'a str>,
) -> bool {
    let queue = label("cluster_queue").or(label("preempting_cluster_queue"));
    let local = label("namespace").zip(label("name"));
    let AdminObjects { cluster_queues, cohorts, .. } = cache.objects();
    let is_named = |name| {
        cluster_queues.values().any(|it| it.spec.cohort_name.as_deref() == Some(name))
            || cohorts.values().any(|it| it.spec.parent_name.as_deref() == Some(name))
    };
    queue.is_none_or(|name| cluster_queues.contains_key(name))
        && local
            .is_none_or(|(namespace, name)| metrics.covers(cache, &ObjectKey::new(namespace, name)))
        && label("cohort").is_none_or(|name| cohorts.contains_key(name) || is_named(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latency_of_creation_has_a_gate_of_its_own() {
        let off = "MetricForWorkloadCreationLatency=false".parse().unwrap();
        let configs =
            [Configuration::default().with_feature_gates(off).unwrap(), Configuration::default()];
        assert_eq!(
            configs.each_ref().map(|it| is_served(it, catalog::CREATION_LATENCY.name)),
            [false, true]
        );
        assert!(is_served(&configs[0], catalog::UNGATING_LATENCY.name));
    }
}
