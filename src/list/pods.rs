//! The pods of one job.

use serde_json::json;
use sluice_views::Target;
use sluice_views::pods::{self, PodRow};

use super::listing::{Format, Item, Listing};
use super::{Args, age};
use crate::cluster::{Cluster, Error};

pub(super) async fn list(cluster: &Cluster, args: &Args) -> Result<Listing, Error> {
    let target = Target::resolve(cluster, args.job.as_deref().unwrap_or_default()).await?;
    let mut headings = vec!["READY", "STATUS", "RESTARTS", "AGE"];
    headings.extend((args.output == Format::Wide).then_some("NODE"));
    let item = |pod: PodRow| {
        let cells = [
            format!("{}/{}", pod.ready, pod.containers),
            pod.status.clone(),
            pod.restarts.to_string(),
            pod.created.map(age).unwrap_or_default(),
            pod.node.clone().unwrap_or_default(),
        ];
        Item {
            data: json!(pod),
            namespace: pod.namespace,
            name: pod.name,
            cells: cells[..headings.len()].into(),
        }
    };
    let items =
        pods::of(cluster, &target, args.selector.as_deref()).await?.into_iter().map(item).collect();
    Ok(Listing { kind: "pod".into(), headings, items })
}
