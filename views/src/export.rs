//! A cluster's policy and work, as input for the simulator.

use std::collections::HashSet;

use kube::api::ListParams;
use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::cache::Feed;
use sluice_controllers::prepare::items;
use sluice_crds::config::Configuration;
use sluice_crds::keys;

use crate::api::{Cluster, Error};

/// What the operator makes or records, and the simulation makes anew.
const DERIVED: [&str; 4] = ["PodTemplate", "ProvisioningRequest", "ResourceClaim", "UsageRecord"];

/// One document for each object. What the caller may not read is an error, since a part would give a wrong result.
pub async fn documents(cluster: &Cluster, file: &Configuration) -> Result<Vec<u8>, Error> {
    let config = Config::new(file.clone(), &cluster.job_kinds().await?.unwrap_or_default());
    let (mut text, mut stopped, mut has_topology) = (String::new(), HashSet::new(), false);
    // Workloads come before their owners, and flavors before nodes.
    for Feed { kind, .. } in Feed::all(&config).iter().map(|it| &**it) {
        if DERIVED.contains(&kind.name) || (kind.name == "Node" && !has_topology) {
            continue;
        }
        let params =
            ListParams::default().labels(if kind.name == "Pod" { keys::MANAGED } else { "" });
        let add = &mut |object: &Value| {
            let mut object = object.clone();
            (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.name));
            object["metadata"]["managedFields"].take();
            has_topology |= object["spec"]["topologyName"].is_string();
            if object["spec"]["active"] == false {
                let owners = items(&object["metadata"]["ownerReferences"]);
                stopped.extend(owners.iter().map(|it| it["uid"].clone()));
            } else if stopped.contains(&object["metadata"]["uid"]) {
                object["metadata"]["annotations"][keys::STOP] = json!("true");
            }
            text += &format!("---\n{object}\n");
        };
        match cluster.visit_json(kind, None, params, add).await {
            Err(Error::MissingCrd(_)) if kind.name != "Workload" => {}
            outcome => outcome?,
        }
    }
    Ok(text.into_bytes())
}
