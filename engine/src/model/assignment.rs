//! A choice of flavors for a Workload.

use std::sync::Arc;

use sluice_crds::{Admission, PodSetAssignment};

use super::{Amount, Demand, FlavorResource, Names, PodSetShape, Usage};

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
}

/// A demand, with the flavors that were chosen for it.
#[derive(Debug)]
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
        let pod_set_assignments = pod_sets.map(assign).collect();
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
