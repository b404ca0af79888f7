//! The cohort trees, with what each node has, uses and borrows.

use serde::Serialize;
use sluice_crds::Quantity;

use crate::capacity::{Against, TreeUsage};
use crate::model::{Amount, FlavorResource, QueueId, QuotaNodeId, Usage};
use crate::queueing::{Queueing, View};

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

pub(crate) fn quota_trees(state: &Queueing) -> Vec<QuotaNodeView> {
    let (view, capacity) = (state.view(), state.capacity());
    let ledgers = capacity.trees().map(|tree| capacity.usage(tree, Against::Actual));
    let trees = ledgers.map(|ledger| quota_node(state, ledger, ledger.tree().root()));
    let existing = view.catalog.queues.ids_where(|queue| queue.config.is_some());
    let under_cycle = existing.into_iter().filter(|&id| capacity.position(id).is_none());
    let mut roots: Vec<_> = trees.chain(under_cycle.map(|id| queue_node(view, id))).collect();
    roots.sort_by(|a, b| a.name.cmp(&b.name));
    roots
}

fn queue_node(view: View<'_>, id: QueueId) -> QuotaNodeView {
    let queue = &view.catalog.queues[id];
    let inactive = queue.inactive.as_ref().map(|it| it.why.clone());
    let (name, waiting) = (queue.name.to_string(), view.queues[id].pending);
    let (resources, children) = Default::default();
    QuotaNodeView { kind: "ClusterQueue", name, inactive, waiting, resources, children }
}

fn quota_node(state: &Queueing, ledger: &TreeUsage, id: QuotaNodeId) -> QuotaNodeView {
    let (names, tree) = (&state.view().catalog.names, ledger.tree());
    let node = tree.node(id);
    let (mut quotas, mut used) = (Usage::default(), Usage::default());
    for (_, below) in tree.nodes().filter(|&(it, _)| tree.is_within(it, id)) {
        below.quotas.iter().for_each(|&(pair, quota)| quotas.add(pair, quota.nominal));
        let reserved = below.queue.map(|it| &state.capacity().totals(it).reserved.usage);
        reserved.into_iter().flat_map(Usage::iter).for_each(|(pair, it)| used.add(pair, it));
    }
    let line = |(pair, quota): (FlavorResource, Amount)| {
        let resource = names.resources.name(pair.resource);
        let (used, headroom) = (used.get(pair), ledger.headroom(id, pair));
        let lent = (headroom - ledger.available(id, pair)).max(0);
        let borrowed = if node.parent.is_some() { (-headroom).max(0) } else { 0 };
        let free = (quota + borrowed - used - lent).max(0);
        let [quota, used, borrowed, free, pooled] =
            [quota, used, borrowed, free, tree.bounds_of(id, pair).subtree]
                .map(|it| Quantity::from_amount(resource, it));
        let flavor = names.flavors.name(pair.flavor).to_string();
        QuotaRow { flavor, resource: resource.to_string(), quota, used, borrowed, free, pooled }
    };
    let mut resources: Vec<_> = quotas.iter().map(line).collect();
    resources.sort_by(|a, b| (&a.flavor, &a.resource).cmp(&(&b.flavor, &b.resource)));
    if let Some(queue) = node.queue {
        return QuotaNodeView { resources, ..queue_node(state.view(), queue) };
    }
    let children = tree.nodes().filter(|(_, child)| child.parent == Some(id));
    let mut children: Vec<_> = children.map(|(it, _)| quota_node(state, ledger, it)).collect();
    children.sort_by(|a, b| a.name.cmp(&b.name));
    let waiting = children.iter().map(|child| child.waiting).fold(0, i32::saturating_add);
    let name = node.name.to_string();
    QuotaNodeView { kind: "Cohort", name, inactive: None, waiting, resources, children }
}
