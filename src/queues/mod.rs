//! `sluice queues`: the quota of each cohort and ClusterQueue, and who uses it.

mod topology;

use std::collections::BTreeSet;

use anstyle::AnsiColor;
use sluice_crds::Quantity;
use sluice_engine::{QuotaNodeView, QuotaRow};
use sluice_views::holders::{self, UserRow};
use sluice_views::{Snapshot, workloads};

use crate::cluster::{Cluster, Error};
use crate::terminal::{self, Items, Output, Table, plain, styled};

const BAR_WIDTH: f64 = 20.0;
const PARTS: [(&str, &str, AnsiColor); 4] = [
    ("█", "used", AnsiColor::Green),
    ("▒", "borrowed", AnsiColor::Yellow),
    ("-", "lent", AnsiColor::Cyan),
    ("·", "free", AnsiColor::BrightBlack),
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  sluice queues --resource nvidia.com/gpu --by user")]
pub(crate) struct Args {
    /// Show who uses each queue. With -n, only in that namespace
    #[arg(long, value_name = "WHOM")]
    by: Option<By>,
    /// Show the free room in each domain of the flavors that have a topology
    #[arg(long, conflicts_with = "by")]
    topology: bool,
    /// Show only these resources
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    resource: Vec<String>,
    /// Count every namespace, even with -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    User,
}

impl Args {
    fn shows(&self, resource: &String) -> bool {
        self.resource.is_empty() || self.resource.contains(resource)
    }

    /// A misspelt name would otherwise look like a resource that nobody uses.
    fn check_resources<'a>(
        &self,
        known: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Error> {
        let known = BTreeSet::from_iter(known.into_iter().map(String::as_str));
        let Some(name) = self.resource.iter().find(|it| !known.contains(it.as_str())) else {
            return Ok(());
        };
        let known = Vec::from_iter(known).join(", ");
        Err(Error::Request(format!(
            "no queue here has quota for {name:?}; there is quota for: {known}"
        )))
    }

    fn check_against(&self, roots: &[QuotaNodeView]) -> Result<(), Error> {
        self.check_resources(roots.iter().flat_map(|it| &it.resources).map(|it| &it.resource))
    }

    fn narrow(&self, nodes: &mut Vec<QuotaNodeView>) {
        nodes.retain_mut(|node| {
            node.resources.retain(|it| self.shows(&it.resource));
            self.narrow(&mut node.children);
            self.resource.is_empty() || !node.resources.is_empty()
        });
    }
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    if args.topology {
        return topology::main(cluster, &args).await;
    }
    if args.by.is_some() {
        let items = by_user(cluster, &args).await?;
        return Ok(args.output.print(&Items { items }, |it| users_text(&it.items))?);
    }
    let mut items = Snapshot::of_queues(cluster).await?.quota_trees();
    args.check_against(&items)?;
    args.narrow(&mut items);
    if items.is_empty() {
        terminal::note("There are no ClusterQueues");
    }
    Ok(args.output.print(&Items { items }, |it| trees_text(&it.items))?)
}

async fn by_user(cluster: &Cluster, args: &Args) -> Result<Vec<UserRow>, Error> {
    let is_everywhere = args.all_namespaces || !cluster.is_namespace_given;
    let snapshot = Snapshot::take(cluster, None).await?;
    if is_everywhere && !snapshot.sees_every_workload {
        let own = &cluster.namespace;
        terminal::note(&format!("Only the namespace {own} is counted: you may read no other"));
    }
    if snapshot.sees_queues {
        args.check_against(&snapshot.engine.quota_trees())?;
    }
    let mut rows =
        workloads::rows(&snapshot, |key| is_everywhere || *key.namespace == cluster.namespace);
    rows.retain_mut(|row| {
        row.resources.retain(|name, _| args.shows(name));
        args.resource.is_empty() || !row.resources.is_empty()
    });
    Ok(holders::by_user(&rows))
}

fn users_text(rows: &[UserRow]) -> String {
    let mut table = Table::new(&["CLUSTERQUEUE", "USER", "RUNNING", "WAITING", "USES"]);
    for row in rows {
        let [running, waiting] = [row.running, row.waiting].map(|it| it.to_string());
        table.row(&[
            &row.cluster_queue,
            &row.user,
            &running,
            &waiting,
            &terminal::amounts(&row.resources),
        ]);
    }
    table.text()
}

fn trees_text(roots: &[QuotaNodeView]) -> String {
    if roots.is_empty() {
        return String::new();
    }
    let mut table = Table::new(&[
        "NAME", "WAITING", "FLAVOR", "RESOURCE", "QUOTA", "USED", "BORROWED", "FREE", "",
    ]);
    let mut remarks = String::new();
    for root in roots {
        add_rows(&mut table, &mut remarks, root, "", "");
    }
    let legend = PARTS
        .map(|(mark, meaning, colour)| format!("{} {meaning}", styled(colour.on_default(), mark)));
    format!("{}\n{}\n{remarks}", table.text(), legend.join("   "))
}

/// `branch` is the tree-drawing prefix of the node's first row, and `trunk` that of the rows below it.
fn add_rows(
    table: &mut Table,
    remarks: &mut String,
    node: &QuotaNodeView,
    branch: &str,
    trunk: &str,
) {
    let mut heading = [format!("{branch}{}", node.name), node.waiting.to_string()];
    if let Some(why) = &node.inactive {
        heading[0].push_str(" (inactive)");
        remarks.push_str(&(plain(&format!("{} is inactive: {why}", node.name)) + "\n"));
    }
    if node.resources.is_empty() {
        table.row(&[&heading[0], &heading[1], "", "", "", "", "", "", ""]);
    }
    for line in &node.resources {
        let below = format!("{trunk}{}", if node.children.is_empty() { "" } else { "│" });
        let own = std::mem::replace(&mut heading, [below, String::new()]);
        let names = own.iter().chain([&line.flavor, &line.resource]);
        let amounts = [line.quota, line.used, line.borrowed, line.free].map(|it| it.to_string());
        table.styled_row(names.map(|name| plain(name)).chain(amounts).chain([bar(line)]));
    }
    for (child, place) in node.children.iter().zip(1..) {
        let (branch, below) =
            if place == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        add_rows(table, remarks, child, &format!("{trunk}{branch}"), &format!("{trunk}{below}"));
    }
}

fn bar(line: &QuotaRow) -> String {
    let [quota, used, borrowed, free] =
        [line.quota, line.used, line.borrowed, line.free].map(Quantity::to_f64);
    let whole = (quota + borrowed).max(used);
    // Rounding the ends of the parts, and not their lengths, keeps every bar equally long.
    let ends = [used - borrowed, used, whole - free, whole]
        .map(|end| (end / whole * BAR_WIDTH).ceil() as usize);
    let starts = [0].into_iter().chain(ends);
    let lengths = starts.zip(ends).map(|(start, end)| end.saturating_sub(start));
    let parts = PARTS.into_iter().zip(lengths);
    parts.map(|((mark, _, colour), len)| styled(colour.on_default(), &mark.repeat(len))).collect()
}
