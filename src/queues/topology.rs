//! `sluice queues --topology`: the free room in each domain.

use sluice_engine::{DomainView, TopologyView};
use sluice_views::Snapshot;

use super::Args;
use crate::cluster::{Cluster, Error};
use crate::terminal::{self, Items, Table};

pub(super) async fn main(cluster: &Cluster, args: &Args) -> Result<(), Error> {
    let mut items = Snapshot::of_nodes(cluster).await?.topologies();
    args.check_resources(items.iter().flat_map(|it| &it.resources))?;
    items.iter_mut().for_each(|it| it.resources.retain(|name| args.shows(name)));
    if items.is_empty() {
        terminal::note("No ResourceFlavor has a Topology");
    }
    Ok(args
        .output
        .print(&Items { items }, |it| Vec::from_iter(it.items.iter().map(text)).join("\n"))?)
}

fn text(flavor: &TopologyView) -> String {
    let resources = flavor.resources.iter().map(|name| format!("FREE {}", terminal::plain(name)));
    let headings =
        Vec::from_iter(["DOMAIN", "LEVEL", "NODES"].map(String::from).into_iter().chain(resources));
    let mut table = Table::new(&Vec::from_iter(headings.iter().map(String::as_str)));
    add_rows(&mut table, flavor, &flavor.all, 0);
    let left_out = flavor
        .left_out
        .iter()
        .map(|(node, why)| terminal::plain(&format!("Node {node} is left out: {why}")) + "\n");
    let overbooked = flavor.overbooked.iter().map(|(domain, lacks)| {
        let lacks =
            Vec::from_iter(lacks.iter().map(|(name, it)| format!("{it} {name}"))).join(", ");
        terminal::plain(&format!(
            "{domain} is overbooked: its allocatable is {lacks} below its use"
        )) + "\n"
    });
    table.text() + &String::from_iter(left_out.chain(overbooked))
}

fn add_rows(table: &mut Table, flavor: &TopologyView, domain: &DomainView, depth: usize) {
    let DomainView { level, name, nodes, allocatable, free, children, .. } = domain;
    let level = level.clone().unwrap_or_else(|| format!("Topology {}", flavor.topology));
    let room = flavor.resources.iter().map(|resource| {
        match free.get(resource).zip(allocatable.get(resource)) {
            Some((free, allocatable)) => format!("{free} of {allocatable}"),
            None => "none".into(),
        }
    });
    let cells = [format!("{}{name}", "  ".repeat(depth)), level, nodes.to_string()];
    table.styled_row(cells.into_iter().chain(room).map(|cell| terminal::plain(&cell)));
    children.iter().for_each(|child| add_rows(table, flavor, child, depth + 1));
}
