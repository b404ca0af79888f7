//! The cohort trees, with what each node has, uses and borrows.

use serde::Serialize;
use sluice_crds::Quantity;

use crate::capacity::quota::{Against, Amount, FlavorResource, Ledger, Usage};
use crate::model::ids::{QueueId, QuotaNodeId};
use crate::queueing::entry::QueueState;
use crate::{Engine, ObjectKey};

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

impl Engine {
    /// Every tree, by the name of its root. To be called after [`Engine::schedule`].
    pub fn quota_trees(&self) -> Vec<QuotaNodeView> {
        let trees = self.trees.all.iter().map(|(_, tree)| {
            self.quota_node(tree.capacity.ledger(Against::Actual), tree.capacity.tree().root())
        });
        let under_cycle =
            self.queues.ids_where(|it| it.tree_position.is_none() && it.config.is_some());
        let mut roots: Vec<_> =
            trees.chain(under_cycle.into_iter().map(|id| self.queue_node(id))).collect();
        roots.sort_by(|a, b| a.name.cmp(&b.name));
        roots
    }

    /// What the Workload is charged, by resource. A resource comes once for each flavor.
    pub fn charge(&self, key: &ObjectKey) -> impl Iterator<Item = (&str, Quantity)> {
        let held = self.entry(key).and_then(|entry| entry.queue_state.reservation());
        held.into_iter().flat_map(|held| held.usage.iter()).map(|(pair, amount)| {
            let resource = self.names.resources.name(pair.resource);
            (&**resource, Quantity::from_amount(resource, amount))
        })
    }

    /// For a Workload that counts as pending: whether it is inadmissible, and so skipped until something changes.
    pub fn is_set_aside(&self, key: &ObjectKey) -> Option<bool> {
        match self.entry(key)?.queue_state {
            QueueState::Waiting { queue, class, .. } => {
                Some(self.queues[queue].pending_queue.is_set_aside(class))
            }
            QueueState::Deferred(_) => Some(true),
            QueueState::Idle | QueueState::Reserved(_) => None,
        }
    }

    /// The figure by which admission fair sharing orders a LocalQueue, where it does.
    pub fn local_queue_usage(&self, key: &ObjectKey) -> Option<f64> {
        let id = *self.local_queue_ids.get(key)?;
        let queue = &self.queues[self.local_queues[id].config?.queue];
        self.settings.admission_fair_sharing.as_ref().map(|_| queue.pending_queue.usage(id))
    }

    fn queue_node(&self, id: QueueId) -> QuotaNodeView {
        let queue = &self.queues[id];
        QuotaNodeView {
            kind: "ClusterQueue",
            name: queue.name.to_string(),
            inactive: queue.inactive.as_ref().map(|it| it.why.clone()),
            waiting: queue.counters.pending,
            resources: Vec::new(),
            children: Vec::new(),
        }
    }

    fn quota_node(&self, ledger: &Ledger, id: QuotaNodeId) -> QuotaNodeView {
        let tree = ledger.tree();
        let node = tree.node(id);
        let (mut quotas, mut used) = (Usage::default(), Usage::default());
        for (_, below) in tree.nodes().filter(|&(it, _)| tree.path(it).any(|above| above == id)) {
            below.quotas.iter().for_each(|&(pair, quota)| quotas.add(pair, quota.nominal));
            let reserved =
                below.queue.iter().flat_map(|&it| self.queues[it].counters.reserved.usage.iter());
            reserved.for_each(|(pair, amount)| used.add(pair, amount));
        }
        let line = |(pair, quota): (FlavorResource, Amount)| {
            let resource = self.names.resources.name(pair.resource);
            let (used, headroom) = (used.get(pair), ledger.headroom(id, pair));
            let lent = (headroom - ledger.available(id, pair)).max(0);
            let borrowed = if node.parent.is_some() { (-headroom).max(0) } else { 0 };
            let free = (quota + borrowed - used - lent).max(0);
            let [quota, used, borrowed, free, pooled] =
                [quota, used, borrowed, free, tree.subtree(id, pair)]
                    .map(|it| Quantity::from_amount(resource, it));
            let flavor = self.names.flavors.name(pair.flavor).to_string();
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
