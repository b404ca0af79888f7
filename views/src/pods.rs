//! The pods of a job, at whatever depth it makes them.

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::core::{ObjectMeta, Selector};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sluice_controllers::model::object::{Kind, controller};
use sluice_controllers::prepare::items;
use sluice_crds::{Workload, keys};

use crate::api::{Cluster, Error, if_allowed, if_found};
use crate::target::Target;

/// Its fields are the JSON of `sluice list pods`.
#[derive(Clone, PartialEq, Serialize)]
pub struct PodRow {
    pub name: String,
    pub namespace: String,
    /// As `kubectl get pods` words it.
    pub status: String,
    pub ready: usize,
    pub containers: usize,
    pub restarts: u64,
    pub node: Option<String>,
    pub created: Option<Timestamp>,
}

/// `labels` is a selector that they must match too.
pub async fn of(
    cluster: &Cluster,
    target: &Target,
    labels: Option<&str>,
) -> Result<Vec<PodRow>, Error> {
    let found = target.find(cluster).await?;
    let (mut owners, mut workloads, mut job) =
        (found.owners, found.workloads, Some((target.kind, target.name.clone())));
    if let Some(metadata) = found.metadata.filter(|_| target.kind == Kind::of::<Workload>()) {
        let references = metadata.owner_references.unwrap_or_default();
        let kinds = [Kind::of::<Job>(), Kind::of::<StatefulSet>()];
        job = references.iter().find_map(|it| {
            Some((kinds.into_iter().find(|kind| kind.is_target_of(it))?, it.name.clone()))
        });
        owners.extend(references.into_iter().map(|it| it.uid));
        workloads.extend(metadata.annotations.and_then(|mut it| it.remove(keys::SLICE_NAME)));
    }
    let own = match job.filter(|(kind, _)| matches!(kind.group, "apps" | "batch")) {
        Some((kind, name)) => selector_of(cluster, kind, &name).await?,
        None => None,
    };
    let selector = Vec::from_iter(own.as_deref().into_iter().chain(labels)).join(",");
    let mut rows = Vec::new();
    let add = &mut |pod: &Value| {
        let metadata = ObjectMeta::deserialize(&pod["metadata"]).unwrap_or_default();
        let uids = metadata.uid.iter().chain(controller(&metadata).map(|it| &it.uid));
        let maps = [&metadata.annotations, &metadata.labels].into_iter().flatten();
        let mut names = maps
            .flat_map(|it| [keys::WORKLOAD, keys::POD_GROUP_NAME].map(|key| it.get(key)))
            .flatten();
        if uids.into_iter().any(|it| owners.contains(it)) || names.any(|it| workloads.contains(it))
        {
            rows.push(PodRow::new(&metadata, pod));
        }
    };
    let params = ListParams::default().labels(&selector);
    cluster.visit_json(Kind::of::<Pod>(), Some(&cluster.namespace), params, add).await?;
    Ok(rows)
}

/// Spares a list of every pod in the namespace.
async fn selector_of(cluster: &Cluster, kind: &Kind, name: &str) -> Result<Option<String>, Error> {
    let job = if_found(if_allowed(cluster.get_json(kind, Some(&cluster.namespace), name).await))?;
    let selector =
        job.flatten().and_then(|it| LabelSelector::deserialize(&it["spec"]["selector"]).ok());
    Ok(selector
        .and_then(|it| Selector::try_from(it).ok())
        .filter(|it| !it.selects_all())
        .map(|it| it.to_string()))
}

impl PodRow {
    fn new(metadata: &ObjectMeta, pod: &Value) -> Self {
        let (spec, status) = (&pod["spec"], &pod["status"]);
        let (init, main) =
            (items(&status["initContainerStatuses"]), items(&status["containerStatuses"]));
        let trouble = |it: &Value| {
            let (waiting, ended) = (&it["state"]["waiting"], &it["state"]["terminated"]);
            let failed = ended["reason"].as_str().filter(|_| ended["exitCode"] != 0);
            waiting["reason"]
                .as_str()
                .filter(|it| *it != "PodInitializing")
                .or(failed)
                .map(str::to_owned)
        };
        let word = match status["phase"].as_str().unwrap_or("Pending") {
            "Succeeded" => "Completed".into(),
            "Pending" | "Running" if metadata.deletion_timestamp.is_some() => "Terminating".into(),
            _ if !items(&spec["schedulingGates"]).is_empty() => "SchedulingGated".into(),
            phase => (init.iter().find_map(trouble).map(|it| format!("Init:{it}")))
                .or_else(|| main.iter().find_map(trouble))
                .unwrap_or_else(|| status["reason"].as_str().unwrap_or(phase).into()),
        };
        Self {
            name: metadata.name.clone().unwrap_or_default(),
            namespace: metadata.namespace.clone().unwrap_or_default(),
            status: word,
            ready: main.iter().filter(|it| it["ready"] == true).count(),
            containers: items(&spec["containers"]).len(),
            restarts: main
                .iter()
                .filter_map(|it| it["restartCount"].as_u64())
                .fold(0, u64::saturating_add),
            node: spec["nodeName"].as_str().map(str::to_owned),
            created: metadata.creation_timestamp.as_ref().map(|it| it.0),
        }
    }
}
