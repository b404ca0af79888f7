//! Why a job waits or fails.

mod warnings;

use k8s_openapi::api::core::v1::Pod;
use serde::Serialize;
use sluice_controllers::model::object::Kind;
use sluice_controllers::{log_lines, pods_with_log_lines};
use sluice_crds::config::Configuration;
use sluice_crds::keys;
use sluice_engine::{Explanation, ObjectKey, State};

use crate::api::{Cluster, Error};
use crate::snapshot::Snapshot;
use crate::target::Target;

/// How many of a Deployment's Workloads the text output explains.
pub const MAX_SHOWN: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    /// The Workloads that wait or fail come first.
    pub workloads: Vec<Explanation>,
    /// The last log lines of failed containers, which only pods hold.
    pub logs: Vec<String>,
    /// A cause that is in no Workload's status.
    pub note: Option<String>,
    pub left_out: Vec<String>,
}

pub async fn answer(
    cluster: &Cluster,
    target: Target,
    config: Option<Configuration>,
) -> Result<Answer, Error> {
    let found = target.find(cluster).await?;
    let mut snapshot = Snapshot::take(cluster, config).await?;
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
            snapshot
                .explain(key, &|_| true)?
                .with_expected_start(starts.remove(key).unwrap_or_default()),
        )
    };
    let workloads = keys.iter().filter_map(explained).collect();
    let records = keys.iter().take(MAX_SHOWN).filter_map(|key| snapshot.engine.workload(key));
    let failures = records.filter_map(|record| record.true_condition(keys::PODS_FAILING));
    let failures = Vec::from_iter(failures.map(|it| it.message.clone()));
    let logs = read_logs(cluster, &failures, &mut snapshot.left_out).await?;
    Ok(Answer {
        workloads,
        logs,
        kind: target.kind.name.to_owned(),
        name: target.name,
        namespace: cluster.namespace.clone(),
        note,
        left_out: snapshot.left_out,
    })
}

/// Reads the pods that the messages of `PodsFailing` point to. A deleted pod's log lines are lost.
pub async fn read_logs(
    cluster: &Cluster,
    failures: &[String],
    left_out: &mut Vec<String>,
) -> Result<Vec<String>, Error> {
    let mut logs = Vec::new();
    for name in failures.iter().flat_map(|message| pods_with_log_lines(message)) {
        match cluster.get_json(Kind::of::<Pod>(), Some(&cluster.namespace), name).await {
            Ok(pod) => logs.extend(log_lines(&pod)),
            Err(Error::Forbidden(_)) => left_out.push(format!("pod {name}")),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(logs)
}
