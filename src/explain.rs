//! `sluice explain`: why a job waits or fails.

use std::path::PathBuf;

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::ListParams;
use kube::core::ObjectMeta;
use serde::Serialize;
use sluice_controllers::{log_lines, pods_with_log_lines};
use sluice_crds::keys;
use sluice_engine::{Explanation, ObjectKey, State};

use crate::cluster::{Cluster, Error, Snapshot, TargetArgs, if_allowed};
use crate::terminal::{BOLD, Output, Table, plain, styled};

/// Of a Deployment's Workloads, this many are spelt out for people.
const MAX_SHOWN: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    output: Output,
    /// The operator's Configuration file [default: the one in the cluster, if you may read it]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    kind: String,
    name: String,
    namespace: String,
    /// Those that wait or fail come first.
    workloads: Vec<Explanation>,
    /// The last log lines of failed containers, which only pods hold.
    logs: Vec<String>,
    /// What no Workload says.
    note: Option<String>,
    left_out: Vec<String>,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    let target = args.target.parse()?;
    let found = target.find(cluster).await?;
    let mut snapshot = Snapshot::take(cluster, args.config.as_deref()).await?;
    let mut keys: Vec<_> =
        found.workloads.iter().map(|name| ObjectKey::new(&cluster.namespace, name)).collect();
    let is_well = |key: &ObjectKey| {
        let record = snapshot.engine.workload(key);
        record.is_some_and(|it| {
            it.state() == State::Admitted && it.holding(keys::PODS_FAILING).is_none()
        })
    };
    keys.sort_by_key(is_well);
    let is_unexplained = keys.is_empty() || (found.is_gated && keys.iter().all(is_well));
    let note = match &found.metadata {
        Some(metadata) if is_unexplained => {
            Some(complaint(cluster, metadata, keys.is_empty()).await?)
        }
        None if keys.is_empty() => {
            return Err(Error::Request(format!(
                "no Workload stands for {target}, and you may not read that itself"
            )));
        }
        _ => None,
    };
    let workloads = keys.iter().filter_map(|key| explain(&mut snapshot, key)).collect();
    let logs = read_logs(cluster, &mut snapshot, &keys).await?;
    let answer = Answer {
        workloads,
        logs,
        kind: format!("{:?}", target.kind),
        name: target.name,
        namespace: cluster.namespace.clone(),
        note,
        left_out: snapshot.left_out,
    };
    Ok(args.output.print(&answer, Answer::text)?)
}

/// Reads the pods that the first Workloads' failures point to. One that is gone has taken its lines along.
async fn read_logs(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    keys: &[ObjectKey],
) -> Result<Vec<String>, Error> {
    let records = keys.iter().take(MAX_SHOWN).filter_map(|key| snapshot.engine.workload(key));
    let failures = records.filter_map(|record| record.holding(keys::PODS_FAILING));
    let mut logs = Vec::new();
    for name in failures.flat_map(|failure| pods_with_log_lines(&failure.message)) {
        match cluster.get::<Pod>(Some(&cluster.namespace), name).await {
            Ok(pod) => logs.extend(log_lines(&serde_json::json!(pod))),
            Err(Error::Forbidden(_)) => snapshot.left_out.push(format!("pod {name}")),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(logs)
}

/// An engine that lacks part of the picture is believed only where the status bears it out.
fn explain(snapshot: &mut Snapshot, key: &ObjectKey) -> Option<Explanation> {
    let Snapshot { engine, workloads, left_out, .. } = snapshot;
    let full = engine.explain(key, &|record| Snapshot::name_in(workloads, record))?;
    let is_believed = left_out.is_empty() || (snapshot.sees_queues && full.agrees_with_status());
    Some(match (is_believed, snapshot.sees_every_workload) {
        (true, true) => full,
        (true, false) => full.without_place(),
        (false, _) => Explanation::of_status(engine.workload(key)?),
    })
}

/// What the operator last told the object itself.
async fn complaint(
    cluster: &Cluster,
    object: &ObjectMeta,
    lacks_workload: bool,
) -> Result<String, Error> {
    let uid = object.uid.as_deref().unwrap_or_default();
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid},source=sluice"));
    let events = if_allowed(cluster.list::<Event>(Some(&cluster.namespace), params).await)?;
    let complaints = events.into_iter().flatten().filter(|it| {
        it.type_.as_deref() == Some("Warning") || it.reason.as_deref() == Some("Waiting")
    });
    let latest = complaints.max_by_key(|it| it.last_timestamp.clone()).and_then(|it| it.message);
    let is_labelled = object.labels.iter().any(|labels| labels.contains_key(keys::QUEUE_NAME));
    Ok(latest.unwrap_or_else(|| match (lacks_workload, is_labelled) {
        (false, _) => "The pod is still gated, although its Workload is admitted".into(),
        (true, false) => format!("It is in no queue, since it lacks the label {}", keys::QUEUE_NAME),
        (true, true) => "It has no Workload: it has no pods to run, its group is incomplete, its kind or namespace is not managed, or Sluice is not running".into(),
    }))
}

impl Answer {
    fn text(&self) -> String {
        let mut text =
            styled(BOLD, &format!("{} {}/{}", self.kind, self.namespace, self.name)) + "\n";
        let mut table = Table::default();
        let mut line = |heading: &str, text: &str| {
            table.styled_row([format!("  {}", styled(BOLD, heading)), plain(text)]);
        };
        for (index, workload) in self.workloads.iter().take(MAX_SHOWN).enumerate() {
            if index > 0 {
                line("", "");
            }
            workload.lines().iter().for_each(|(heading, text)| line(heading, text));
        }
        if let Some(more @ 1..) = self.workloads.len().checked_sub(MAX_SHOWN) {
            line("More", &format!("{more} more Workloads, which -o json shows"));
        }
        for (index, text) in self.logs.iter().flat_map(|log| log.lines().enumerate()) {
            line(if index == 0 { "Log" } else { "" }, text);
        }
        self.note.iter().for_each(|note| line("Note", note));
        if !self.left_out.is_empty() {
            line("Left out", &format!("you may not read {}", self.left_out.join("; ")));
        }
        text.push_str(&table.text());
        text
    }
}
