//! The cohort trees, with what each node has, uses and borrows.

use serde::Serialize;
use sluice_crds::Quantity;

use super::Explainer;
use crate::capacity::{Against, TreeUsage};
use crate::model::{
    Amount, FlavorResource, ObjectKey, Obstacle, QueueId, QuotaNodeId, Usage, Wait,
};
use crate::queueing::QueueState;

/// A cohort or a ClusterQueue. Its fields are the JSON of `sluice queues`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct QuotaNodeView {
    pub kind: &'static str,
    pub name: String,
    /// Why a ClusterQueue admits nothing.
    pub inactive: Option<String>,
    pub waiting: i32,
    pub resources: Vec<QuotaRow>,
    pub children: Vec<QuotaNodeView>,
}

/// For a cohort, each amount is over all that is under it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QuotaRow {
    pub flavor: String,
    pub resource: String,
    pub quota: Quantity,
    /// What is reserved, borrowed or not.
    pub used: Quantity,
    pub borrowed: Quantity,
    /// The part of `quota` that is neither used here nor lent out.
    pub free: Quantity,
    /// The node's own quota and all that its children may lend.
    #[serde(skip)]
    pub pooled: Quantity,
}

impl<'a> Explainer<'a> {
    pub(crate) fn quota_trees(&self) -> Vec<QuotaNodeView> {
        let ledgers = self.capacity.trees().map(|tree| self.capacity.usage(tree, Against::Actual));
        let trees = ledgers.map(|ledger| self.quota_node(ledger, ledger.tree().root()));
        let existing = self.catalog.queues.ids_where(|queue| queue.config.is_some());
        let under_cycle = existing.into_iter().filter(|&id| self.capacity.position(id).is_none());
        let mut roots: Vec<_> = trees.chain(under_cycle.map(|id| self.queue_node(id))).collect();
        roots.sort_by(|a, b| a.name.cmp(&b.name));
        roots
    }

    pub(crate) fn charge(self, key: &ObjectKey) -> impl Iterator<Item = (&'a str, Quantity)> {
        let held = self.view.workloads.find(key).and_then(|entry| entry.reservation());
        held.into_iter().flat_map(|held| held.usage.iter()).map(move |(pair, amount)| {
            let resource = self.catalog.names.resources.name(pair.resource);
            (&**resource, Quantity::from_amount(resource, amount))
        })
    }

    pub(crate) fn is_set_aside(&self, key: &ObjectKey) -> Option<bool> {
        match self.view.workloads.find(key)?.queue_state {
            QueueState::Waiting { queue, class, .. } => {
                Some(self.view.queues[queue].pending_queue.is_set_aside(class))
            }
            QueueState::Deferred(_) => Some(true),
            QueueState::Idle | QueueState::Reserved(_) => None,
        }
    }

    pub(crate) fn waits_for_held_quota(&self, key: &ObjectKey) -> bool {
        match self.view.workloads.find(key).and_then(|entry| self.view.wait(entry)) {
            Some(Wait::Unassignable(causes)) => {
                causes.iter().any(|cause| matches!(cause.obstacle, Obstacle::Short { .. }))
            }
            Some(Wait::Limited(breach)) => !breach.can_never_fit(),
            _ => false,
        }
    }

    pub(crate) fn local_queue_usage(&self, key: &ObjectKey) -> Option<f64> {
        let id = self.catalog.local_queues.id(key)?;
        let queue = &self.view.queues[self.catalog.queue_of(id)?];
        self.catalog.settings.admission_fair_sharing.as_ref().map(|_| queue.pending_queue.usage(id))
    }

    fn queue_node(&self, id: QueueId) -> QuotaNodeView {
        let queue = &self.catalog.queues[id];
        QuotaNodeView {
            kind: "ClusterQueue",
            name: queue.name.to_string(),
            inactive: queue.inactive.as_ref().map(|it| it.why.clone()),
            waiting: self.view.queues[id].pending,
            resources: Vec::new(),
            children: Vec::new(),
        }
    }

    fn quota_node(&self, ledger: &TreeUsage, id: QuotaNodeId) -> QuotaNodeView {
        let tree = ledger.tree();
        let node = tree.node(id);
        let (mut quotas, mut used) = (Usage::default(), Usage::default());
        for (_, below) in tree.nodes().filter(|&(it, _)| tree.path(it).any(|above| above == id)) {
            below.quotas.iter().for_each(|&(pair, quota)| quotas.add(pair, quota.nominal));
            let reserved =
                below.queue.iter().flat_map(|&it| self.capacity.totals(it).reserved.usage.iter());
            reserved.for_each(|(pair, amount)| used.add(pair, amount));
        }
        let line = |(pair, quota): (FlavorResource, Amount)| {
            let resource = self.catalog.names.resources.name(pair.resource);
            let (used, headroom) = (used.get(pair), ledger.headroom(id, pair));
            let lent = (headroom - ledger.available(id, pair)).max(0);
            let borrowed = if node.parent.is_some() { (-headroom).max(0) } else { 0 };
            let free = (quota + borrowed - used - lent).max(0);
            let [quota, used, borrowed, free, pooled] =
                [quota, used, borrowed, free, tree.subtree(id, pair)]
                    .map(|it| Quantity::from_amount(resource, it));
            let flavor = self.catalog.names.flavors.name(pair.flavor).to_string();
            QuotaRow { flavor, resource: resource.to_string(), quota, used, borrowed, free, pooled }
        };
        let mut resources: Vec<_> = quotas.iter().map(line).collect();
        resources.sort_by(|a, b| (&a.flavor, &a.resource).cmp(&(&b.flavor, &b.resource)));
        if let Some(queue) = node.queue {
            return QuotaNodeView { resources, ..self.queue_node(queue) };
        }
        let mut children: Vec<_> =
            node.children.iter().map(|&it| self.quota_node(ledger, it)).collect();
        children.sort_by(|a, b| a.name.cmp(&b.name));
        let waiting = children.iter().map(|child| child.waiting).fold(0, i32::saturating_add);
        QuotaNodeView {
            kind: "Cohort",
            name: node.name.to_string(),
            inactive: None,
            waiting,
            resources,
            children,
        }
    }
}
