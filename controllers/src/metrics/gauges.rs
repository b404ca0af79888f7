//! What the queues and cohorts hold now.

use std::collections::HashMap;

use sluice_crds::config::SourceKind;
use sluice_crds::{
    ClusterQueue, ClusterQueueStatus, Cohort, FairSharingStatus, FlavorUsage, LocalQueue, Quantity,
    StopPolicy, keys,
};
use sluice_engine::{ObjectKey, QuotaNodeView};

use super::catalog::*;
use super::series::{Queues, Series, local_labels};
use super::{Metrics, custom_labels};
use crate::cache::{Cache, WorkloadView};

const STATUS_ACTIVE: (&str, &str) = ("status", "active");
const STATUS_INADMISSIBLE: (&str, &str) = ("status", "inadmissible");

struct GaugeReader<'a> {
    metrics: &'a Metrics,
    cache: &'a Cache,
    series: &'a mut Series,
    has_resources: bool,
    /// The names of the custom labels that come from Workloads.
    workload_labels: Vec<String>,
    /// In seconds, by ClusterQueue.
    longest_waits: HashMap<&'a str, i64>,
}

pub(super) fn of_queues(metrics: &Metrics, cache: &Cache, series: &mut Series) {
    let has_resources = cache.config().metrics().has_cluster_queue_resources;
    let workload_labels =
        cache.config().custom_labels(SourceKind::Workload).map(custom_labels::name_of).collect();
    let longest_waits = cache.objects().cluster_queues.keys().map(|name| (&**name, 0)).collect();
    let mut it =
        GaugeReader { metrics, cache, series, has_resources, workload_labels, longest_waits };
    for root in cache.engine().quota_trees() {
        it.node(&root, "", if root.kind == "Cohort" { &root.name } else { "" });
    }
    for (key, queue) in &cache.objects().local_queues {
        if metrics.covers(cache, key) {
            it.local_queue(key, queue);
        }
    }
    for queue in cache.objects().cluster_queues.keys() {
        for ((flavor, resource), seconds) in cache.engine().counted_usage(queue) {
            let labels =
                [("cluster_queue", &**queue), ("flavor", &flavor), ("resource", &resource)];
            it.series.add(&RESOURCE_SECONDS, &labels, seconds);
        }
        it.budgets(queue);
    }
    cache.all_workloads().for_each(|workload| it.workload(workload));
    for (queue, seconds) in it.longest_waits {
        it.series.add(&LONGEST_WAIT, &[("cluster_queue", queue)], seconds as f64);
    }
}

fn share(status: &FairSharingStatus) -> f64 {
    if status.weighted_share == i64::MAX { f64::NAN } else { status.weighted_share as f64 }
}

impl GaugeReader<'_> {
    /// Returns the number of Workloads that are admitted under `node`.
    fn node(&mut self, node: &QuotaNodeView, parent: &str, root: &str) -> f64 {
        let place = [("parent_cohort", parent), ("root_cohort", root)];
        if node.kind != "Cohort" {
            self.series.add(&QUEUE_INFO, &[("cluster_queue", &node.name), place[0], place[1]], 1.0);
            let queue = self.cache.objects().cluster_queues.get(&*node.name);
            return queue.and_then(|queue| self.cluster_queue(&node.name, queue)).unwrap_or(0.0);
        }
        let cohort = ("cohort", &*node.name);
        self.series.add(&COHORT_INFO, &[cohort, place[0], place[1]], 1.0);
        for line in &node.resources {
            let labels = [cohort, ("flavor", &line.flavor), ("resource", &line.resource)];
            self.series.add(&COHORT_QUOTA, &labels, line.pooled.to_f64());
            self.series.add(&COHORT_RESERVATION, &labels, line.used.to_f64());
        }
        let status =
            self.cache.engine().cohort_status(&Cohort::new(&node.name, Default::default()));
        if let Some(fair_sharing) = &status.fair_sharing {
            self.series.add(&COHORT_SHARE, &[cohort], share(fair_sharing));
        }
        let admitted = node.children.iter().map(|child| self.node(child, &node.name, root)).sum();
        self.series.add(&COHORT_ACTIVE, &[cohort], admitted);
        admitted
    }

    fn cluster_queue(&mut self, name: &str, queue: &ClusterQueue) -> Option<f64> {
        let (status, own) =
            (self.cache.engine().cluster_queue_status(queue)?, ("cluster_queue", name));
        let is_active =
            status.conditions.iter().any(|it| it.type_ == keys::ACTIVE && it.status == "True");
        let state = match &queue.metadata.deletion_timestamp {
            Some(_) => "terminating",
            None if is_active => "active",
            None => "pending",
        };
        for each in ["pending", "active", "terminating"] {
            self.series.add(&QUEUE_STATUS, &[own, ("status", each)], (each == state).into());
        }
        self.series.add(&STOPPED, &[own], (queue.spec.stop_policy != StopPolicy::None).into());
        self.series.add(&RESERVING, &[own], status.reserving_workloads.into());
        if self.workload_labels.is_empty() {
            self.series.add(&ACTIVE, &[own], status.admitted_workloads.into());
        }
        // These gauges are summed Workload by Workload, and must exist even for a queue with no Workload.
        self.series.add(&PENDING, &[own, STATUS_ACTIVE], 0.0);
        self.series.add(&PENDING, &[own, STATUS_INADMISSIBLE], 0.0);
        [&RETAINED, &FAILING].iter().for_each(|metric| self.series.add(metric, &[own], 0.0));
        if self.has_resources {
            self.resources(name, queue, &status);
        }
        Some(status.admitted_workloads.into())
    }

    fn resources(&mut self, name: &str, queue: &ClusterQueue, status: &ClusterQueueStatus) {
        let own = ("cluster_queue", name);
        let cohort = ("cohort", queue.spec.cohort_name.as_deref().unwrap_or_default());
        let mut add = |metric, flavor: &str, resource: &str, amount: Option<Quantity>| {
            let labels = [cohort, own, ("flavor", flavor), ("resource", resource)];
            self.series.add(metric, &labels, amount.map_or(f64::INFINITY, Quantity::to_f64));
        };
        for flavor in queue.spec.resource_groups.iter().flat_map(|it| &it.flavors) {
            for quota in &flavor.resources {
                add(&NOMINAL_QUOTA, &flavor.name, &quota.name, Some(quota.nominal_quota));
                add(&BORROWING_LIMIT, &flavor.name, &quota.name, quota.borrowing_limit);
                add(&LENDING_LIMIT, &flavor.name, &quota.name, quota.lending_limit);
            }
        }
        let totals = [(&RESERVATION, &status.flavors_reservation), (&USAGE, &status.flavors_usage)];
        for (metric, flavors) in totals {
            for FlavorUsage { name, resources } in flavors {
                resources.iter().for_each(|it| add(metric, name, &it.name, Some(it.total)));
            }
        }
        for resource in queue.spec.resource_groups.iter().flat_map(|it| &it.covered_resources) {
            self.series.add(&DEMAND, &[own, ("resource", resource)], 0.0);
        }
        if let Some(fair_sharing) = &status.fair_sharing {
            self.series.add(&QUEUE_SHARE, &[own, cohort], share(fair_sharing));
        }
    }

    fn budgets(&mut self, queue: &str) {
        for budget in self.cache.engine().budgets(queue) {
            let labels = [
                ("cluster_queue", queue),
                ("resource", &budget.resource),
                ("user", budget.user.as_deref().unwrap_or_default()),
                ("group", budget.group.as_deref().unwrap_or_default()),
            ];
            self.series.add(&BUDGET, &labels, budget.hours * 3600.0);
            self.series.add(&BUDGET_USED, &labels, budget.used_hours * 3600.0);
        }
    }

    fn local_queue(&mut self, key: &ObjectKey, queue: &LocalQueue) {
        let Some(status) = self.cache.engine().local_queue_status(queue, None) else { return };
        let [name, namespace] = local_labels(key);
        let condition = status.conditions.iter().find(|it| it.type_ == keys::ACTIVE);
        let active = condition.map_or("Unknown", |it| &it.status);
        for each in ["True", "False", "Unknown"] {
            let labels = [name, namespace, ("active", each)];
            self.series.add(&LOCAL_STATUS, &labels, (each == active).into());
        }
        self.series.add_local(&RESERVING, key, &[], status.reserving_workloads.into());
        self.series.add_local(&ACTIVE, key, &[], status.admitted_workloads.into());
        self.series.add_local(&RETAINED, key, &[], 0.0);
        self.series.add_local(&PENDING, key, &[STATUS_ACTIVE], 0.0);
        self.series.add_local(&PENDING, key, &[STATUS_INADMISSIBLE], 0.0);
        for (metric, flavors) in [
            (&LOCAL_RESERVATION, &status.flavors_reservation),
            (&LOCAL_USAGE, &status.flavors_usage),
        ] {
            for flavor in flavors {
                for it in &flavor.resources {
                    let labels =
                        [name, namespace, ("flavor", &flavor.name), ("resource", &it.name)];
                    self.series.add(metric, &labels, it.total.to_f64());
                }
            }
        }
        let usage = self.cache.engine().local_queue_usage(key);
        if let Some((usage, cluster)) = usage.zip(queue.spec.cluster_queue.as_deref()) {
            let labels = [name, namespace, ("cluster_queue", cluster)];
            self.series.add(&LOCAL_CONSUMPTION, &labels, usage);
        }
    }

    fn workload(&mut self, WorkloadView { record, details }: WorkloadView<'_>) {
        let (cache, local) = (self.cache, record.key.sibling(&record.queue_name));
        let exists = |name: &&str| cache.objects().cluster_queues.contains_key(*name);
        let Some(cluster) = cache.engine().cluster_queue_of(&record.key).filter(exists) else {
            return;
        };
        let local = self.metrics.covers(cache, &local).then_some(&local);
        let (queues, own) = (Queues { cluster, local }, ("cluster_queue", cluster));
        if record.is_finished() {
            self.series.add_to_both(&RETAINED, queues, &[], 1.0);
        } else if record.true_condition(keys::PODS_FAILING).is_some() {
            self.series.add(&FAILING, &[own], 1.0);
        }
        let is_admitted = record.true_condition(keys::ADMITTED).is_some();
        if is_admitted && !record.is_finished() && !self.workload_labels.is_empty() {
            let custom = self
                .workload_labels
                .iter()
                .zip(&details.metric_labels)
                .map(|(name, value)| (&**name, &**value));
            self.series.add(&ACTIVE, &Vec::from_iter([own].into_iter().chain(custom)), 1.0);
        } else if !is_admitted
            && !record.is_finished()
            && cache.config().features().has_detailed_reasons
        {
            let reason = |kind| {
                record.condition(kind).filter(|it| it.status == "False").map(|it| &*it.reason)
            };
            let unjudged = if record.reservation().is_some() { "" } else { "PendingEvaluation" };
            let labels = [
                own,
                ("reason", reason(keys::ADMITTED).unwrap_or("NoReservation")),
                ("underlying_cause", reason(keys::QUOTA_RESERVED).unwrap_or(unjudged)),
            ];
            self.series.add(&UNADMITTED, &labels, 1.0);
            local.into_iter().for_each(|key| self.series.add_local(&UNADMITTED, key, &labels, 1.0));
        }
        if let Some(is_set_aside) = cache.engine().is_set_aside(&record.key) {
            let status = if is_set_aside { STATUS_INADMISSIBLE } else { STATUS_ACTIVE };
            self.series.add_to_both(&PENDING, queues, &[status], 1.0);
            if let Some(longest) = self.longest_waits.get_mut(cluster) {
                // During a backoff the condition is False, and the time before it was spent running.
                let requeued = record.condition(keys::REQUEUED).map(|it| it.last_transition_time.0);
                let waited = cache.now().duration_since(requeued.unwrap_or(record.created));
                *longest = waited.as_secs().max(*longest);
            }
            let requests = record.status.resource_requests.iter().flat_map(|it| &it.resources);
            for (resource, amount) in requests.filter(|_| self.has_resources) {
                self.series.add(&DEMAND, &[own, ("resource", resource)], amount.to_f64());
            }
        }
    }
}
