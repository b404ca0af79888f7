//! Prints a line each time that a Workload changes state.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Instant;

use anyhow::Result;
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use sluice_crds::Workload;

pub(crate) async fn show(client: Client) -> Result<()> {
    // Untyped, so that whatever a user stores can be shown.
    let workloads = Api::<DynamicObject>::all_with(client, &ApiResource::erase::<Workload>(&()));
    let mut changes =
        pin!(watcher(workloads, Default::default()).default_backoff().applied_objects());
    let started = Instant::now();
    let mut shown = HashMap::new();
    while let Some(change) = changes.next().await {
        let workload = match change {
            Ok(workload) => workload,
            Err(error) => {
                eprintln!("failed to watch Workloads, and will try again: {error}");
                continue;
            }
        };
        let Some((state, detail)) = describe(&workload.data["status"]) else {
            continue;
        };
        if shown.insert(workload.uid(), state) != Some(state) {
            let name =
                format!("{}/{}", workload.namespace().unwrap_or_default(), workload.name_any());
            let detail = detail.replace(char::is_control, " ");
            println!("{:>4}s  {name:<32} {state:<9} {detail}", started.elapsed().as_secs());
        }
    }
    Ok(())
}

/// The state and its reason, once the operator has said anything.
fn describe(status: &Value) -> Option<(&'static str, String)> {
    let conditions = status["conditions"].as_array()?;
    let find =
        |name, value| conditions.iter().find(|it| it["type"] == name && it["status"] == value);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let worker =
        status["clusterName"].as_str().map(|name| format!(", on {name}")).unwrap_or_default();
    let queue =
        || format!("in ClusterQueue {}{worker}", text(&status["admission"]["clusterQueue"]));
    if let Some(finished) = find("Finished", "True") {
        Some(("finished", text(&finished["reason"])))
    } else if let Some(waiting) = find("QuotaReserved", "False") {
        Some(("waiting", text(&waiting["message"])))
    } else if let Some(evicted) = find("Evicted", "True") {
        Some(("evicted", text(&evicted["message"])))
    } else if find("Admitted", "True").is_some() {
        Some(("started", queue()))
    } else {
        find("QuotaReserved", "True").map(|_| ("reserved", queue()))
    }
}
