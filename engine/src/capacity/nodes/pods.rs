//! A compact record of each pod that takes room on a node, or is about to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Nodes;
use crate::model::{
    Amounts, Interner, Leaf, Member, Name, NodeId, NodePod, ObjectKey, Placement, PodStage, Pool,
    ResourceId, after,
};

/// A pod that is still there so long after its grace period may never go, so it is no longer waited for.
const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub(super) struct Pods {
    all: HashMap<ObjectKey, PodEntry>,
    /// The names of the pods that name each Workload.
    by_first_slice: HashMap<ObjectKey, BTreeSet<Name>>,
    sizes: Pool<Amounts>,
    /// The terminating pods that are still waited for, with the end of that wait.
    leaving: BTreeSet<(Timestamp, ObjectKey)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodEntry {
    pub(crate) size: Arc<Amounts>,
    member: Option<Box<Member>>,
    node: Option<NodeId>,
    pub(crate) is_gated: bool,
    deleted_at: Option<Box<Timestamp>>,
    /// The pod is terminating, and is left out of the planned ledger.
    pub(crate) is_leaving: bool,
}

impl PodEntry {
    pub(crate) fn is_bound(&self) -> bool {
        self.node.is_some()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.deleted_at.is_some()
    }

    fn first_slice(&self, key: &ObjectKey) -> Option<ObjectKey> {
        Some(ObjectKey {
            namespace: key.namespace.clone(),
            name: self.member.as_ref()?.first_slice.clone(),
        })
    }
}

/// What a change to one pod concerns.
#[derive(Default)]
pub(crate) struct PodChange {
    /// The Workloads that the pod named, and names.
    pub(crate) first_slices: [Option<ObjectKey>; 2],
    /// Work that waits for room may fare otherwise now.
    pub(crate) concerns_waiting_work: bool,
}

impl Nodes {
    pub(crate) fn set_pod(
        &mut self,
        key: &ObjectKey,
        pod: Option<NodePod>,
        resources: &mut Interner<ResourceId>,
    ) -> PodChange {
        let old = self.remove_pod(key);
        let new = pod.map(|NodePod { stage, requests, member, deleted_at }| {
            let node =
                if let PodStage::Bound(name) = &stage { Some(self.node_id(name)) } else { None };
            let deleted_at = deleted_at.map(Box::new);
            let is_overdue =
                old.as_ref().is_some_and(|old| old.deleted_at == deleted_at && !old.is_leaving);
            PodEntry {
                size: self.pods.sizes.share(Arc::new(Amounts::new(&requests, resources))),
                member: member.map(Box::new),
                is_gated: stage == PodStage::Gated,
                is_leaving: node.is_some() && deleted_at.is_some() && !is_overdue,
                node,
                deleted_at,
            }
        });
        let was_bound = old.as_ref().is_some_and(PodEntry::is_bound);
        let first_slices = [&old, &new].map(|pod| pod.as_ref()?.first_slice(key));
        let change =
            (old != new).then_some(PodChange { first_slices, concerns_waiting_work: was_bound });
        new.into_iter().for_each(|new| self.insert_pod(key, new));
        old.and_then(|old| old.node).into_iter().for_each(|node| self.forget_if_unused(node));
        change.unwrap_or_default()
    }

    /// When a terminating pod is next given up on.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.pods.leaving.first().map(|(due, _)| *due)
    }

    /// Counts one pod that should have gone by `now` as one that stays.
    pub(crate) fn give_up_on_pod(&mut self, now: Timestamp) -> Option<PodChange> {
        let (_, key) = self.pods.leaving.first().filter(|(due, _)| *due <= now)?.clone();
        let pod = self.remove_pod(&key)?;
        let change =
            PodChange { first_slices: [pod.first_slice(&key), None], concerns_waiting_work: true };
        self.insert_pod(&key, PodEntry { is_leaving: false, ..pod });
        Some(change)
    }

    /// Forgets every node and pod. What is assigned stays.
    pub(crate) fn clear(&mut self, resources: &mut Interner<ResourceId>) {
        for key in Vec::from_iter(self.pods.all.keys().cloned()) {
            self.set_pod(&key, None, resources);
        }
        for name in Vec::from_iter(self.all().map(|node| node.name.clone())) {
            self.set_node(&name, None);
        }
        self.pods = Pods::default();
    }

    pub(crate) fn pod_keys_of(&self, first_slice: &ObjectKey) -> Vec<ObjectKey> {
        let names = self.pods.by_first_slice.get(first_slice).into_iter().flatten();
        names.map(|name| first_slice.sibling(name)).collect()
    }

    pub(crate) fn leaving_pods(&self) -> Vec<ObjectKey> {
        self.pods.leaving.iter().map(|(_, key)| key.clone()).collect()
    }

    /// The pods that name a Workload and one of its pod sets.
    pub(crate) fn pods_of<'a>(
        &'a self,
        first_slice: &ObjectKey,
        pod_set: &'a str,
    ) -> impl Iterator<Item = &'a PodEntry> + use<'a> {
        let (names, namespace) =
            (self.pods.by_first_slice.get(first_slice), first_slice.namespace.clone());
        let pod = move |name: &Name| {
            self.pods.all.get(&ObjectKey { namespace: namespace.clone(), name: name.clone() })
        };
        let pods = names.into_iter().flatten().filter_map(pod);
        pods.filter(move |pod| pod.member.as_ref().is_some_and(|it| *it.pod_set == *pod_set))
    }

    /// The leaf that a pod is bound in, in the terms of a placement.
    pub(crate) fn leaf_of(&self, pod: &PodEntry, placement: &Placement) -> Option<Leaf> {
        placement.leaf_of(self.nodes[pod.node?].record.as_ref()?)
    }

    /// How many of these pods are bound in each leaf.
    pub(crate) fn count_by_leaf<'a>(
        &self,
        placement: &Placement,
        pods: impl Iterator<Item = &'a PodEntry>,
    ) -> HashMap<Leaf, i32> {
        let mut counts = HashMap::new();
        pods.filter_map(|pod| self.leaf_of(pod, placement))
            .for_each(|leaf| *counts.entry(leaf).or_default() += 1);
        counts
    }

    fn insert_pod(&mut self, key: &ObjectKey, pod: PodEntry) {
        self.count_pod(&pod, 1);
        if let Some(due) = pod.deleted_at.as_deref().filter(|_| pod.is_leaving) {
            self.pods.leaving.insert((after(*due, PATIENCE), key.clone()));
        }
        if let Some(first_slice) = pod.first_slice(key) {
            self.pods.by_first_slice.entry(first_slice).or_default().insert(key.name.clone());
        }
        self.pods.all.insert(key.clone(), pod);
    }

    /// Leaves the pod's node in place, even if nothing else names it.
    fn remove_pod(&mut self, key: &ObjectKey) -> Option<PodEntry> {
        let pod = self.pods.all.remove(key)?;
        self.count_pod(&pod, -1);
        if let Some(due) = pod.deleted_at.as_deref() {
            self.pods.leaving.remove(&(after(*due, PATIENCE), key.clone()));
        }
        let index = &mut self.pods.by_first_slice;
        if let Some(first_slice) = pod.first_slice(key)
            && index
                .get_mut(&first_slice)
                .is_some_and(|all| all.remove(&key.name) && all.is_empty())
        {
            index.remove(&first_slice);
        }
        Some(pod)
    }

    fn count_pod(&mut self, pod: &PodEntry, sign: i32) {
        let Some(node) = pod.node else { return };
        let bound = &mut self.nodes[node].bound;
        bound.actual.add(&pod.size, sign);
        if pod.is_leaving { self.differences += sign } else { bound.planned.add(&pod.size, sign) }
    }
}
