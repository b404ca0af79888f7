//! What the engine knows of a node, and of a pod that takes room on one.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Taint};

use super::workload::pod_requests;
use super::{Amounts, Interner, Name, PodShape, Pool, Requests, ResourceId, after, parsed};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeRecord {
    /// Sorted by key.
    labels: Vec<(Name, Name)>,
    pub(crate) allocatable: Amounts,
    /// Only those that keep pods off.
    pub(crate) taints: Vec<Taint>,
    /// Absent if the node has no `Ready` condition.
    pub(crate) is_ready: Option<bool>,
    pub(crate) is_cordoned: bool,
    not_ready_since: Option<Timestamp>,
}

/// A pod that has not ended, and that is bound to a node or is about to be.
#[derive(Clone, Debug)]
pub struct NodePod {
    pub stage: PodStage,
    /// From [`NodePod::requests_of`].
    pub requests: Requests,
    pub member: Option<Member>,
    /// The end of the grace period, if the pod is being deleted.
    pub deleted_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodStage {
    /// The pod's quota is settled, and it waits only to be given its place.
    Gated,
    /// The pod has its place, and waits for kube-scheduler.
    Unbound,
    Bound(Name),
}

/// What a pod says of the Workload that admitted it.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// The name of the Workload, or of the first of its slices.
    pub first_slice: Name,
    pub pod_set: Name,
}

impl NodeRecord {
    /// `texts` shares the labels that nodes have in common.
    pub(crate) fn new(
        node: &Node,
        resources: &mut Interner<ResourceId>,
        texts: &mut Pool<str>,
    ) -> Self {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let mut share = |text: &String| texts.share(text.as_str().into());
        let labels = node.metadata.labels.iter().flatten().map(|(key, it)| (share(key), share(it)));
        let allocatable = status.map(|it| parsed(&it.allocatable)).unwrap_or_default();
        let taints = spec.into_iter().flat_map(|it| it.taints.iter().flatten());
        let taints = taints.filter(|it| it.effect != "PreferNoSchedule");
        let mut conditions = status.into_iter().flat_map(|it| it.conditions.iter().flatten());
        let ready = conditions.find(|it| it.type_ == "Ready");
        Self {
            labels: labels.collect(),
            allocatable: Amounts::new(&Requests::from_list(0, &allocatable), resources),
            taints: taints.map(|it| Taint { time_added: None, ..it.clone() }).collect(),
            is_ready: ready.map(|it| it.status == "True"),
            not_ready_since: ready
                .filter(|it| it.status != "True")
                .and_then(|it| Some(it.last_transition_time.as_ref()?.0)),
            is_cordoned: spec.is_some_and(|it| it.unschedulable == Some(true)),
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&Name> {
        let index = self.labels.binary_search_by(|(it, _)| (**it).cmp(key)).ok()?;
        Some(&self.labels[index].1)
    }

    /// The node's value for each level, if it has them all.
    pub(crate) fn path(&self, levels: &[Name]) -> Option<Vec<Name>> {
        levels.iter().map(|level| self.label(level).cloned()).collect()
    }

    /// When a node that is not ready loses all of its places, where live pods do not keep theirs.
    pub(crate) fn given_up_at(&self) -> Option<Timestamp> {
        Some(after(self.not_ready_since?, Duration::from_secs(30)))
    }

    pub(crate) fn is_schedulable(&self) -> bool {
        self.is_ready == Some(true) && !self.is_cordoned
    }
}

impl NodePod {
    /// What a real pod takes on its node. No setting excludes or renames a resource there.
    pub fn requests_of(pod: &PodShape) -> Requests {
        Requests::from_list(1, &pod_requests(pod, None, None).unwrap_or_default())
    }
}
