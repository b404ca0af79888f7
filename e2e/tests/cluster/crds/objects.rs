//! The objects of `objects.yaml`, stored in a cluster.

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use sluice_crds::{API_VERSION, GROUP, VERSION, definitions};

/// The name of every object of `objects.yaml`.
pub(super) const NAME: &str = "full";

pub(super) fn api(client: &Client, kind: &str) -> Result<Api<DynamicObject>> {
    let mut specs = definitions().into_iter().map(|definition| definition.spec);
    let spec = specs.find(|spec| spec.names.kind == kind).context("no such kind")?;
    let gvk = GroupVersionKind::gvk(GROUP, VERSION, kind);
    let resource = ApiResource::from_gvk_with_plural(&gvk, &spec.names.plural);
    Ok(match spec.scope.as_str() {
        "Namespaced" => Api::default_namespaced_with(client.clone(), &resource),
        _ => Api::all_with(client.clone(), &resource),
    })
}

/// Creates `object`, which needs only `kind` and its own fields, and returns what was stored.
pub(super) async fn store(client: &Client, name: &str, mut object: Value) -> Result<Value> {
    let api = api(client, object["kind"].as_str().context("no kind")?)?;
    object["apiVersion"] = API_VERSION.into();
    object["metadata"] = json!({ "name": name });
    let status = object.get("status").map(|status| json!({ "status": status }));
    let mut stored = api.create(&PostParams::default(), &serde_json::from_value(object)?).await?;
    if let Some(status) = status {
        stored = api.patch_status(name, &PatchParams::default(), &Patch::Merge(status)).await?;
    }
    Ok(json!(stored))
}

/// Stores every object, and returns each as it was given and as it was stored.
pub(super) async fn store_all(client: &Client) -> Result<Vec<(Value, Value)>> {
    let mut objects = Vec::new();
    for given in serde_saphyr::from_multiple::<Value>(include_str!("objects.yaml"))? {
        let stored = store(client, NAME, given.clone()).await?;
        objects.push((given, stored));
    }
    Ok(objects)
}

/// The object less the fields that every kind has.
pub(super) fn own_fields(object: &Value) -> Value {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}
