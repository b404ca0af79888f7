//! Keeps a prepare step's volumes and Secrets away from the rest of its pod.

use std::collections::BTreeSet;

use serde_json::Value;
use sluice_crds::PrepareStep;
use sluice_crds::validation::FieldError;

use super::{find_by_name, items};

/// This ConfigMap is public, and part of every pod's service-account volume.
const ROOT_CA: Source<'static> = (CONFIG_MAP, "kube-root-ca.crt");
const CONFIG_MAP: &str = "ConfigMap";
const SECRET: &str = "Secret";

/// The kind and name of an object that a volume or a variable draws on.
type Source<'a> = (&'static str, &'a str);

/// The ways in which a pod's `spec`, with or without the step applied, reaches what is private to the step.
pub(crate) fn faults(step: &PrepareStep, spec: &Value) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let mut refuse = |path: String, message: String| faults.push(FieldError { path, message });
    let private = private_sources(step);
    let private_use = |holder: &Value| {
        let (kind, name) = sources(holder).into_iter().find(|source| private.contains(source))?;
        Some(format!("{kind} {name:?} is only for the queue's prepare step"))
    };
    for (path, volume) in others(spec, "volumes", &step.volumes) {
        private_use(volume).into_iter().for_each(|message| refuse(path.clone(), message));
    }
    let containers = others(spec, "initContainers", &step.init_containers)
        .chain(others(spec, "containers", &[]))
        .chain(others(spec, "ephemeralContainers", &[]));
    for (path, container) in containers {
        for list in ["volumeMounts", "volumeDevices", "env", "envFrom"] {
            for (i, item) in items(&container[list]).iter().enumerate() {
                let volume = match list {
                    "env" | "envFrom" => &item["valueFrom"]["fileKeyRef"]["volumeName"],
                    _ => &item["name"],
                };
                let problem = if find_by_name(&step.volumes, volume).is_some() {
                    Some(format!("the volume {volume} is only for the queue's prepare step"))
                } else if hides_shared_path(step, item) {
                    Some("its path is where the queue's prepare step puts its files".to_owned())
                } else {
                    private_use(item)
                };
                problem.into_iter().for_each(|it| refuse(format!("{path}.{list}[{i}]"), it));
            }
        }
    }
    faults
}

/// The items of a list in `spec` that are not the step's. Their paths have names in place of
/// indexes, which the step's own items shift.
fn others<'a>(
    spec: &'a Value,
    list: &'a str,
    of_step: &'a [Value],
) -> impl Iterator<Item = (String, &'a Value)> {
    let others =
        items(&spec[list]).iter().filter(|it| find_by_name(of_step, &it["name"]).is_none());
    others.map(move |item| (format!("spec.{list}[{:.64}]", item["name"].to_string()), item))
}

fn hides_shared_path(step: &PrepareStep, mount: &Value) -> bool {
    let paths = mount["mountPath"].as_str().zip(step.shared_path.as_deref());
    mount["name"] != PrepareStep::SHARED_VOLUME
        && paths.is_some_and(|(own, shared)| own.trim_matches('/') == shared.trim_matches('/'))
}

/// A ConfigMap that only feeds the step's variables, such as proxy settings, is anyone's to use.
fn private_sources(step: &PrepareStep) -> BTreeSet<Source<'_>> {
    let variables = step.init_containers.iter().flat_map(sources);
    let secrets = variables.filter(|(kind, _)| *kind == SECRET);
    step.volumes.iter().flat_map(sources).chain(secrets).filter(|it| *it != ROOT_CA).collect()
}

/// Finds sources by field names at any depth, which the many kinds of volume share.
fn sources(value: &Value) -> Vec<Source<'_>> {
    let mut found: Vec<_> = items(value).iter().flat_map(sources).collect();
    for (key, field) in value.as_object().into_iter().flatten() {
        let (kind, name) = match key.as_str() {
            "secretName" => (SECRET, field),
            "secret" | "secretRef" | "secretKeyRef" | "nodePublishSecretRef" => {
                (SECRET, &field["name"])
            }
            "configMap" | "configMapRef" | "configMapKeyRef" => (CONFIG_MAP, &field["name"]),
            "claimName" => ("PersistentVolumeClaim", field),
            "secretProviderClass" => ("SecretProviderClass", field),
            _ => ("", &Value::Null),
        };
        match name.as_str() {
            Some(name) => found.push((kind, name)),
            None => found.extend(sources(field)),
        }
    }
    found
}
