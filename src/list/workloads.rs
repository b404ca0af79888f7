//! Workloads, with their owners, submitters, positions in queue and reasons.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::json;
use sluice_controllers::model::object::key_of;
use sluice_crds::{GROUP, Workload};
use sluice_engine::{ExpectedStart, ObjectKey, State, format_duration};
use sluice_views::workloads::{self, Row};
use sluice_views::{Snapshot, Target};

use super::listing::{Format, Item, Listing};
use super::{Args, age};
use crate::cluster::{Cluster, Error};
use crate::terminal;

const HEADINGS: [&str; 11] = [
    "JOB TYPE",
    "JOB NAME",
    "LOCALQUEUE",
    "CLUSTERQUEUE",
    "STATUS",
    "POSITION IN QUEUE",
    "EXEC TIME",
    "AGE",
    "SUBMITTER",
    "EXPECTED START",
    "REASON",
];
const WIDE: [&str; 3] = ["PRIORITY", "FLAVORS", "RESOURCES"];

pub(super) async fn list(
    cluster: &Cluster,
    args: &Args,
    snapshot: &Snapshot,
    is_first: bool,
) -> Result<Listing, Error> {
    if args.all_namespaces && !snapshot.sees_every_workload {
        return Err(Error::Request(
            "you may not list workloads in every namespace; leave out -A".into(),
        ));
    }
    let chosen = chosen(cluster, args).await?;
    let mut rows = workloads::rows(snapshot, |key| {
        args.namespace(cluster).is_none_or(|it| *key.namespace == *it)
            && chosen.as_ref().is_none_or(|chosen| chosen.contains(key))
    });
    rows.retain(|row| {
        args.shows(row.state)
            && args.local_queue.as_ref().is_none_or(|name| *name == *row.local_queue)
            && args.user.as_ref().is_none_or(|name| *name == row.user())
            && (args.cluster_queue.is_none() || args.cluster_queue == row.cluster_queue)
    });
    if args.output != Format::Name {
        let mut starts = snapshot.expected_starts(&Vec::from_iter(rows.iter().map(Row::key)));
        rows.iter_mut()
            .for_each(|it| it.expected_start = starts.remove(&it.key()).unwrap_or_default());
    }
    if is_first && !snapshot.knows_positions() && rows.iter().any(|row| row.state == State::Pending)
    {
        terminal::note("Places in line are left out: you may not read every queue and Workload");
    }
    let headings = [&HEADINGS[..], if args.output == Format::Wide { &WIDE } else { &[] }].concat();
    let item = |row: &Row| Item {
        namespace: row.namespace.to_string(),
        name: row.name.to_string(),
        cells: cells(row).into_iter().take(headings.len()).collect(),
        data: json!(row),
    };
    Ok(Listing {
        kind: format!("workload.{GROUP}"),
        items: rows.iter().map(item).collect(),
        headings,
    })
}

/// The Workloads that match `--selector` and `--for`, if either is given.
async fn chosen(cluster: &Cluster, args: &Args) -> Result<Option<BTreeSet<ObjectKey>>, Error> {
    let mut chosen = None;
    if args.selector.is_some() {
        let keys = chosen.insert(BTreeSet::new());
        let add = |it: Workload| keys.extend([key_of(&it.metadata)]);
        cluster.visit(args.namespace(cluster), args.params(), add).await?;
    }
    if let Some(job) = &args.job {
        let names = Target::resolve(cluster, job).await?.find(cluster).await?.workloads;
        let keys = names.iter().map(|name| ObjectKey::new(&cluster.namespace, name));
        chosen =
            Some(keys.filter(|key| chosen.as_ref().is_none_or(|it| it.contains(key))).collect());
    }
    Ok(chosen)
}

fn start_text(ExpectedStart { time, kind, reason }: &ExpectedStart) -> String {
    match time.zip(*kind) {
        Some((time, kind)) => format!(
            "in {} ({kind})",
            format_duration(Timestamp::now().duration_until(time).as_secs() as f64)
        ),
        None => reason.as_ref().map(|_| "unknown".into()).unwrap_or_default(),
    }
}

fn cells(row: &Row) -> [String; HEADINGS.len() + WIDE.len()] {
    [
        row.owner.as_ref().map(|it| it.kind.to_lowercase()).unwrap_or_default(),
        row.owner.as_ref().map(|it| it.name.clone()).unwrap_or_default(),
        row.local_queue.to_string(),
        row.cluster_queue.clone().unwrap_or_default(),
        row.state.to_string().to_uppercase(),
        row.position.map(|it| it.to_string()).unwrap_or_default(),
        row.execution_seconds.map(|it| format_duration(it as f64)).unwrap_or_default(),
        age(row.created),
        row.submitter.clone().unwrap_or_default(),
        start_text(&row.expected_start),
        row.reason.clone(),
        row.priority.to_string(),
        Vec::from_iter(row.flavors.iter().map(String::as_str)).join(","),
        terminal::amounts(&row.resources),
    ]
}
