//! Real pods in terms of a reservation: in which flavors they count, and by how much they exceed it.

use std::collections::BTreeMap;

use sluice_crds::{Admission, PodSetAssignment};

use super::Requests;
use crate::capacity::quota::{Amount, FlavorResource, Usage};
use crate::model::ids::{FlavorId, QueueId};
use crate::queueing::entry::Entry;
use crate::{Engine, WorkloadRecord};

/// How many pods an assignment was made for, and how many of those are not done.
pub(super) fn counts(record: &WorkloadRecord, assignment: &PodSetAssignment) -> (i32, i32) {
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

impl Engine {
    /// What a stored reservation is charged: its recorded usage, less the pods that are done.
    pub(crate) fn stored_usage(&self, record: &WorkloadRecord, admission: &Admission) -> Usage {
        let mut usage = Usage::default();
        for assignment in &admission.pod_set_assignments {
            let reserved = reserved(record, assignment);
            for (resource, flavor) in &assignment.flavors {
                let known =
                    self.names.flavors.find(flavor).zip(self.names.resources.find(resource));
                if let Some((flavor, id)) = known {
                    usage.add(FlavorResource { flavor, resource: id }, reserved.get(resource));
                }
            }
        }
        usage
    }

    /// The admission that the engine goes by: the stored one, or the larger one that is to be stored.
    pub(super) fn accepted<'a>(&self, entry: &'a Entry) -> Option<&'a Admission> {
        entry.verdict().and_then(|verdict| verdict.grown()).or(entry.record.reservation())
    }

    /// The accepted admission, and whatever the pods that occupy a node request beyond it.
    pub(crate) fn real_usage(&self, entry: &Entry, queue: QueueId) -> Option<Usage> {
        let (record, real, admission) =
            (&entry.record, entry.real.as_ref()?, self.accepted(entry)?);
        let mut usage = self.stored_usage(record, admission);
        for assignment in &admission.pod_set_assignments {
            let Some(pods) = real.pods.pod_set(&assignment.name) else { continue };
            let occupying = pods.running.plus(&pods.stopping);
            for (resource, amount) in shortfalls(&occupying, &reserved(record, assignment)) {
                if let Some(pair) = self.pair_in(record, queue, assignment, resource) {
                    usage.add(pair, amount);
                }
            }
        }
        Some(usage)
    }

    pub(super) fn pair_in(
        &self,
        record: &WorkloadRecord,
        queue: QueueId,
        assignment: &PodSetAssignment,
        resource: &str,
    ) -> Option<FlavorResource> {
        let pod = record.pod_set(&assignment.name).and_then(|pod_set| pod_set.pod.as_ref().ok());
        let none = BTreeMap::new();
        self.pair_for(
            queue,
            &assignment.flavors,
            pod.map_or(&none, |it| &it.node_selector),
            resource,
        )
    }

    /// Where a resource counts, for pods that were given `flavors`. If it has none of them, it
    /// follows the others of its resource group, or else goes by the nodes that the pods select.
    /// `None` if the queue does not cover it.
    pub(super) fn pair_for(
        &self,
        queue: QueueId,
        flavors: &BTreeMap<String, String>,
        node_selector: &BTreeMap<String, String>,
        name: &str,
    ) -> Option<FlavorResource> {
        let resource = self.names.resources.find(name)?;
        let given = |name: &str| self.names.flavors.find(flavors.get(name)?);
        let flavor = given(name).or_else(|| {
            let groups = &self.queues[queue].config.as_ref()?.groups;
            let group = groups.iter().find(|group| group.resources.contains(&resource))?;
            let mut others = group.resources.iter().map(|&id| self.names.resources.name(id));
            others.find_map(|other| given(other)).or_else(|| {
                let flavors = group.flavors.iter().rev().copied();
                flavors.max_by_key(|&flavor| self.selector_match(flavor, node_selector))
            })
        })?;
        Some(FlavorResource { flavor, resource })
    }

    /// How likely the pods are to run on the flavor. Greater is likelier: a start puts all of its
    /// flavor's node labels in a pod's selector.
    fn selector_match(
        &self,
        flavor: FlavorId,
        selector: &BTreeMap<String, String>,
    ) -> (bool, bool, usize) {
        let labels = self.catalog.flavors.get(&flavor).into_iter().flat_map(|it| &it.node_labels);
        let found: Vec<_> = labels.map(|(key, value)| Some(selector.get(key)? == value)).collect();
        let same = found.iter().filter(|it| **it == Some(true)).count();
        (!found.contains(&Some(false)), same == found.len(), same)
    }
}

/// What `pods` request beyond `reserved`, the resource `pods` included.
pub(super) fn shortfalls<'a>(
    pods: &'a Requests,
    reserved: &'a Requests,
) -> impl Iterator<Item = (&'a str, Amount)> {
    let differences = pods.with_pods().map(|(name, amount)| (name, amount - reserved.get(name)));
    differences.filter(|(_, amount)| *amount > 0)
}
