use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Containers and volumes are kept as JSON, so that fields of a newer Kubernetes survive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrepareStep {
    /// Containers that run in this order, before the pod's own init containers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "objects")]
    pub init_containers: Vec<Value>,
    /// Volumes that only those containers may mount.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "objects")]
    pub volumes: Vec<Value>,
    /// Where every container of the pod mounts one more, empty, volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_path: Option<String>,
}

impl PrepareStep {
    /// The name of the volume at `sharedPath`.
    pub const SHARED_VOLUME: &str = "sluice-shared";

    /// Gives a pod's `spec` whichever of the step's containers, volumes and mounts it lacks. They
    /// are known by name, so a pod that has the step, with whatever defaults, stays as it is.
    pub fn apply(&self, spec: &mut Value) {
        add_missing(spec, "initContainers", self.pod_containers(), InsertAt::First);
        add_missing(spec, "volumes", self.pod_volumes(), InsertAt::Last);
        for container in containers(spec) {
            add_missing(container, "volumeMounts", self.shared_mount(), InsertAt::Last);
        }
    }

    /// Undoes [`apply`](Self::apply).
    pub fn remove(&self, spec: &mut Value) {
        remove_where(spec, "initContainers", |it| has_name_of(&self.init_containers, it));
        let volumes = self.pod_volumes();
        remove_where(spec, "volumes", |it| has_name_of(&volumes, it));
        let shared = self.shared_mount();
        for container in containers(spec) {
            remove_where(container, "volumeMounts", |it| Some(it) == shared.as_ref());
        }
    }

    /// The step's containers as a pod is given them.
    pub fn pod_containers(&self) -> Vec<Value> {
        let mut containers = self.init_containers.clone();
        for container in containers.iter_mut().filter(|container| container.is_object()) {
            container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
            add_missing(container, "volumeMounts", self.shared_mount(), InsertAt::Last);
        }
        containers
    }

    /// The step's volumes, and the shared one.
    pub fn pod_volumes(&self) -> Vec<Value> {
        let shared = json!({"name": Self::SHARED_VOLUME, "emptyDir": {}});
        self.volumes.iter().cloned().chain(self.shared_path.is_some().then_some(shared)).collect()
    }

    fn shared_mount(&self) -> Option<Value> {
        Some(json!({"name": Self::SHARED_VOLUME, "mountPath": self.shared_path.as_ref()?}))
    }
}

enum InsertAt {
    First,
    Last,
}

fn has_name_of(list: &[Value], item: &Value) -> bool {
    list.iter().any(|listed| listed["name"] == item["name"])
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(key, _)| matches!(key.as_str(), "initContainers" | "containers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

fn add_missing(
    holder: &mut Value,
    list: &str,
    wanted: impl IntoIterator<Item = Value>,
    place: InsertAt,
) {
    let present = holder[list].as_array().cloned().unwrap_or_default();
    let missing: Vec<_> = wanted.into_iter().filter(|it| !has_name_of(&present, it)).collect();
    if holder.is_object() && !missing.is_empty() {
        holder[list] = match place {
            InsertAt::First => [missing, present].concat().into(),
            InsertAt::Last => [present, missing].concat().into(),
        };
    }
}

fn remove_where(holder: &mut Value, list: &str, is_unwanted: impl Fn(&Value) -> bool) {
    if let Some(items) = holder.get_mut(list).and_then(Value::as_array_mut) {
        items.retain(|item| !is_unwanted(item));
    }
}

fn objects(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 16,
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step() -> PrepareStep {
        PrepareStep {
            init_containers: vec![json!({"name": "fetch", "futureField": 1})],
            volumes: vec![json!({"name": "key", "secret": {"secretName": "store"}})],
            shared_path: Some("/deps".to_owned()),
        }
    }

    #[test]
    fn the_step_comes_first_once_and_every_container_mounts_the_shared_path() {
        let mut spec =
            json!({"initContainers": [{"name": "own"}], "containers": [{"name": "main"}]});
        let shared = json!([{"name": "sluice-shared", "mountPath": "/deps"}]);
        let prepared = json!({
            "initContainers": [
                {
                    "name": "fetch",
                    "futureField": 1,
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    "volumeMounts": shared,
                },
                {"name": "own", "volumeMounts": shared},
            ],
            "containers": [{"name": "main", "volumeMounts": shared}],
            "volumes": [step().volumes[0], {"name": "sluice-shared", "emptyDir": {}}],
        });
        for _ in 0..2 {
            step().apply(&mut spec);
            assert_eq!(spec, prepared);
        }
        step().remove(&mut spec);
        assert_eq!(spec["initContainers"], json!([{"name": "own", "volumeMounts": []}]));
        assert_eq!(spec["volumes"], json!([]));
    }

    #[test]
    fn what_is_no_pod_spec_is_left_alone() {
        for before in [json!(null), json!("text"), json!([1])] {
            let mut spec = before.clone();
            step().apply(&mut spec);
            step().remove(&mut spec);
            assert_eq!(spec, before);
        }
    }
}
