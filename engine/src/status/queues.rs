//! The status of ClusterQueues and LocalQueues.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::{
    ClusterQueue, ClusterQueueStatus, Cohort, CohortStatus, FairSharingStatus, FlavorUsage,
    LocalQueue, LocalQueueFairSharingStatus, LocalQueueFlavorUsage, LocalQueueResourceUsage,
    LocalQueueStatus, Quantity, ResourceUsage, StopPolicy, keys,
};

use super::QueueStatuses;
use crate::capacity::{Against, Share, Totals, TreePosition};
use crate::catalog::{Inactive, QueueConfig};
use crate::model::{ConditionSetter, FlavorResource, ObjectKey, Tally};

/// The schema allows no more flavors in a status, though a spec may have more.
const MAX_REPORTED_FLAVORS: usize = 64;

impl QueueStatuses<'_> {
    pub(crate) fn cluster_queue(&self, stored: &ClusterQueue) -> Option<ClusterQueueStatus> {
        let ClusterQueue { metadata, status, .. } = stored;
        let id = self.catalog.queues.id(metadata.name.as_deref()?)?;
        let queue = &self.catalog.queues[id];
        let config = queue.config.as_ref()?;
        let Totals { reserved, admitted } = self.capacity.totals(id);
        let old = status.as_ref().map(|status| &status.conditions);
        let inactive = queue.inactive.as_ref().map(|it| (it.reason, it.why.clone()));
        Some(ClusterQueueStatus {
            conditions: self.conditions(old, metadata.generation, "admit new workloads", inactive),
            pending_workloads: self.view.queues[id].pending,
            reserving_workloads: reserved.count,
            admitted_workloads: admitted.count,
            flavors_reservation: self.report(config, reserved),
            flavors_usage: self.report(config, admitted),
            fair_sharing: self.share_status(self.capacity.position(id)),
        })
    }

    pub(crate) fn local_queue(
        &self,
        stored: &LocalQueue,
        unready: Option<&str>,
    ) -> Option<LocalQueueStatus> {
        let LocalQueue { metadata, status, .. } = stored;
        let key = ObjectKey::new(metadata.namespace.as_deref()?, metadata.name.as_deref()?);
        let id = self.catalog.local_queues.id(&key)?;
        let (local, config) = (&self.view.local_queues[id], self.catalog.local_queues[id].config?);
        let queue = &self.catalog.queues[config.queue];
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
        let old = status.as_ref().map(|status| &status.conditions);
        let act = "submit new workloads to localQueue";
        let Totals { reserved, admitted } = self.capacity.local_totals(id);
        let report = |tally| {
            let flavors = queue.config.iter().flat_map(|config| self.report(config, tally));
            let resource =
                |ResourceUsage { name, total, .. }| LocalQueueResourceUsage { name, total };
            flavors
                .map(|flavor| LocalQueueFlavorUsage {
                    name: flavor.name,
                    resources: flavor.resources.into_iter().map(resource).collect(),
                })
                .collect()
        };
        Some(LocalQueueStatus {
            conditions: self.conditions(old, metadata.generation, act, inactive),
            pending_workloads: local.pending,
            reserving_workloads: reserved.count,
            admitted_workloads: admitted.count,
            flavors_reservation: report(reserved),
            flavors_usage: report(admitted),
            fair_sharing: self.catalog.settings.admission_fair_sharing.as_ref().map(|_| {
                LocalQueueFairSharingStatus {
                    weighted_share: 0,
                    admission_fair_sharing_status: Some(
                        local.consumption.status(stored, self.view.now),
                    ),
                }
            }),
        })
    }

    pub(crate) fn cohort(&self, stored: &Cohort) -> CohortStatus {
        let position =
            stored.metadata.name.as_ref().and_then(|it| self.capacity.cohort_position(it));
        CohortStatus { fair_sharing: self.share_status(position) }
    }

    fn share_status(&self, position: Option<TreePosition>) -> Option<FairSharingStatus> {
        self.catalog.settings.fair_sharing.as_ref()?;
        let share =
            position.map(|at| Share::of(self.capacity.usage(at.tree, Against::Actual), at.node));
        Some(FairSharingStatus { weighted_share: share.unwrap_or_default().rounded_up() })
    }

    /// The stored conditions, with `Active` set.
    fn conditions(
        &self,
        stored: Option<&Vec<Condition>>,
        generation: Option<i64>,
        act: &str,
        inactive: Option<(&str, String)>,
    ) -> Vec<Condition> {
        let mut all = stored.cloned().unwrap_or_default();
        let setter = ConditionSetter { now: self.view.now, generation };
        match inactive {
            None => setter.set(&mut all, keys::ACTIVE, true, "Ready", &format!("Can {act}")),
            Some((reason, why)) => {
                setter.set(&mut all, keys::ACTIVE, false, reason, &format!("Can't {act}: {why}"))
            }
        }
        all
    }

    /// Every configured pair, zeros included: flavors in the order of the spec, resources by name.
    fn report(&self, config: &QueueConfig, tally: &Tally) -> Vec<FlavorUsage> {
        let mut flavors = IndexMap::<_, BTreeMap<_, _>>::new();
        for &(pair @ FlavorResource { flavor, resource }, quota) in &config.quotas {
            let name = self.catalog.names.resources.name(resource);
            let total = tally.usage.get(pair);
            let borrowed = if config.cohort.is_some() { (total - quota.nominal).max(0) } else { 0 };
            let [total, borrowed] =
                [total, borrowed].map(|amount| Quantity::from_amount(name, amount));
            let usage = ResourceUsage { name: name.to_string(), total, borrowed };
            flavors.entry(flavor).or_default().insert(name, usage);
        }
        (flavors.into_iter().take(MAX_REPORTED_FLAVORS))
            .map(|(flavor, resources)| FlavorUsage {
                name: self.catalog.names.flavors.name(flavor).to_string(),
                resources: resources.into_values().collect(),
            })
            .collect()
    }
}
