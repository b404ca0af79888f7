//! `sluice queues`: the quota of each cohort and ClusterQueue, and who uses it.

mod topology;

use std::collections::BTreeMap;

use anstyle::AnsiColor;
use serde::Serialize;
use sluice_crds::{Quantity, ResourceList};
use sluice_engine::{QuotaNodeView, QuotaRow};

use crate::cluster::{Cluster, Error, Snapshot};
use crate::terminal::{self, Items, Output, Table, plain, styled};

const BAR_WIDTH: f64 = 20.0;
const PARTS: [(&str, &str, AnsiColor); 4] = [
    ("█", "used", AnsiColor::Green),
    ("▒", "borrowed", AnsiColor::Yellow),
    ("-", "lent", AnsiColor::Cyan),
    ("·", "free", AnsiColor::BrightBlack),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show who uses each queue. With -n, only in that namespace
    #[arg(long, value_name = "WHOM")]
    by: Option<By>,
    /// Show the free room in each domain of the flavors that have a topology
    #[arg(long, conflicts_with = "by")]
    topology: bool,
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

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct UserRow {
    cluster_queue: String,
    user: String,
    running: usize,
    waiting: usize,
    resources: ResourceList,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    if args.topology {
        return topology::main(cluster, &args.output).await;
    }
    if args.by.is_some() {
        let items = by_user(cluster, args.all_namespaces || !cluster.is_namespace_given).await?;
        return Ok(args.output.print(&Items { items }, |it| users_text(&it.items))?);
    }
    let items = Snapshot::of_queues(cluster).await?.quota_trees();
    if items.is_empty() {
        terminal::note("There are no ClusterQueues");
    }
    Ok(args.output.print(&Items { items }, |it| trees_text(&it.items))?)
}

async fn by_user(cluster: &Cluster, is_everywhere: bool) -> Result<Vec<UserRow>, Error> {
    let snapshot = Snapshot::take(cluster, None).await?;
    if is_everywhere && !snapshot.sees_every_workload {
        let own = &cluster.namespace;
        terminal::note(&format!("Only the namespace {own} is counted: you may read no other"));
    }
    let keys = snapshot.workloads.keys();
    let keys = keys.filter(|key| is_everywhere || *key.namespace == cluster.namespace);
    let records = keys.filter_map(|key| snapshot.engine.workload(key));
    let mut rows = BTreeMap::new();
    for record in records.filter(|it| it.active && !it.is_finished()) {
        let is_running = record.reservation().is_some();
        let cluster_queue =
            snapshot.engine.cluster_queue_of(&record.key).unwrap_or_default().to_owned();
        let user = record.user().to_owned();
        let key = (cluster_queue.clone(), user.clone());
        let row = rows.entry(key).or_insert(UserRow { cluster_queue, user, ..UserRow::default() });
        *(if is_running { &mut row.running } else { &mut row.waiting }) += 1;
        for (resource, amount) in snapshot.engine.charge(&record.key).filter(|_| is_running) {
            let total = row.resources.entry(resource.to_owned()).or_insert(Quantity::ZERO);
            *total = total.saturating_add(amount);
        }
    }
    Ok(rows.into_values().collect())
}

fn users_text(rows: &[UserRow]) -> String {
    let mut table = Table::new(&["CLUSTERQUEUE", "USER", "RUNNING", "WAITING", "USES"]);
    for row in rows {
        let uses: Vec<_> =
            row.resources.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
        let [running, waiting] = [row.running, row.waiting].map(|it| it.to_string());
        table.row(&[&row.cluster_queue, &row.user, &running, &waiting, &uses.join(" ")]);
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
