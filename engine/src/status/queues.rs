//! The status of ClusterQueues, LocalQueues and Cohorts.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use sluice_crds::{
    ClusterQueue, ClusterQueueStatus, Cohort, CohortStatus, FairSharingStatus, FlavorUsage,
    LocalQueue, LocalQueueFairSharingStatus, LocalQueueFlavorUsage, LocalQueueResourceUsage,
    LocalQueueStatus, Quantity, ResourceUsage, StopPolicy, keys,
};

use crate::capacity::{Against, Share, Tally, Totals, TreePosition};
use crate::catalog::{Inactive, Queue, QueueConfig};
use crate::model::{ConditionSetter, Names, ObjectKey};
use crate::queueing::{Queueing, View};

/// The schema allows no more flavors in a status, though a spec may have more.
const MAX_REPORTED_FLAVORS: usize = 64;

pub(crate) fn of_cluster_queue(
    state: &Queueing,
    stored: &ClusterQueue,
) -> Option<ClusterQueueStatus> {
    let View { now, catalog, queues, .. } = state.view();
    let id = catalog.queues.id(stored.metadata.name.as_deref()?)?;
    let Queue { config, inactive, .. } = &catalog.queues[id];
    let Totals { reserved, admitted } = state.capacity().totals(id);
    let mut conditions = stored.status.iter().flat_map(|it| it.conditions.clone()).collect();
    let setter = ConditionSetter { now, generation: stored.metadata.generation };
    let inactive = inactive.as_ref().map(|it| (it.reason, it.why.clone()));
    set_active(setter, &mut conditions, "admit new workloads", inactive);
    Some(ClusterQueueStatus {
        conditions,
        pending_workloads: queues[id].pending,
        reserving_workloads: reserved.count,
        admitted_workloads: admitted.count,
        flavors_reservation: report(&catalog.names, config.as_ref()?, reserved),
        flavors_usage: report(&catalog.names, config.as_ref()?, admitted),
        fair_sharing: share(state, state.capacity().position(id)),
    })
}

pub(crate) fn of_local_queue(
    state: &Queueing,
    stored: &LocalQueue,
    unready: Option<&str>,
) -> Option<LocalQueueStatus> {
    let (View { now, catalog, .. }, metadata) = (state.view(), &stored.metadata);
    let key = ObjectKey::new(metadata.namespace.as_deref()?, metadata.name.as_deref()?);
    let id = catalog.local_queues.id(&key)?;
    let local = catalog.local_queues[id].config?;
    let Queue { name, config, inactive, .. } = &catalog.queues[local.queue];
    let inactive = if local.stop_policy != StopPolicy::None {
        Some(("Stopped", "it is stopped".to_owned()))
    } else if config.is_none() {
        Some(("ClusterQueueDoesNotExist", format!("ClusterQueue {name} doesn't exist")))
    } else if let Some(Inactive { why, .. }) = inactive {
        Some(("ClusterQueueIsInactive", format!("ClusterQueue {name} is inactive: {why}")))
    } else {
        unready.map(|why| ("Initializing", why.to_owned()))
    };
    let mut conditions = stored.status.iter().flat_map(|it| it.conditions.clone()).collect();
    let setter = ConditionSetter { now, generation: metadata.generation };
    set_active(setter, &mut conditions, "submit new workloads to localQueue", inactive);
    let resource = |ResourceUsage { name, total, .. }| LocalQueueResourceUsage { name, total };
    let flavor = |FlavorUsage { name, resources }| LocalQueueFlavorUsage {
        name,
        resources: resources.into_iter().map(resource).collect(),
    };
    let flavors = |tally| {
        config.iter().flat_map(|it| report(&catalog.names, it, tally)).map(flavor).collect()
    };
    let sharing = |_| LocalQueueFairSharingStatus {
        weighted_share: 0,
        admission_fair_sharing_status: Some(state.local_queue(id).consumption.status(stored, now)),
    };
    let Totals { reserved, admitted } = state.capacity().local_totals(id);
    Some(LocalQueueStatus {
        conditions,
        pending_workloads: state.local_queue(id).pending,
        reserving_workloads: reserved.count,
        admitted_workloads: admitted.count,
        flavors_reservation: flavors(reserved),
        flavors_usage: flavors(admitted),
        fair_sharing: catalog.settings.admission_fair_sharing.as_ref().map(sharing),
    })
}

pub(crate) fn of_cohort(state: &Queueing, stored: &Cohort) -> CohortStatus {
    let position =
        stored.metadata.name.as_ref().and_then(|it| state.capacity().cohort_position(it));
    CohortStatus { fair_sharing: share(state, position) }
}

fn share(state: &Queueing, position: Option<TreePosition>) -> Option<FairSharingStatus> {
    state.view().catalog.settings.fair_sharing.as_ref()?;
    let share =
        |at: TreePosition| Share::of(state.capacity().usage(at.tree, Against::Actual), at.node);
    Some(FairSharingStatus { weighted_share: position.map(share).unwrap_or_default().rounded_up() })
}

fn set_active(
    setter: ConditionSetter,
    conditions: &mut Vec<Condition>,
    act: &str,
    inactive: Option<(&str, String)>,
) {
    let (reason, message) = match &inactive {
        None => ("Ready", format!("Can {act}")),
        Some((reason, why)) => (*reason, format!("Can't {act}: {why}")),
    };
    setter.set(conditions, keys::ACTIVE, inactive.is_none(), reason, &message);
}

/// Every configured pair, zeros included: flavors in the order of the spec, resources by name.
fn report(names: &Names, config: &QueueConfig, tally: &Tally) -> Vec<FlavorUsage> {
    let mut flavors = IndexMap::<_, BTreeMap<_, _>>::new();
    for &(pair, quota) in &config.node.quotas {
        let (name, total) = (names.resources.name(pair.resource), tally.usage.get(pair));
        let borrowed = config.node.parent.as_ref().map_or(0, |_| (total - quota.nominal).max(0));
        let [total, borrowed] = [total, borrowed].map(|it| Quantity::from_amount(name, it));
        let usage = ResourceUsage { name: name.to_string(), total, borrowed };
        flavors.entry(pair.flavor).or_default().insert(name, usage);
    }
    let flavor = |(id, resources): (_, BTreeMap<_, _>)| FlavorUsage {
        name: names.flavors.name(id).to_string(),
        resources: resources.into_values().collect(),
    };
    flavors.into_iter().take(MAX_REPORTED_FLAVORS).map(flavor).collect()
}
