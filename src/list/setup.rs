//! Queues and flavors. Their JSON is the objects as they are stored.

use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;
use sluice_crds::{ClusterQueue, GROUP, LocalQueue, ResourceFlavor, keys};
use sluice_views::Typed;

use super::listing::{Format, Item, Listing};
use super::{Args, age};
use crate::cluster::{Cluster, Error};

pub(super) async fn cluster_queues(cluster: &Cluster, args: &Args) -> Result<Listing, Error> {
    let headings = [
        "COHORT",
        "PENDING WORKLOADS",
        "ADMITTED WORKLOADS",
        "ACTIVE",
        "AGE",
        "STRATEGY",
        "STOP POLICY",
    ];
    listing(args, cluster.list(None, args.params()).await?, &headings, |queue: &ClusterQueue| {
        let status = queue.status.clone().unwrap_or_default();
        let is_active =
            status.conditions.iter().any(|it| it.type_ == keys::ACTIVE && it.status == "True");
        vec![
            queue.spec.cohort_name.clone().unwrap_or_default(),
            status.pending_workloads.to_string(),
            status.admitted_workloads.to_string(),
            is_active.to_string(),
            age_of(queue),
            format!("{:?}", queue.spec.queueing_strategy),
            format!("{:?}", queue.spec.stop_policy),
        ]
    })
}

pub(super) async fn local_queues(cluster: &Cluster, args: &Args) -> Result<Listing, Error> {
    let mut queues = cluster.list::<LocalQueue>(args.namespace(cluster), args.params()).await?;
    queues.retain(|it| args.cluster_queue.is_none() || it.spec.cluster_queue == args.cluster_queue);
    let headings =
        ["CLUSTERQUEUE", "PENDING WORKLOADS", "ADMITTED WORKLOADS", "AGE", "STOP POLICY"];
    listing(args, queues, &headings, |queue| {
        let status = queue.status.clone().unwrap_or_default();
        vec![
            queue.spec.cluster_queue.clone().unwrap_or_default(),
            status.pending_workloads.to_string(),
            status.admitted_workloads.to_string(),
            age_of(queue),
            format!("{:?}", queue.spec.stop_policy),
        ]
    })
}

pub(super) async fn flavors(cluster: &Cluster, args: &Args) -> Result<Listing, Error> {
    let flavors = cluster.list::<ResourceFlavor>(None, args.params()).await?;
    listing(args, flavors, &["NODE LABELS", "AGE", "TOPOLOGY"], |flavor| {
        let labels = flavor.spec.node_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let topology = flavor.spec.topology_name.clone().unwrap_or_default();
        vec![labels.collect::<Vec<_>>().join(", "), age_of(flavor), topology]
    })
}

fn age_of(object: &impl ResourceExt) -> String {
    object.creation_timestamp().map(|time| age(time.0)).unwrap_or_default()
}

/// The columns after `AGE` are those of `-o wide`.
fn listing<K: Typed + Serialize>(
    args: &Args,
    objects: Vec<K>,
    headings: &[&'static str],
    cells: impl Fn(&K) -> Vec<String>,
) -> Result<Listing, Error> {
    let narrow =
        headings.split_inclusive(|it| *it == "AGE").next().filter(|_| args.output != Format::Wide);
    let headings = narrow.unwrap_or(headings).to_vec();
    let item = |mut object: K| {
        object.meta_mut().managed_fields = None;
        let cells = cells(&object).into_iter().take(headings.len()).collect();
        Item {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            cells,
            data: json!(object),
        }
    };
    let items = objects.into_iter().map(item).collect();
    Ok(Listing { kind: format!("{}.{GROUP}", K::KIND.to_lowercase()), headings, items })
}
