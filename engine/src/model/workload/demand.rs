//! What a waiting Workload asks for, in integers.

use std::sync::Arc;

use sluice_crds::{PodSetRequest, ResourceList};

use super::{PodDefaults, PodSetShape, Shape, WorkloadRecord};
use crate::model::usage::MAX_AMOUNT;
use crate::model::{
    Amount, Amounts, AppliedLimits, FlavorId, FlavorResource, Identity, Interner, Names, NodeUsage,
    Placement, ResourceId, Usage, Wait, WorkloadId,
};

#[derive(Debug, PartialEq)]
pub(crate) struct Demand {
    pub(crate) shape: Arc<Shape>,
    /// In the order of the shape's pod sets.
    pub(crate) pod_sets: Vec<PodSetDemand>,
    /// The pod sets that are assigned together, by index, in the order of assignment.
    pub(crate) groups: Vec<Vec<usize>>,
    /// Set for a slice.
    pub(crate) base: Option<Base>,
    /// Set if limits apply to the Workload's submitter.
    pub(crate) limits: Option<Arc<AppliedLimits>>,
    /// What one pod of each pod set takes on its node. Empty in a queue that has no topology flavor.
    pub(crate) node_sizes: Vec<Amounts>,
    /// False where partial admission is turned off.
    pub(crate) may_shrink: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct PodSetDemand {
    pub(crate) count: i32,
    /// Each resource, with what one pod requests by its template and what real pods add to the whole set.
    amounts: Vec<(ResourceId, Amount, Amount)>,
    /// The size of that whole set, of which some pods may be done.
    declared: i32,
}

/// What a waiting slice starts from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Base {
    pub(crate) predecessor: WorkloadId,
    pub(crate) usage: Usage,
    /// The submitter who left the pods, if the predecessor stands for adopted pods.
    pub(crate) left_by: Option<Arc<Identity>>,
    /// The pairs that each pod set of the slice already runs on.
    pub(crate) pairs: Vec<Vec<FlavorResource>>,
    pub(crate) on_nodes: Option<Box<BaseOnNodes>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BaseOnNodes {
    /// The places that each pod set of the slice keeps.
    pub(crate) placements: Vec<Option<Placement>>,
    pub(crate) usage: NodeUsage,
}

impl Base {
    /// The flavor that the pod set must keep for these resources, if it has one.
    pub(crate) fn flavor(&self, pod_set: usize, resources: &[ResourceId]) -> Option<FlavorId> {
        Some(self.pairs[pod_set].iter().find(|pair| resources.contains(&pair.resource))?.flavor)
    }
}

impl Demand {
    pub(crate) fn new(
        record: &WorkloadRecord,
        base: Option<Base>,
        limits: Option<Arc<AppliedLimits>>,
        defaults: &PodDefaults,
        resources: &mut Interner<ResourceId>,
    ) -> Result<Self, Wait> {
        let (shape, namespace) = (&record.shape, &*record.key.namespace);
        if let Some(feature) = shape.unsupported {
            return Err(Wait::Unsupported(feature));
        }
        if shape.pod_sets.is_empty() {
            return Err(Wait::Invalid("spec.podSets is empty".into()));
        }
        let mut pod_sets = Vec::with_capacity(shape.pod_sets.len());
        for (index, pod_set) in shape.pod_sets.iter().enumerate() {
            let at = |wait: Wait| wait.at(&format!("spec.podSets[{index}].template.spec"));
            let pod = pod_set.pod.as_ref().map_err(|why| at(Wait::Invalid(why.clone())))?;
            let requests = defaults
                .requests(namespace, pod)
                .map_err(|wait| at(wait.of_pod_set(&pod_set.name)))?;
            pod_sets.push(PodSetDemand::new(pod_set, requests, resources).map_err(at)?);
        }
        let groups = groups(&shape.pod_sets);
        Ok(Self {
            shape: shape.clone(),
            pod_sets,
            groups,
            base,
            limits,
            node_sizes: Vec::new(),
            may_shrink: true,
        })
    }

    /// The same demand, for a queue that has a topology flavor.
    pub(crate) fn with_node_sizes(
        self,
        namespace: &str,
        defaults: &PodDefaults,
        resources: &mut Interner<ResourceId>,
    ) -> Self {
        let size = |pod_set| Amounts::new(&defaults.node_requests(namespace, pod_set), resources);
        Self { node_sizes: self.shape.pod_sets.iter().map(size).collect(), ..self }
    }

    /// The index of the pod set that allows partial admission, and the fewest pods that it accepts.
    pub(crate) fn shrinkable(&self) -> Option<(usize, i32)> {
        let mut pod_sets = self.shape.pod_sets.iter().enumerate().filter(|_| self.may_shrink);
        pod_sets.find_map(|(index, pod_set)| Some((index, pod_set.min_count?.max(1))))
    }

    /// For `status.resourceRequests`.
    pub(crate) fn totals(&self, names: &Names) -> Vec<PodSetRequest> {
        let total = |(shape, demand): (&PodSetShape, &PodSetDemand)| PodSetRequest {
            name: shape.name.to_string(),
            resources: names.list(demand.requests(demand.count)),
        };
        self.shape.pod_sets.iter().zip(&self.pod_sets).map(total).collect()
    }
}

impl PodSetDemand {
    fn new(
        shape: &PodSetShape,
        mut requests: ResourceList,
        resources: &mut Interner<ResourceId>,
    ) -> Result<Self, Wait> {
        let count = shape.live_count();
        for (resource, _) in shape.added.amounts() {
            requests.entry(resource.to_string()).or_default();
        }
        let mut amounts = Vec::new();
        for (resource, quantity) in requests {
            let (amount, added) = (quantity.amount_of(&resource), shape.added.get(&resource));
            if amount.saturating_mul(count.max(1).into()).saturating_add(added) > MAX_AMOUNT {
                let why = format!("the total request for {resource} overflows 64 bits");
                return Err(Wait::Invalid(why));
            }
            amounts.push((resources.intern(&resource), amount, added));
        }
        Ok(Self { count, amounts, declared: shape.count.max(1) })
    }

    /// What `count` of its pods request together.
    pub(crate) fn requests(&self, count: i32) -> impl Iterator<Item = (ResourceId, Amount)> + '_ {
        let [count, declared] = [count, self.declared].map(Amount::from);
        self.amounts.iter().map(move |&(resource, per_pod, added)| {
            let share = if added > 0 { (added * count + declared - 1) / declared } else { 0 };
            (resource, per_pod * count + share)
        })
    }
}

fn groups(pod_sets: &[PodSetShape]) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, pod_set) in pod_sets.iter().enumerate() {
        let same_group = |group: &&mut Vec<usize>| {
            pod_set.group.is_some() && pod_sets[group[0]].group == pod_set.group
        };
        match groups.iter_mut().find(same_group) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    groups
}
