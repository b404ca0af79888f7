//! The domains of each topology flavor, with the room that is free in them.

use std::collections::BTreeMap;

use serde::Serialize;
use sluice_crds::ResourceList;

use crate::capacity::{DomainTree, Room};
use crate::model::{Amounts, BestDomain, FlavorId, Name};
use crate::queueing::View;

/// Its fields are the JSON of `sluice queues --topology`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TopologyView {
    pub flavor: String,
    pub topology: String,
    /// The resources that some ClusterQueue has quota of in this flavor.
    pub resources: Vec<String>,
    /// All of the flavor's nodes together. It has no level.
    pub all: DomainView,
    /// The nodes that have the flavor's labels and get no pods, each with the reason.
    pub left_out: BTreeMap<String, String>,
    /// The domains of the last level whose allocatable is below their use, each with what it lacks.
    pub overbooked: BTreeMap<String, ResourceList>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DomainView {
    pub level: Option<String>,
    pub name: String,
    pub nodes: usize,
    pub allocatable: ResourceList,
    /// What neither a pod uses nor a Workload has been given. An overbooked node counts as zero.
    pub free: ResourceList,
    pub children: Vec<DomainView>,
}

/// By the name of the flavor.
pub(crate) fn topologies(view: View<'_>) -> Vec<TopologyView> {
    let names = &view.catalog.names;
    let of_tree = |tree: &DomainTree| {
        let quotas = view
            .catalog
            .queues
            .iter()
            .flat_map(|(_, it)| &it.config)
            .flat_map(|it| &it.node.quotas);
        let covered = quotas.filter(|(pair, _)| pair.flavor == tree.flavor);
        let mut resources = Vec::from_iter(
            covered.map(|(pair, _)| names.resources.name(pair.resource).to_string()),
        );
        resources.sort_unstable();
        resources.dedup();
        let (flavor, topology) =
            (names.flavors.name(tree.flavor).to_string(), tree.spec.topology.to_string());
        let all = DomainView { name: flavor.clone(), ..domain(view, tree, 0, 0).0 };
        let (left_out, overbooked) = (left_out(view, tree), overbooked(view, tree));
        TopologyView { flavor, topology, resources, all, left_out, overbooked }
    };
    let mut all = Vec::from_iter(view.nodes.trees().map(of_tree));
    all.sort_by(|a, b| a.flavor.cmp(&b.flavor));
    all
}

/// The view of a domain, with its allocatable and free amounts.
fn domain(
    view: View<'_>,
    tree: &DomainTree,
    index: usize,
    depth: usize,
) -> (DomainView, [Amounts; 2]) {
    let (layout, names) = (tree.layout(), &view.catalog.names);
    let (mut children, [mut allocatable, mut free]) = (Vec::new(), <[Amounts; 2]>::default());
    for child in layout.domains[index].children.clone() {
        let (child, [has, has_free]) = domain(view, tree, child, depth + 1);
        allocatable.add(&has, 1);
        free.add(&has_free, 1);
        children.push(child);
    }
    let leaves = &layout.leaves[layout.domains[index].leaves.clone()];
    if let ([it], true) = (leaves, depth == layout.leaf_depth()) {
        let records = it.nodes.iter().filter_map(|&id| view.nodes.node(id).record.as_ref());
        records.for_each(|node| allocatable.add(&node.allocatable, 1));
        let free_of = |(resource, _)| {
            (resource, view.nodes.free(&it.leaf, &it.nodes, resource, Room::Actual).max(0))
        };
        free = allocatable.iter().map(free_of).collect();
    }
    let view = DomainView {
        level: depth.checked_sub(1).map(|level| tree.spec.levels[level].to_string()),
        name: layout.path(index, depth).last().map(Name::to_string).unwrap_or_default(),
        nodes: leaves.iter().map(|it| it.nodes.len()).sum(),
        allocatable: names.list(allocatable.iter()),
        free: names.list(allocatable.iter().map(|(resource, _)| (resource, free.get(resource)))),
        children,
    };
    (view, [allocatable, free])
}

fn overbooked(view: View<'_>, tree: &DomainTree) -> BTreeMap<String, ResourceList> {
    let lacks = tree.layout().leaves.iter().map(|it| {
        let charges =
            view.nodes.holders(&it.leaf).iter().filter_map(|&id| view.workloads[id].node_charge());
        let used = charges.filter_map(|charge| charge.usage.get(&it.leaf)).flat_map(Amounts::iter);
        let lack = used.map(|(resource, _)| {
            (resource, -view.nodes.free(&it.leaf, &it.nodes, resource, Room::Actual))
        });
        (it.leaf.values().join("/"), view.catalog.names.list(lack.filter(|(_, lack)| *lack > 0)))
    });
    lacks.filter(|(_, lack)| !lack.is_empty()).collect()
}

pub(super) fn left_out(view: View<'_>, tree: &DomainTree) -> BTreeMap<String, String> {
    let selected = view
        .nodes
        .all()
        .filter_map(|it| Some((&it.name, it.record.as_ref().filter(|it| tree.selects(it))?)));
    let reasons = selected.filter_map(|(name, node)| {
        let why = match tree.spec.levels.iter().find(|level| node.label(level).is_none()) {
            Some(level) => format!("without the label {level}"),
            None if node.is_ready != Some(true) => "not ready".into(),
            None => node.is_cordoned.then(|| "cordoned".into())?,
        };
        Some((name.to_string(), why))
    });
    reasons.collect()
}

/// A clause on the flavor's nodes that are in no domain, if there are any.
pub(super) fn describe_left_out(view: View<'_>, flavor: FlavorId) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    let reasons =
        view.nodes.tree(flavor).into_iter().flat_map(|tree| left_out(view, tree).into_values());
    reasons.for_each(|why| *counts.entry(why).or_default() += 1);
    match Vec::from_iter(counts.iter().map(|(why, count)| format!("{count} {why}"))).join(", ") {
        list if list.is_empty() => list,
        list => format!(". Nodes that are left out: {list}"),
    }
}

/// What the domain that comes closest holds, and what it lacks.
pub(super) fn describe_best(view: View<'_>, flavor: FlavorId, best: &BestDomain) -> String {
    let BestDomain { path, pods, wanted, resource, .. } = best;
    let names = &view.catalog.names;
    let [request, free, most] =
        [best.request, best.free, best.most_in_one_leaf].map(|it| names.quantity(*resource, it));
    let Some(tree) = view.nodes.tree(flavor) else { return String::new() };
    let domain = match path.len().checked_sub(1) {
        Some(level) => {
            format!("the best {} is {}, which has", tree.spec.levels[level], path.join("/"))
        }
        None => "all of its nodes together have".into(),
    };
    let layout = tree.layout();
    let unmanaged = layout.leaves[layout.under(path)].iter().map(|it| {
        let has = it.nodes.iter().filter_map(|&id| view.nodes.node(id).record.as_ref());
        has.map(|node| node.allocatable.get(*resource)).sum::<i128>()
            - view.nodes.free(&it.leaf, &it.nodes, *resource, Room::Unassigned)
    });
    let unmanaged = match unmanaged.sum() {
        ..=0 => String::new(),
        amount => format!(
            "; pods that have no place from Sluice take {}",
            names.quantity(*resource, amount)
        ),
    };
    let leaf = if tree.is_per_host() {
        "on one node".into()
    } else {
        format!("in one {}", tree.spec.levels[layout.leaf_depth() - 1])
    };
    let resource = names.resources.name(*resource);
    format!(
        "{domain} room for {pods} of {wanted} pods: each needs {request} {resource}, and {free} is free there, at most {most} {leaf}{unmanaged}"
    )
}
