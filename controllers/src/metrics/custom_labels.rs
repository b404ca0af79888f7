//! The labels that `metrics.customLabels` takes from queues and cohorts. They are added at each scrape, so they are always current.

use kube::core::ObjectMeta;
use prometheus::proto::{LabelPair, MetricFamily};
use sluice_crds::config::{CustomLabel, SourceKind};
use sluice_engine::ObjectKey;

use crate::cache::Cache;

pub(super) fn name_of(label: &CustomLabel) -> String {
    format!("custom_{}", label.name)
}

pub(super) fn add(cache: &Cache, family: &mut MetricFamily) {
    let kind = match family.name().strip_prefix("kueue_") {
        Some(name) if name.starts_with("local_queue_") => SourceKind::LocalQueue,
        Some(name) if name.starts_with("cohort_") => SourceKind::Cohort,
        Some(_) => SourceKind::ClusterQueue,
        None => return,
    };
    let (labels, unknown) =
        (Vec::from_iter(cache.config().custom_labels(kind)), ObjectMeta::default());
    for series in family.mut_metric().iter_mut().filter(|_| !labels.is_empty()) {
        let value =
            |name| series.get_label().iter().find(|it| it.name() == name).map(LabelPair::value);
        let objects = cache.objects();
        let source = match kind {
            SourceKind::LocalQueue => {
                value("namespace").zip(value("name")).map(|(namespace, name)| {
                    objects
                        .local_queues
                        .get(&ObjectKey::new(namespace, name))
                        .map(|it| &it.metadata)
                })
            }
            SourceKind::Cohort => {
                value("cohort").map(|name| objects.cohorts.get(name).map(|it| &it.metadata))
            }
            _ => value("cluster_queue")
                .or(value("preempting_cluster_queue"))
                .map(|name| objects.cluster_queues.get(name).map(|it| &it.metadata)),
        };
        let Some(metadata) = source.map(|it| it.unwrap_or(&unknown)) else { return };
        let mut pairs = series.take_label();
        for label in &labels {
            let mut pair = LabelPair::default();
            pair.set_name(name_of(label));
            pair.set_value(label.value_for(metadata).to_owned());
            pairs.push(pair);
        }
        series.set_label(pairs);
    }
}
