//! Queues and flavors. Their JSON is the objects as they are stored.

use kube::ResourceExt;
use serde::Serialize;
use sluice_crds::{ClusterQueue, LocalQueue, ResourceFlavor, keys};

use super::{Args, age};
use crate::cluster::{Cluster, Error, Typed};
use crate::terminal::{Items, Table};

pub(super) async fn cluster_queues(cluster: &Cluster, args: &Args) -> Result<(), Error> {
    let headings = ["NAME", "COHORT", "PENDING WORKLOADS", "ADMITTED WORKLOADS", "ACTIVE"];
    print(args, cluster.list(None, args.params()).await?, &headings, |queue: &ClusterQueue| {
        let status = queue.status.clone().unwrap_or_default();
        let is_active =
            status.conditions.iter().any(|it| it.type_ == keys::ACTIVE && it.status == "True");
        vec![
            queue.name_any(),
            queue.spec.cohort_name.clone().unwrap_or_default(),
            status.pending_workloads.to_string(),
            status.admitted_workloads.to_string(),
            is_active.to_string(),
        ]
    })
}

pub(super) async fn local_queues(cluster: &Cluster, args: &Args) -> Result<(), Error> {
    let mut queues = cluster.list::<LocalQueue>(args.namespace(cluster), args.params()).await?;
    queues.retain(|it| args.cluster_queue.is_none() || it.spec.cluster_queue == args.cluster_queue);
    let headings = ["NAMESPACE", "NAME", "CLUSTERQUEUE", "PENDING WORKLOADS", "ADMITTED WORKLOADS"];
    print(args, queues, args.columns(&headings), |queue| {
        let status = queue.status.clone().unwrap_or_default();
        let cells = [
            queue.name_any(),
            queue.spec.cluster_queue.clone().unwrap_or_default(),
            status.pending_workloads.to_string(),
            status.admitted_workloads.to_string(),
        ];
        queue.namespace().filter(|_| args.all_namespaces).into_iter().chain(cells).collect()
    })
}

pub(super) async fn flavors(cluster: &Cluster, args: &Args) -> Result<(), Error> {
    let flavors = cluster.list::<ResourceFlavor>(None, args.params()).await?;
    print(args, flavors, &["NAME", "NODE LABELS"], |flavor| {
        let labels = flavor.spec.node_labels.iter().map(|(key, value)| format!("{key}={value}"));
        vec![flavor.name_any(), labels.collect::<Vec<_>>().join(", ")]
    })
}

fn print<K: Typed + Serialize>(
    args: &Args,
    mut items: Vec<K>,
    headings: &[&str],
    cells: impl Fn(&K) -> Vec<String>,
) -> Result<(), Error> {
    items.iter_mut().for_each(|item| item.meta_mut().managed_fields = None);
    Ok(args.output.print(&Items { items }, |list| {
        let mut table = Table::new(&[headings, &["AGE"]].concat());
        for item in &list.items {
            let mut cells = cells(item);
            cells.extend(item.creation_timestamp().map(|time| age(time.0)));
            table.row(&cells.iter().map(String::as_str).collect::<Vec<_>>());
        }
        table.text()
    })?)
}
