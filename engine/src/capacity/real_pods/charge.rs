//! Real pods in terms of a reservation: in which flavors they count, and by how much they exceed it.

use std::collections::BTreeMap;

use sluice_crds::{Admission, PodSetAssignment, Quantity};

use super::RealPods;
use crate::catalog::Catalog;
use crate::model::{
    Amount, FlavorId, FlavorResource, Names, QueueId, Requests, Usage, WorkloadRecord,
};

/// How many pods an assignment was made for, and how many of those are not done.
fn counts(record: &WorkloadRecord, assignment: &PodSetAssignment) -> (i32, i32) {
    let pod_set = record.pod_set(&assignment.name);
    let assigned = assignment.count.or(pod_set.map(|pod_set| pod_set.count)).unwrap_or(0);
    (assigned, pod_set.map_or(assigned, |pod_set| pod_set.live_count().min(assigned)))
}

/// What an assignment holds for the pods that are not done.
pub(super) fn reserved(record: &WorkloadRecord, assignment: &PodSetAssignment) -> Requests {
    let (assigned, live) = counts(record, assignment);
    let all = Requests::from_list(assigned, &assignment.resource_usage);
    if live < assigned { all.scaled_to(live) } else { all }
}

/// What a stored reservation is charged: its recorded usage, less the pods that are done.
pub(crate) fn stored_usage(names: &Names, record: &WorkloadRecord, admission: &Admission) -> Usage {
    let mut usage = Usage::default();
    for assignment in &admission.pod_set_assignments {
        let reserved = reserved(record, assignment);
        for (resource, flavor) in &assignment.flavors {
            if let Some(pair) = names.find_pair(flavor, resource) {
                usage.add(pair, reserved.get(resource));
            }
        }
    }
    usage
}

/// The admission, and whatever the pods that occupy a node request beyond it.
pub(crate) fn real_usage(
    catalog: &Catalog,
    record: &WorkloadRecord,
    queue: QueueId,
    admission: &Admission,
    pods: &RealPods,
) -> Usage {
    let mut usage = stored_usage(&catalog.names, record, admission);
    for assignment in &admission.pod_set_assignments {
        let Some(pods) = pods.pod_set(&assignment.name) else { continue };
        let occupying = pods.running.plus(&pods.stopping);
        let selector = record.template(&assignment.name).map(|it| &it.node_selector);
        for (resource, amount) in shortfalls(&occupying, &reserved(record, assignment)) {
            if let Some(pair) = pair_for(catalog, queue, &assignment.flavors, selector, resource) {
                usage.add(pair, amount);
            }
        }
    }
    usage
}

/// Where a resource counts, for pods that were given `flavors`. If it has none of them, it
/// follows the others of its resource group, or else goes by the nodes that the pods select.
/// `None` if the queue does not cover it.
pub(crate) fn pair_for(
    catalog: &Catalog,
    queue: QueueId,
    flavors: &BTreeMap<String, String>,
    node_selector: Option<&BTreeMap<String, String>>,
    name: &str,
) -> Option<FlavorResource> {
    let resource = catalog.names.resources.find(name)?;
    let given = |name: &str| catalog.names.flavors.find(flavors.get(name)?);
    // How likely the pods are to run on the flavor. Greater is likelier: a start puts all of its
    // flavor's node labels in a pod's selector.
    let likelihood = |flavor: &FlavorId| {
        let labels = catalog.flavors.get(flavor).into_iter().flat_map(|it| &it.node_labels);
        let found: Vec<_> = labels.map(|(key, it)| Some(node_selector?.get(key)? == it)).collect();
        let same = found.iter().filter(|it| **it == Some(true)).count();
        (!found.contains(&Some(false)), same == found.len(), same)
    };
    let flavor = given(name).or_else(|| {
        let groups = &catalog.queues[queue].config.as_ref()?.groups;
        let group = groups.iter().find(|group| group.resources.contains(&resource))?;
        let followed =
            group.resources.iter().find_map(|&id| given(catalog.names.resources.name(id)));
        followed.or_else(|| group.flavors.iter().rev().copied().max_by_key(likelihood))
    })?;
    Some(FlavorResource { flavor, resource })
}

/// What `pods` request beyond `reserved`, the resource `pods` included.
pub(super) fn shortfalls<'a>(
    pods: &'a Requests,
    reserved: &'a Requests,
) -> impl Iterator<Item = (&'a str, Amount)> {
    let differences = pods.with_pods().map(|(name, amount)| (name, amount - reserved.get(name)));
    differences.filter(|(_, amount)| *amount > 0)
}

/// Stores the usage that gives the pods which are not done exactly `amount`.
pub(super) fn set_usage(
    record: &WorkloadRecord,
    assignment: &mut PodSetAssignment,
    resource: &str,
    amount: Amount,
) {
    let (assigned, live) = counts(record, assignment);
    let [assigned, live] = [assigned, live.max(1)].map(Amount::from);
    let total = (amount * assigned + live - 1) / live;
    assignment.resource_usage.insert(resource.to_owned(), Quantity::from_amount(resource, total));
}
