//! The status of ClusterQueues and LocalQueues.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::{
    ClusterQueue, ClusterQueueStatus, Cohort, CohortStatus, FairSharingStatus, FlavorUsage,
    LocalQueue, LocalQueueFairSharingStatus, LocalQueueFlavorUsage, LocalQueueResourceUsage,
    LocalQueueStatus, Quantity, ResourceUsage, StopPolicy, keys,
};

use crate::capacity::quota::{Against, FlavorResource, Share, Tally};
use crate::catalog::queue::{Inactive, QueueConfig, TreePosition};
use crate::model::conditions::ConditionSetter;
use crate::{Engine, ObjectKey};

/// The schema allows no more flavors in a status, though a spec may have more.
const MAX_REPORTED_FLAVORS: usize = 64;

impl Engine {
    /// The status that `stored` should have. Conditions that others wrote are kept.
    pub fn cluster_queue_status(&self, stored: &ClusterQueue) -> Option<ClusterQueueStatus> {
        let queue = &self.queues[*self.queue_ids.get(stored.metadata.name.as_deref()?)?];
        let config = queue.config.as_ref()?;
        let mut conditions =
            stored.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
        self.set_active(
            &mut conditions,
            stored.metadata.generation,
            "admit new workloads",
            queue.inactive.clone(),
        );
        Some(ClusterQueueStatus {
            conditions,
            pending_workloads: queue.counters.pending,
            reserving_workloads: queue.counters.reserved.count,
            admitted_workloads: queue.counters.admitted.count,
            flavors_reservation: self.report(config, &queue.counters.reserved),
            flavors_usage: self.report(config, &queue.counters.admitted),
            fair_sharing: self.share_status(queue.tree_position),
        })
    }

    /// As [`Engine::cluster_queue_status`]. `unready` is a reason of the caller's to call it inactive.
    pub fn local_queue_status(
        &self,
        stored: &LocalQueue,
        unready: Option<&str>,
    ) -> Option<LocalQueueStatus> {
        let key =
            ObjectKey::new(stored.metadata.namespace.as_deref()?, stored.metadata.name.as_deref()?);
        let local = &self.local_queues[*self.local_queue_ids.get(&key)?];
        let config = local.config?;
        let queue = &self.queues[config.queue];
        let name = &queue.name;
        let inactive = if config.stop_policy != StopPolicy::None {
            Some(("Stopped", "it is stopped".to_owned()))
        } else if queue.config.is_none() {
            Some(("ClusterQueueDoesNotExist", format!("ClusterQueue {name} doesn't exist")))
        } else if let Some(Inactive { why, .. }) = &queue.inactive {
            Some(("ClusterQueueIsInactive", format!("ClusterQueue {name} is inactive: {why}")))
        } else {
            unready.map(|why| ("Initializing", why.to_owned()))
        };
        let mut conditions =
            stored.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
        let inactive = inactive.map(|(reason, why)| Inactive { reason, why });
        self.set_active(
            &mut conditions,
            stored.metadata.generation,
            "submit new workloads to localQueue",
            inactive,
        );

        let report = |tally| {
            let flavors = queue.config.iter().flat_map(|config| self.report(config, tally));
            let resource = |usage: ResourceUsage| LocalQueueResourceUsage {
                name: usage.name,
                total: usage.total,
            };
            flavors
                .map(|flavor| LocalQueueFlavorUsage {
                    name: flavor.name,
                    resources: flavor.resources.into_iter().map(resource).collect(),
                })
                .collect()
        };
        Some(LocalQueueStatus {
            conditions,
            pending_workloads: local.counters.pending,
            reserving_workloads: local.counters.reserved.count,
            admitted_workloads: local.counters.admitted.count,
            flavors_reservation: report(&local.counters.reserved),
            flavors_usage: report(&local.counters.admitted),
            fair_sharing: self.settings.admission_fair_sharing.as_ref().map(|_| {
                let stored = stored.status.as_ref().and_then(|status| {
                    status.fair_sharing.as_ref()?.admission_fair_sharing_status.as_ref()
                });
                LocalQueueFairSharingStatus {
                    weighted_share: 0,
                    admission_fair_sharing_status: Some(local.consumption.status(stored, self.now)),
                }
            }),
        })
    }

    pub fn cohort_status(&self, stored: &Cohort) -> CohortStatus {
        CohortStatus {
            fair_sharing: self.share_status(
                stored.metadata.name.as_deref().and_then(|name| self.cohort_position(name)),
            ),
        }
    }

    fn share_status(&self, tree_position: Option<TreePosition>) -> Option<FairSharingStatus> {
        self.settings.fair_sharing.as_ref()?;
        let share = tree_position.map(|tree_position| {
            Share::of(
                self.trees.all[tree_position.tree].capacity.ledger(Against::Actual),
                tree_position.node,
            )
        });
        Some(FairSharingStatus { weighted_share: share.unwrap_or_default().rounded_up() })
    }

    fn set_active(
        &self,
        conditions: &mut Vec<Condition>,
        generation: Option<i64>,
        act: &str,
        inactive: Option<Inactive>,
    ) {
        let stamp = ConditionSetter { now: self.now, generation };
        match inactive {
            None => stamp.set(conditions, keys::ACTIVE, true, "Ready", &format!("Can {act}")),
            Some(Inactive { reason, why }) => {
                stamp.set(conditions, keys::ACTIVE, false, reason, &format!("Can't {act}: {why}"));
            }
        }
    }

    /// Every configured pair, zeros included: flavors in the order of the spec, resources by name.
    fn report(&self, config: &QueueConfig, tally: &Tally) -> Vec<FlavorUsage> {
        let mut flavors: indexmap::IndexMap<_, std::collections::BTreeMap<_, _>> =
            indexmap::IndexMap::new();
        for &(pair @ FlavorResource { flavor, resource }, quota) in &config.quotas {
            let name = self.names.resources.name(resource);
            let total = tally.usage.get(pair);
            let borrowed = if config.cohort.is_some() { (total - quota.nominal).max(0) } else { 0 };
            let [total, borrowed] =
                [total, borrowed].map(|amount| Quantity::from_amount(name, amount));
            flavors
                .entry(flavor)
                .or_default()
                .insert(name, ResourceUsage { name: name.to_string(), total, borrowed });
        }
        (flavors.into_iter().take(MAX_REPORTED_FLAVORS))
            .map(|(flavor, resources)| FlavorUsage {
                name: self.names.flavors.name(flavor).to_string(),
                resources: resources.into_values().collect(),
            })
            .collect()
    }
}
