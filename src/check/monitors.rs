//! Finds the ServiceMonitors that would match no Service after the switch.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;
use sluice_controllers::model::object::Kind;
use sluice_controllers::prepare::items;
use sluice_crds::config::DEFAULT_NAMESPACE;
use sluice_views::{Cluster, Error};

use super::install::{CHART, is_sluice, name_of};
use super::report::{Level, Report};

const METRICS_SERVICE: &str = "-controller-manager-metrics-service";
const NAME: &str = "app.kubernetes.io/name";
const VERSION: &str = "app.kubernetes.io/version";

pub(super) async fn check(
    cluster: &Cluster,
    manager: Option<&Deployment>,
    is_upgrade: bool,
    report: &mut Report,
) -> Result<(), Error> {
    let kind = Kind::named("ServiceMonitor", "monitoring.coreos.com", "v1", "servicemonitors");
    let mut monitors = Vec::new();
    match cluster
        .visit_json(kind, None, ListParams::default(), &mut |it| monitors.push(it.clone()))
        .await
    {
        Err(Error::MissingCrd(_)) => return Ok(()),
        Err(Error::Forbidden(why)) => {
            let remedy = "Check again as somebody who may list them";
            report.add(Level::Warning, "MonitorsUnknown", why, remedy, kind.plural);
            return Ok(());
        }
        outcome => outcome?,
    }
    let namespace = manager.and_then(ResourceExt::namespace);
    let namespace = namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    let services = cluster.list::<Service>(Some(namespace), ListParams::default()).await?;
    let service = services.iter().find(|it| it.name_any().ends_with(METRICS_SERVICE));
    let scraped = MetricsService::new(service, manager, is_upgrade);
    monitors.iter().for_each(|monitor| scraped.check_monitor(monitor, report));
    Ok(())
}

/// The Service behind which the operator serves its metrics.
pub(super) struct MetricsService {
    namespace: String,
    labels: BTreeMap<String, String>,
    labels_after_switch: BTreeMap<String, String>,
    /// The chart whose own ServiceMonitor the upgrade replaces.
    upgraded_chart: Option<String>,
}

impl MetricsService {
    pub(super) fn new(
        stored: Option<&Service>,
        manager: Option<&Deployment>,
        is_upgrade: bool,
    ) -> Self {
        let labels = stored.map(|it| it.labels().clone()).unwrap_or_default();
        let mut labels_after_switch = labels.clone();
        if !manager.is_some_and(is_sluice) {
            // Without an upgrade, a Service of Helm's must be deleted, since its selector differs.
            if !is_upgrade && labels.contains_key(CHART) {
                labels_after_switch.clear();
            }
            labels_after_switch.retain(|key, _| ![CHART, VERSION].contains(&key.as_str()));
            let shipped = [
                (NAME, "kueue"),
                ("app.kubernetes.io/component", "metrics-service"),
                ("control-plane", "controller-manager"),
            ];
            for (key, value) in shipped {
                labels_after_switch.entry(key.into()).or_insert_with(|| value.into());
            }
        }
        Self {
            namespace: manager
                .and_then(ResourceExt::namespace)
                .unwrap_or_else(|| DEFAULT_NAMESPACE.into()),
            upgraded_chart: labels.get(CHART).filter(|_| is_upgrade).cloned(),
            labels,
            labels_after_switch,
        }
    }

    pub(super) fn check_monitor(&self, monitor: &Value, report: &mut Report) {
        let (metadata, spec) = (&monitor["metadata"], &monitor["spec"]);
        let selector = LabelSelector::deserialize(&spec["selector"]).ok();
        let Some(selector) = selector.and_then(|it| Selector::try_from(it).ok()) else { return };
        let named = items(&spec["namespaceSelector"]["matchNames"]);
        let is_in_reach = spec["namespaceSelector"]["any"] == true
            || named.iter().any(|it| *it == self.namespace)
            || (named.is_empty() && metadata["namespace"] == self.namespace);
        // The Service that it was made for may have been deleted already.
        let is_for_kueue =
            selector.matches(&self.labels) || spec["selector"]["matchLabels"][NAME] == "kueue";
        let is_replaced =
            self.upgraded_chart.as_ref().is_some_and(|it| metadata["labels"][CHART] == *it);
        if is_in_reach
            && is_for_kueue
            && !is_replaced
            && !selector.matches(&self.labels_after_switch)
        {
            let problem = "This ServiceMonitor would match no Service, so the metrics and their alerts would stop";
            let remedy = "If it is the release's own, switch by helm upgrade. Else select only app.kubernetes.io/name=kueue and app.kubernetes.io/component=metrics-service";
            let object = format!(
                "ServiceMonitor {}/{}",
                metadata["namespace"].as_str().unwrap_or_default(),
                name_of(monitor)
            );
            report.blocker("MonitorMatchesNothing", problem, remedy, object);
        }
    }
}
