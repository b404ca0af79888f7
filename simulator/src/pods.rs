//! Pods as Kubernetes' controllers make them.

use serde_json::{Value, json};
use sluice_controllers::memory::key_of;
use sluice_controllers::prepare::items;
use sluice_crds::keys;

pub(crate) fn is_gated(pod: &Value) -> bool {
    items(&pod["spec"]["schedulingGates"]).iter().any(|gate| gate["name"] == keys::ADMISSION_GATE)
}

/// A pod as the owner would make it. `None` for a kind that makes none, and for a Job whose pods name no queue of their own.
pub(crate) fn pod_of(owner: &Value) -> Option<Value> {
    let names_queue = |it: &Value| it["metadata"]["labels"][keys::QUEUE_NAME].is_string();
    let kind = match &*key_of(owner).0 {
        "Deployment" => "ReplicaSet",
        "StatefulSet" => "StatefulSet",
        "Job" if names_queue(&owner["spec"]["template"]) => "Job",
        _ => return None,
    };
    let (own, mut pod) = (&owner["metadata"], owner["spec"]["template"].clone());
    let parent = json!({"apiVersion": owner["apiVersion"], "kind": kind, "name": own["name"], "uid": own["uid"], "controller": true});
    let metadata = json!({
        "name": own["name"],
        "namespace": own["namespace"],
        "ownerReferences": [parent],
        "annotations": {keys::SUBMITTER: own["annotations"][keys::SUBMITTER]},
    });
    json_patch::merge(&mut pod, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
    Some(pod)
}
