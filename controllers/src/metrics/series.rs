//! A set of series. A family is made when it gets its first value, with that value's labels.

use std::collections::HashMap;

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry};
use sluice_engine::ObjectKey;

use super::catalog::{Metric, Shape};

pub(super) type Label<'a> = (&'a str, &'a str);

/// The queues to which something is counted.
#[derive(Clone, Copy)]
pub(super) struct Queues<'a> {
    pub(super) cluster: &'a str,
    /// Absent if the LocalQueue has no series of its own.
    pub(super) local: Option<&'a ObjectKey>,
}

pub(super) struct Series {
    registry: Registry,
    /// By the metric's name, and whether it is the variant for LocalQueues.
    families: HashMap<(&'static str, bool), Option<Family>>,
}

enum Family {
    Counter(CounterVec),
    Gauge(GaugeVec),
    Histogram(HistogramVec),
}

pub(super) fn local_labels(key: &ObjectKey) -> [Label<'_>; 2] {
    [("name", &key.name), ("namespace", &key.namespace)]
}

impl Series {
    pub(super) fn new(replica_role: Option<&str>) -> Self {
        let labels = replica_role.map(|role| [("replica_role".to_owned(), role.to_owned())].into());
        let registry = Registry::new_custom(None, labels).unwrap_or_default();
        Self { registry, families: HashMap::new() }
    }

    /// Adds to a counter or a gauge, or observes for a histogram.
    pub(super) fn add(&mut self, metric: &Metric, labels: &[Label<'_>], value: f64) {
        self.add_to(metric, false, labels, value);
    }

    /// As [`Series::add`], for the ClusterQueue and for the LocalQueue.
    pub(super) fn add_to_both(
        &mut self,
        metric: &Metric,
        queues: Queues<'_>,
        labels: &[Label<'_>],
        value: f64,
    ) {
        self.add(metric, &[&[("cluster_queue", queues.cluster)], labels].concat(), value);
        if let Some(key) = queues.local {
            self.add_local(metric, key, labels, value);
        }
    }

    pub(super) fn add_local(
        &mut self,
        metric: &Metric,
        queue: &ObjectKey,
        labels: &[Label<'_>],
        value: f64,
    ) {
        self.add_to(metric, true, &[&local_labels(queue), labels].concat(), value);
    }

    /// `keep` is given a way to look up the labels of each series.
    pub(super) fn retain(&self, keep: impl for<'a> Fn(&dyn Fn(&str) -> Option<&'a str>) -> bool) {
        for family in self.families.values().flatten() {
            let collected = family.collector().collect();
            for series in collected.iter().flat_map(MetricFamily::get_metric) {
                let labels: HashMap<_, _> =
                    series.get_label().iter().map(|it| (it.name(), it.value())).collect();
                if !keep(&|name| labels.get(name).copied()) {
                    family.remove(&labels).ok();
                }
            }
        }
    }

    pub(super) fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }

    fn add_to(&mut self, metric: &Metric, is_local: bool, labels: &[Label<'_>], value: f64) {
        let (names, values): (Vec<_>, Vec<_>) = labels.iter().copied().unzip();
        let family = self.families.entry((metric.name, is_local)).or_insert_with(|| {
            let own = (metric.name.into(), &metric.shape);
            let (name, shape) = if is_local { metric.local_queue_variant() } else { own };
            let family = Family::new(Opts::new(name, metric.help), shape, &names).ok()?;
            self.registry.register(family.collector()).ok().map(|()| family)
        });
        let outcome = family.as_ref().map(|family| match family {
            Family::Counter(all) => {
                all.get_metric_with_label_values(&values).map(|it| it.inc_by(value))
            }
            Family::Gauge(all) => all.get_metric_with_label_values(&values).map(|it| it.add(value)),
            Family::Histogram(all) => {
                all.get_metric_with_label_values(&values).map(|it| it.observe(value))
            }
        });
        debug_assert!(matches!(outcome, Some(Ok(()))), "{}: {outcome:?}", metric.name);
    }
}

impl Family {
    fn new(opts: Opts, shape: &Shape, labels: &[&str]) -> prometheus::Result<Self> {
        match shape {
            Shape::Counter => CounterVec::new(opts, labels).map(Self::Counter),
            Shape::Gauge => GaugeVec::new(opts, labels).map(Self::Gauge),
            Shape::Histogram(bounds) => {
                HistogramVec::new(HistogramOpts::from(opts).buckets(bounds.to_vec()), labels)
                    .map(Self::Histogram)
            }
        }
    }

    fn collector(&self) -> Box<dyn Collector> {
        match self {
            Self::Counter(all) => Box::new(all.clone()),
            Self::Gauge(all) => Box::new(all.clone()),
            Self::Histogram(all) => Box::new(all.clone()),
        }
    }

    fn remove(&self, labels: &HashMap<&str, &str>) -> prometheus::Result<()> {
        match self {
            Self::Counter(all) => all.remove(labels),
            Self::Gauge(all) => all.remove(labels),
            Self::Histogram(all) => all.remove(labels),
        }
    }
}
