//! A choice of flavors for a Workload.

use std::sync::Arc;

use sluice_crds::{Admission, PodSetAssignment};

use super::{Amount, Demand, FlavorResource, Names, NodeUsage, Placement, PodSetShape, Usage};

#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    /// In the order of the Workload's pod sets.
    pub(crate) pod_sets: Vec<PodSetChoice>,
    /// The sum over all pod sets.
    pub(crate) usage: Usage,
    /// The pairs that do not fit as things are.
    pub(crate) contested: Vec<FlavorResource>,
    /// The highest borrowing level of any pair.
    pub(crate) level: u32,
    /// Set if a pod set is on a topology flavor.
    pub(crate) on_nodes: Option<Arc<OnNodes>>,
}

/// The places that go with a choice of flavors.
#[derive(Debug)]
pub(crate) struct OnNodes {
    /// In the order of the Workload's pod sets.
    pub(crate) placements: Vec<Option<Placement>>,
    /// What they take, less what the predecessor of a slice takes already.
    pub(crate) usage: NodeUsage,
    /// Some of the places are still taken by pods that are on their way out.
    pub(crate) must_wait: bool,
    /// The `Nodes::version` at which they were chosen.
    pub(crate) version: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PodSetChoice {
    pub(crate) count: i32,
    pub(crate) usage: Usage,
}

impl Assignment {
    pub(crate) fn fits(&self) -> bool {
        self.contested.is_empty()
    }

    pub(crate) fn has_flavors_of(&self, other: &Self) -> bool {
        self.pod_sets.iter().zip(&other.pod_sets).all(|(ours, theirs)| ours.usage == theirs.usage)
    }

    pub(crate) fn must_wait_for_nodes(&self) -> bool {
        self.on_nodes.as_ref().is_some_and(|it| it.must_wait)
    }

    pub(crate) fn node_usage(&self) -> Option<&NodeUsage> {
        Some(&self.on_nodes.as_ref()?.usage)
    }
}

/// A demand, with the flavors that were chosen for it.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub(crate) demand: Arc<Demand>,
    pub(crate) assignment: Assignment,
}

impl Grant {
    pub(crate) fn to_admission(&self, queue: &str, names: &Names) -> Admission {
        let assign = |(shape, choice): (&PodSetShape, &PodSetChoice)| {
            pod_set_assignment(&shape.name, choice.count, choice.usage.iter(), names)
        };
        let pod_sets = self.demand.shape.pod_sets.iter().zip(&self.assignment.pod_sets);
        let mut pod_set_assignments = Vec::from_iter(pod_sets.map(assign));
        let placements = self.assignment.on_nodes.iter().flat_map(|it| &it.placements);
        for (assignment, placement) in pod_set_assignments.iter_mut().zip(placements) {
            assignment.topology_assignment = placement.as_ref().map(Placement::to_stored);
        }
        Admission { cluster_queue: Some(queue.to_owned()), pod_set_assignments }
    }
}

pub(crate) fn pod_set_assignment(
    name: &str,
    count: i32,
    usage: impl Iterator<Item = (FlavorResource, Amount)>,
    names: &Names,
) -> PodSetAssignment {
    let mut it = PodSetAssignment { name: name.into(), count: Some(count), ..Default::default() };
    for (pair, amount) in usage {
        let resource = names.resources.name(pair.resource).to_string();
        it.flavors.insert(resource.clone(), names.flavors.name(pair.flavor).to_string());
        it.resource_usage.insert(resource, names.quantity(pair.resource, amount));
    }
    it
}
