//! A choice of flavors for a Workload.

use sluice_crds::{Admission, PodSetAssignment, Quantity};

use crate::capacity::quota::{FlavorResource, Usage};
use crate::model::ids::Names;
use crate::model::workload::Demand;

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

    pub(crate) fn to_admission(&self, queue: &str, demand: &Demand, names: &Names) -> Admission {
        let assignments =
            demand.shape.pod_sets.iter().zip(&self.pod_sets).map(|(shape, choice)| {
                let mut assignment = PodSetAssignment {
                    name: shape.name.to_string(),
                    count: Some(choice.count),
                    ..Default::default()
                };
                for (pair, amount) in choice.usage.iter() {
                    let resource = names.resources.name(pair.resource);
                    assignment
                        .flavors
                        .insert(resource.to_string(), names.flavors.name(pair.flavor).to_string());
                    assignment
                        .resource_usage
                        .insert(resource.to_string(), Quantity::from_amount(resource, amount));
                }
                assignment
            });
        Admission {
            cluster_queue: Some(queue.to_owned()),
            pod_set_assignments: assignments.collect(),
        }
    }
}
