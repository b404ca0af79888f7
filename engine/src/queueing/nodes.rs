//! What a change to a node, or to a pod on one, means for the Workloads that run and for those that wait.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::Queueing;
use crate::capacity::{NodeCharge, PodChange, TreeSpec};
use crate::model::{FlavorId, NodePod, NodeRecord, ObjectKey, Pool, QueueId, WorkloadId, after};

/// On a large cluster some pod ends all the time, so such changes wake waiting work at most this often.
const WAKE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub(super) struct NodeTracking {
    /// The reservations that have places, by the name that their pods know them by.
    placed: HashMap<ObjectKey, Vec<WorkloadId>>,
    /// Those of them that have places in pools.
    pooled: IndexSet<WorkloadId>,
    /// Reservations whose charge on the nodes is to be worked out again.
    stale: IndexSet<WorkloadId>,
    /// Reservations whose places are to be checked.
    unchecked: IndexSet<WorkloadId>,
    /// What each reservation that has changed since the last turn was charged before.
    released: HashMap<WorkloadId, Arc<NodeCharge>>,
    /// The queues in which a Workload found no place. They may be in any tree.
    waiting: BTreeSet<QueueId>,
    /// The reservations that have a failed node and no replacement for it yet.
    pub(super) unrepaired: IndexSet<WorkloadId>,
    has_changed: bool,
    /// The earliest time at which `has_changed` wakes anybody.
    quiet_until: Timestamp,
    /// When nodes that are not ready are given up on, whatever runs on them.
    give_ups: BTreeSet<Timestamp>,
    labels: Pool<str>,
}

impl NodeTracking {
    fn is_awaited(&self) -> bool {
        !self.waiting.is_empty() || !self.unrepaired.is_empty()
    }
}

impl Queueing {
    pub(crate) fn set_node(&mut self, name: &str, node: Option<&Node>) {
        let (nodes, tracking) = (&mut self.capacity.nodes, &mut self.node_tracking);
        let record = node
            .map(|it| NodeRecord::new(it, &mut self.catalog.names.resources, &mut tracking.labels));
        let given_up_at =
            record.as_ref().and_then(NodeRecord::given_up_at).filter(|it| *it > self.now);
        tracking.give_ups.extend(
            given_up_at.filter(|_| !self.catalog.settings.features.keeps_places_of_live_pods),
        );
        let old_host = nodes.host_of(name);
        if nodes.set_node(name, record) {
            let hosts = [old_host, nodes.host_of(name)];
            tracking.stale.extend(hosts.iter().flatten().flat_map(|host| nodes.holders(host)));
            tracking.stale.extend(&tracking.pooled);
            tracking.has_changed = true;
        }
    }

    pub(crate) fn set_node_pod(&mut self, key: &ObjectKey, pod: Option<NodePod>) {
        let change = self.capacity.nodes.set_pod(key, pod, &mut self.catalog.names.resources);
        self.follow_pod(change);
    }

    pub(crate) fn set_listing_nodes(&mut self, is_listing: bool) {
        self.capacity.nodes.is_listing = is_listing;
        self.recharge_placed();
        self.wake_node_waiters();
    }

    pub(crate) fn forget_nodes(&mut self) {
        self.capacity.nodes.clear(&mut self.catalog.names.resources);
        self.node_tracking.labels = Pool::default();
        self.set_listing_nodes(true);
    }

    /// Call when the flavor or its Topology has changed.
    pub(super) fn update_domain_tree(&mut self, flavor: FlavorId) {
        let catalog = &self.catalog;
        let spec =
            catalog.topology_of(flavor).zip(catalog.levels_of(flavor)).map(|(name, levels)| {
                TreeSpec {
                    topology: name.into(),
                    levels: levels.clone(),
                    node_labels: catalog.flavors[&flavor].node_labels.clone(),
                }
            });
        if self.capacity.nodes.tree(flavor).map(|tree| &tree.spec) != spec.as_ref() {
            self.capacity.nodes.set_tree(flavor, spec);
        }
        self.recharge_placed();
    }

    /// Call when something has changed that the size or the leaves of any placement may depend on.
    pub(super) fn recharge_placed(&mut self) {
        let NodeTracking { placed, stale, .. } = &mut self.node_tracking;
        stale.extend(placed.values().flatten());
    }

    /// Call when a slice of the Workload has changed, since that may have kept its places from being checked.
    pub(super) fn check_places(&mut self, key: &ObjectKey) {
        if !self.node_tracking.placed.is_empty() {
            self.node_tracking.unchecked.extend(self.workloads.id(key));
        }
    }

    /// Has the queue's tree woken when there may be more room on the nodes.
    pub(crate) fn wait_for_nodes(&mut self, queue: QueueId) {
        self.node_tracking.waiting.insert(queue);
    }

    pub(crate) fn wake_node_waiters(&mut self) {
        mem::take(&mut self.node_tracking.waiting).into_iter().for_each(|queue| self.wake(queue));
        let NodeTracking { unchecked, unrepaired, .. } = &mut self.node_tracking;
        unchecked.extend(mem::take(unrepaired));
    }

    /// Call when a reservation that has places is charged (`sign` 1) or released (`sign` -1).
    pub(super) fn track_places(&mut self, id: WorkloadId, charge: &Arc<NodeCharge>, sign: i32) {
        let (tracking, first_slice) =
            (&mut self.node_tracking, self.workloads[id].record.first_slice());
        if sign > 0 {
            tracking.placed.entry(first_slice).or_default().push(id);
            tracking.pooled.extend(
                charge.placements.iter().flatten().any(|it| !it.is_per_host()).then_some(id),
            );
            tracking.unchecked.insert(id);
            return;
        }
        tracking.released.entry(id).or_insert_with(|| charge.clone());
        tracking.pooled.swap_remove(&id);
        tracking.unrepaired.swap_remove(&id);
        if let Some(slices) = tracking.placed.get_mut(&first_slice) {
            slices.retain(|slice| *slice != id);
            if slices.is_empty() {
                tracking.placed.remove(&first_slice);
            }
        }
    }

    /// Brings every charge up to date with the nodes and pods.
    pub(super) fn recharge_on_nodes(&mut self) {
        if self.node_tracking.give_ups.extract_if(..=self.now, |_| true).count() > 0 {
            self.recharge_placed();
        }
        while let Some(change) = self.capacity.nodes.give_up_on_pod(self.now) {
            self.follow_pod(change);
        }
        for id in mem::take(&mut self.node_tracking.stale) {
            if let Some(entry) = self.workloads.get(id).filter(|it| it.node_charge().is_some()) {
                let key = entry.record.key.clone();
                self.recharge(id);
                self.relink_slices(&key);
            }
        }
    }

    /// Wakes whatever may fit now, and replaces the places that are lost. Work that runs comes before work that waits.
    pub(super) fn follow_nodes(&mut self) {
        let has_shrunk = |(id, old): (WorkloadId, Arc<NodeCharge>)| {
            self.workloads
                .get(id)
                .and_then(|it| it.node_charge())
                .is_none_or(|new| !new.usage.covers(&old.usage))
        };
        let is_freed = mem::take(&mut self.node_tracking.released).into_iter().any(has_shrunk);
        let tracking = &mut self.node_tracking;
        let is_due = tracking.has_changed && tracking.quiet_until <= self.now;
        if is_due && tracking.is_awaited() {
            tracking.quiet_until = after(self.now, WAKE_INTERVAL);
        }
        if is_freed || is_due || !tracking.is_awaited() {
            tracking.has_changed = false;
            self.wake_node_waiters();
        }
        for id in mem::take(&mut self.node_tracking.unchecked) {
            self.revise_places(id);
        }
    }

    pub(super) fn node_deadline(&self) -> Option<Timestamp> {
        let NodeTracking { has_changed, quiet_until, .. } = self.node_tracking;
        let give_up = self.node_tracking.give_ups.first().copied();
        [self.capacity.nodes.deadline(), has_changed.then_some(quiet_until), give_up]
            .into_iter()
            .flatten()
            .min()
    }

    fn follow_pod(&mut self, change: PodChange) {
        let NodeTracking { placed, stale, has_changed, .. } = &mut self.node_tracking;
        stale
            .extend(change.first_slices.iter().flatten().filter_map(|it| placed.get(it)).flatten());
        *has_changed |= change.concerns_waiting_work;
    }
}
