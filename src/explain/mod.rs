//! `sluice explain`: why a job waits or fails.

mod warnings;

use std::path::PathBuf;

use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;
use sluice_controllers::model::object::Kind;
use sluice_controllers::{log_lines, pods_with_log_lines};
use sluice_crds::keys;
use sluice_engine::{Explanation, ObjectKey, State};

use crate::cluster::{Cluster, Error, Snapshot, TargetArgs};
use crate::terminal::{BOLD, Output, Table, plain, styled};

/// How many of a Deployment's Workloads the text output explains.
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
    /// The Workloads that wait or fail come first.
    workloads: Vec<Explanation>,
    /// The last log lines of failed containers, which only pods hold.
    logs: Vec<String>,
    /// A cause that is in no Workload's status.
    note: Option<String>,
    left_out: Vec<String>,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    let target = args.target.resolve(cluster).await?;
    let found = target.find(cluster).await?;
    let mut snapshot = Snapshot::take(cluster, args.config.as_deref()).await?;
    let mut keys: Vec<_> =
        found.workloads.iter().map(|name| ObjectKey::new(&cluster.namespace, name)).collect();
    let is_healthy = |key: &ObjectKey| {
        let record = snapshot.engine.workload(key);
        record.is_some_and(|it| {
            it.state() == State::Admitted && it.true_condition(keys::PODS_FAILING).is_none()
        })
    };
    keys.sort_by_key(is_healthy);
    let is_unexplained = keys.is_empty() || (found.is_held && keys.iter().all(is_healthy));
    let note = match &found.metadata {
        Some(metadata) if is_unexplained => {
            Some(warnings::cause(cluster, &snapshot.config, &found, metadata).await?)
        }
        Some(metadata) if !keys.iter().all(is_healthy) => {
            let record = keys.first().and_then(|key| snapshot.engine.workload(key));
            let conditions = record.iter().flat_map(|it| &it.status.conditions);
            let last_transition = conditions.map(|it| it.last_transition_time.0).max();
            warnings::failing_write(cluster, metadata, last_transition).await?
        }
        None if keys.is_empty() => {
            let why = format!("no Workload stands for {target}, and you may not read that itself");
            return Err(Error::Request(why));
        }
        _ => None,
    };
    let mut starts = snapshot.expected_starts(&keys);
    let explained = |key| {
        Some(
            explain(&mut snapshot, key)?
                .with_expected_start(starts.remove(key).unwrap_or_default()),
        )
    };
    let workloads = keys.iter().filter_map(explained).collect();
    let logs = read_logs(cluster, &mut snapshot, &keys).await?;
    let answer = Answer {
        workloads,
        logs,
        kind: target.kind.name.to_owned(),
        name: target.name,
        namespace: cluster.namespace.clone(),
        note,
        left_out: snapshot.left_out,
    };
    Ok(args.output.print(&answer, Answer::text)?)
}

/// Reads the pods that the first Workloads' failures point to. A deleted pod's log lines are lost.
async fn read_logs(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    keys: &[ObjectKey],
) -> Result<Vec<String>, Error> {
    let records = keys.iter().take(MAX_SHOWN).filter_map(|key| snapshot.engine.workload(key));
    let failures = records.filter_map(|record| record.true_condition(keys::PODS_FAILING));
    let mut logs = Vec::new();
    for name in failures.flat_map(|failure| pods_with_log_lines(&failure.message)) {
        match cluster.get_json(Kind::of::<Pod>(), Some(&cluster.namespace), name).await {
            Ok(pod) => logs.extend(log_lines(&pod)),
            Err(Error::Forbidden(_)) => snapshot.left_out.push(format!("pod {name}")),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(logs)
}

/// If the snapshot is incomplete, the engine's explanation is used only where the Workload's status agrees.
fn explain(snapshot: &mut Snapshot, key: &ObjectKey) -> Option<Explanation> {
    let Snapshot { engine, workloads, left_out, .. } = snapshot;
    let full = engine.explain(key, &|record| Snapshot::name_in(workloads, record))?;
    let is_trusted = left_out.is_empty() || (snapshot.sees_queues && full.agrees_with_status());
    Some(match (is_trusted, snapshot.sees_every_workload) {
        (true, true) => full,
        (true, false) => full.without_position(),
        (false, _) => Explanation::of_status(engine.workload(key)?),
    })
}

impl Answer {
    fn text(&self) -> String {
        let title = styled(BOLD, &format!("{} {}/{}", self.kind, self.namespace, self.name));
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
        format!("{title}\n{}", table.text())
    }
}
