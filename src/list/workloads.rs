//! Workloads, with their owners, submitters, positions in queue and reasons.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use sluice_controllers::model::object::key_of;
use sluice_crds::{Workload, keys};
use sluice_engine::{
    ExpectedStart, Explanation, ObjectKey, State, WorkloadRecord, format_duration,
};

use super::{Args, age};
use crate::cluster::{Cluster, Error, Owner, Snapshot, Target};
use crate::terminal::{self, Items, Table};

const HEADINGS: [&str; 13] = [
    "NAMESPACE",
    "NAME",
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    namespace: String,
    owner: Option<Owner>,
    submitter: Option<String>,
    local_queue: String,
    cluster_queue: Option<String>,
    state: State,
    position: Option<usize>,
    execution_seconds: Option<i64>,
    created: Timestamp,
    #[serde(flatten)]
    expected_start: ExpectedStart,
    reason: String,
}

pub(super) async fn main(cluster: &Cluster, args: &Args) -> Result<(), Error> {
    let chosen = chosen(cluster, args).await?;
    let snapshot = Snapshot::take(cluster, None).await?;
    if args.all_namespaces && !snapshot.sees_every_workload {
        let why = "you may not list workloads in every namespace; leave out -A";
        return Err(Error::Forbidden(why.into()));
    }
    let knows_positions = snapshot.sees_every_workload && snapshot.sees_queues;
    let places =
        if knows_positions { snapshot.engine.queue_positions() } else { Default::default() };
    let mut items = Vec::new();
    for (key, details) in &snapshot.workloads {
        let is_wanted = args.namespace(cluster).is_none_or(|it| *key.namespace == *it)
            && chosen.as_ref().is_none_or(|chosen| chosen.contains(key));
        let Some(record) = snapshot.engine.workload(key).filter(|_| is_wanted) else { continue };
        items.push(Row {
            name: key.name.to_string(),
            namespace: key.namespace.to_string(),
            owner: details.owner.clone(),
            submitter: record.submitter().map(|it| it.user.clone()),
            local_queue: record.queue_name.to_string(),
            cluster_queue: snapshot.engine.cluster_queue_of(key).map(str::to_owned),
            state: record.state(),
            position: places.get(key).map(|place| place.position),
            execution_seconds: execution_seconds(record),
            created: details.created,
            expected_start: ExpectedStart::default(),
            reason: Explanation::of_status(record).summary().to_owned(),
        });
    }
    items.retain(|row| {
        args.shows(row.state)
            && args.local_queue.as_ref().is_none_or(|name| *name == row.local_queue)
            && (args.cluster_queue.is_none() || args.cluster_queue == row.cluster_queue)
    });
    let keys = Vec::from_iter(items.iter().map(|row| ObjectKey::new(&row.namespace, &row.name)));
    let mut starts = snapshot.expected_starts(&keys);
    items
        .iter_mut()
        .zip(&keys)
        .for_each(|(row, key)| row.expected_start = starts.remove(key).unwrap_or_default());
    if !knows_positions && items.iter().any(|row| row.state == State::Pending) {
        terminal::note("Places in line are left out: you may not read every queue and Workload");
    }
    Ok(args.output.print(&Items { items }, |list| text(args, &list.items))?)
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

fn execution_seconds(record: &WorkloadRecord) -> Option<i64> {
    let time_of = |kind| record.true_condition(kind).map(|it| it.last_transition_time.0);
    let end = time_of(keys::FINISHED).unwrap_or_else(Timestamp::now);
    let past = record.status.accumulated_past_execution_time_seconds.map(i64::from);
    let current = time_of(keys::ADMITTED).map(|start| end.duration_since(start).as_secs());
    [past, current].into_iter().flatten().reduce(i64::saturating_add)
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

fn text(args: &Args, rows: &[Row]) -> String {
    let mut table = Table::new(args.columns(&HEADINGS));
    for row in rows {
        table.row(args.columns(&[
            &row.namespace,
            &row.name,
            &row.owner.as_ref().map(|it| it.kind.to_lowercase()).unwrap_or_default(),
            row.owner.as_ref().map_or("", |it| &it.name),
            &row.local_queue,
            row.cluster_queue.as_deref().unwrap_or_default(),
            &row.state.to_string().to_uppercase(),
            &row.position.map(|it| it.to_string()).unwrap_or_default(),
            &row.execution_seconds.map(|it| format_duration(it as f64)).unwrap_or_default(),
            &age(row.created),
            row.submitter.as_deref().unwrap_or_default(),
            &start_text(&row.expected_start),
            &row.reason,
        ]));
    }
    table.text()
}
