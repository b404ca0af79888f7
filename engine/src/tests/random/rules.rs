//! What the rules say about a random world, worked out from its objects alone.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sluice_crds::{ClusterQueueSpec, PreemptionPolicy, StopPolicy, Workload};

use crate::ObjectKey;
use crate::tests::fixture::*;

pub(super) struct Rules<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) charges: BTreeMap<String, Charge>,
    pub(super) model: Model,
}

/// What one pod set would be charged on each flavor that it may use, in the queue's order.
pub(super) type Options = Vec<Amounts>;

impl<'a> Rules<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let charges = cluster.charges();
        let model = Model::new(cluster, charges.values());
        Self { cluster, charges, model }
    }

    /// For a Workload that has just been given quota.
    pub(super) fn assert_within_limits(&self, name: &str) {
        let (charge, workload) = (&self.charges[name], &self.cluster.seen[name]);
        assert_eq!(self.open_queue(workload), Some(&*charge.queue), "{name}");
        let full = live_count(workload);
        let least = workload.spec.pod_sets[0].min_count.unwrap_or(full);
        let mut legal =
            (least..=full).flat_map(|count| combinations(&self.options(workload, count)));
        assert!(legal.any(|amounts| amounts == charge.amounts), "{name} got {charge:?}");
        let without = self.model.clone().with([charge], -1);
        assert!(without.fits(charge), "{name} got {charge:?}, which is too much");
    }

    /// The ClusterQueue in which the Workload may be tried, were it without a reservation.
    pub(super) fn open_queue(&self, workload: &'a Workload) -> Option<&'a str> {
        let name = workload.spec.queue_name.as_deref()?;
        let local = self.cluster.local_queues.get(&ObjectKey::new("default", name))?;
        let is_open = workload.spec.active
            && !workload.has_condition("Finished")
            && local.spec.stop_policy == StopPolicy::None
            && self.is_active(name);
        is_open.then_some(name)
    }

    pub(super) fn spec(&self, queue: &str) -> &'a ClusterQueueSpec {
        &self.cluster.queues[queue].spec
    }

    pub(super) fn is_fair(&self) -> bool {
        self.cluster.config.fair_sharing.is_some()
    }

    /// For each pod set, with `count` pods in the first.
    pub(super) fn options(&self, workload: &Workload, count: i32) -> Vec<Options> {
        let queue = self.spec(workload.spec.queue_name.as_deref().unwrap());
        let options = workload.spec.pod_sets.iter().enumerate().map(|(index, pod_set)| {
            let (pod, count) =
                (&pod_set.template.0["spec"], if index == 0 { count } else { pod_set.count });
            let requests = Object(pod["containers"][0]["resources"]["requests"].clone());
            let requests: sluice_crds::ResourceList = requests.decode();
            let pool = pod["nodeSelector"]["pool"].as_str();
            let flavors = queue.resource_groups[0].flavors.iter();
            let eligible = flavors.filter(|flavor| pool.is_none_or(|pool| pool == flavor.name));
            let on_flavor = eligible.map(|flavor| {
                let amounts = requests.iter().map(|(resource, each)| {
                    (
                        (flavor.name.clone(), resource.clone()),
                        each.amount_of(resource) * i128::from(count),
                    )
                });
                amounts.collect()
            });
            on_flavor.collect()
        });
        options.collect()
    }

    /// The holders of a contested pair whom the preemptor's policies allow it to evict.
    pub(super) fn candidates(
        &self,
        preemptor: &Workload,
        contested: &[&FlavorResource],
    ) -> Vec<(&str, &Charge)> {
        let queue = preemptor.spec.queue_name.as_deref().unwrap();
        let policies = &self.spec(queue).preemption;
        let is_allowed = |name: &str, charge: &Charge| {
            let victim = &self.cluster.seen[name];
            let is_lower = victim.spec.priority < preemptor.spec.priority;
            let is_newer_equal = victim.spec.priority == preemptor.spec.priority
                && created(victim) > created(preemptor);
            let is_own = charge.queue == queue;
            match if is_own {
                policies.within_cluster_queue
            } else {
                policies.reclaim_within_cohort
            } {
                PreemptionPolicy::Never => false,
                PreemptionPolicy::LowerPriority => is_lower,
                PreemptionPolicy::LowerOrNewerEqualPriority => is_lower || is_newer_equal,
                PreemptionPolicy::Any => true,
            }
        };
        let holders = self.charges.iter().filter(|(name, charge)| {
            self.is_active(&charge.queue)
                && self.model.root(&charge.queue) == self.model.root(queue)
                && contested.iter().any(|pair| charge.amounts.contains_key(pair))
                && (charge.queue == queue || self.borrows(&charge.queue, contested))
                && is_allowed(name, charge)
        });
        holders.map(|(name, charge)| (name.as_str(), charge)).collect()
    }

    fn borrows(&self, queue: &str, pairs: &[&FlavorResource]) -> bool {
        let mut cells = pairs.iter().map(|pair| self.model.at(queue, pair));
        cells.any(|cell| cell.used() > cell.quota())
    }

    fn is_active(&self, queue: &str) -> bool {
        self.model.root(queue).is_some() && {
            let spec = self.spec(queue);
            let mut flavors = spec.resource_groups[0].flavors.iter();
            spec.stop_policy == StopPolicy::None
                && flavors.all(|flavor| self.cluster.has_flavor(&flavor.name))
        }
    }
}

pub(super) fn created(workload: &Workload) -> Timestamp {
    workload.metadata.creation_timestamp.as_ref().unwrap().0
}

/// The pods of the first pod set that are not done.
pub(super) fn live_count(workload: &Workload) -> i32 {
    let done = workload.status.iter().flat_map(|s| &s.reclaimable_pods);
    workload.spec.pod_sets[0].count - done.map(|pods| pods.count).sum::<i32>()
}

pub(super) fn sum(mut total: Amounts, more: &Amounts) -> Amounts {
    for (pair, amount) in more {
        *total.entry(pair.clone()).or_default() += amount;
    }
    total
}

/// The total of every way to give each pod set one flavor.
pub(super) fn combinations(pod_sets: &[Options]) -> Vec<Amounts> {
    pod_sets.iter().fold(vec![Amounts::new()], |totals, options| {
        let extended = |total| options.iter().map(move |option| sum(Amounts::clone(total), option));
        totals.iter().flat_map(extended).collect()
    })
}
