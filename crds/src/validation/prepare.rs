//! A QueuePolicy's prepare step. A fault that got through would show only when a pod is refused.

use k8s_openapi::api::core::v1::{Container, Volume};
use serde_json::{Value, json};

use super::{FieldError, Report, is_dns_label};
use crate::PrepareStep;

/// Each pod and Workload has a copy of the step among its annotations, which may take 256 KiB together.
const MAX_BYTES: usize = 32 * 1024;

/// Checks the step that is at `path`, such as `spec.prepare`.
pub fn prepare_step(step: &PrepareStep, path: &str) -> Vec<FieldError> {
    let mut report = Report::default();
    if json!(step).to_string().len() > MAX_BYTES {
        report.add(path, format!("must have at most {MAX_BYTES} bytes as JSON"));
        return report.0;
    }
    if let Some(shared) = &step.shared_path
        && (!shared.starts_with('/')
            || shared.trim_matches('/').is_empty()
            || shared.contains(':')
            || shared.split('/').any(|part| part == ".."))
    {
        let rule = "must be an absolute path other than /, with no ':' and no '..'";
        report.invalid(format_args!("{path}.sharedPath"), shared, rule);
    }
    for (i, container) in step.init_containers.iter().enumerate() {
        let path = format!("{path}.initContainers[{i}]");
        if let Some(decoded) = report.decode(&path, container) {
            report.unique_name(&path, container, &step.init_containers[..i]);
            report.step_container(&path, &decoded, step);
            report.quantities(&path, container, &mut Vec::new());
            report.requests_within_limits(&path, container);
        }
    }
    for (i, volume) in step.volumes.iter().enumerate() {
        let path = format!("{path}.volumes[{i}]");
        if let Some(decoded) = report.decode::<Volume>(&path, volume) {
            report.unique_name(&path, volume, &step.volumes[..i]);
            report.quantities(&path, volume, &mut Vec::new());
            if decoded.name == PrepareStep::SHARED_VOLUME {
                report.add(format_args!("{path}.name"), "is reserved for the volume at sharedPath");
            }
            report.volume_source(&path, &json!(decoded));
        }
    }
    report.0
}

/// For each common source of a volume, the field that says which one is meant.
const SOURCE_NAMES: [(&str, &str); 5] = [
    ("secret", "secretName"),
    ("configMap", "name"),
    ("persistentVolumeClaim", "claimName"),
    ("hostPath", "path"),
    ("csi", "driver"),
];

impl Report {
    /// `volume` has known fields only, since Kubernetes takes a misspelt source for an emptyDir.
    fn volume_source(&mut self, path: &str, volume: &Value) {
        let sources = volume.as_object().into_iter().flatten().filter(|(key, _)| *key != "name");
        let message = "must have exactly one source, such as secret or configMap";
        self.add_if(sources.count() != 1, path, message);
        for (source, field) in SOURCE_NAMES {
            if volume.get(source).is_some_and(|it| it[field].as_str().is_none_or(str::is_empty)) {
                self.add(format_args!("{path}.{source}.{field}"), "must be set");
            }
        }
    }

    fn unique_name(&mut self, path: &str, item: &Value, earlier: &[Value]) {
        let name = item["name"].as_str().unwrap_or_default();
        let problem = if !is_dns_label(name) {
            "must be a lowercase RFC 1123 label"
        } else if earlier.iter().any(|other| other["name"] == name) {
            "is used twice"
        } else {
            return;
        };
        self.invalid(format_args!("{path}.name"), name, problem);
    }

    fn step_container(&mut self, path: &str, container: &Container, step: &PrepareStep) {
        let lacks_image = container.image.as_deref().is_none_or(|image| image.trim().is_empty());
        self.add_if(lacks_image, format_args!("{path}.image"), "must be set");
        let pull_policy = container.image_pull_policy.as_deref();
        let is_known = matches!(pull_policy, None | Some("Always" | "IfNotPresent" | "Never"));
        let message = "must be Always, IfNotPresent or Never";
        self.add_if(!is_known, format_args!("{path}.imagePullPolicy"), message);
        for (i, variable) in container.env.iter().flatten().enumerate() {
            let path = format_args!("{path}.env[{i}].name");
            self.add_if(variable.name.is_empty(), path, "must be set");
        }
        for (field, is_set) in [
            ("restartPolicy", container.restart_policy.as_deref() == Some("Always")),
            ("lifecycle", container.lifecycle.is_some()),
            ("livenessProbe", container.liveness_probe.is_some()),
            ("readinessProbe", container.readiness_probe.is_some()),
            ("startupProbe", container.startup_probe.is_some()),
        ] {
            let message = "is for sidecars, and a prepare container must succeed before the application starts";
            self.add_if(is_set, format_args!("{path}.{field}"), message);
        }
        let mounts = container.volume_mounts.iter().flatten().enumerate();
        let mounts = mounts.map(|(i, it)| ("volumeMounts", i, &it.name, &it.mount_path));
        let devices = container.volume_devices.iter().flatten().enumerate();
        let devices = devices.map(|(i, it)| ("volumeDevices", i, &it.name, &it.device_path));
        let mut taken = Vec::from_iter(&step.shared_path);
        for (list, i, name, place) in mounts.chain(devices) {
            let path = format!("{path}.{list}[{i}]");
            // Any other volume would be one that the pod's author supplies.
            if !step.volumes.iter().any(|volume| volume["name"] == *name) {
                self.invalid(format_args!("{path}.name"), name, "is not one of the step's volumes");
            }
            let message = "must have a path that neither sharedPath nor another mount has";
            self.add_if(place.is_empty() || taken.contains(&place), path, message);
            taken.push(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(step: Value) -> Vec<String> {
        let faults = prepare_step(&serde_json::from_value(step).unwrap(), "p");
        faults.into_iter().map(|fault| fault.path).collect()
    }

    fn with_container(field: &str, value: Value) -> Value {
        json!({
            "initContainers": [{"name": "fetch", "image": "tool", field: value}],
            "volumes": [{"name": "key", "secret": {"secretName": "store"}}],
            "sharedPath": "/deps",
        })
    }

    #[test]
    fn a_sound_step_passes() {
        for step in [
            json!({}),
            with_container("volumeMounts", json!([{"name": "key", "mountPath": "/key"}])),
            with_container("resources", json!({"requests": {"cpu": 1, "memory": "1Gi"}})),
            with_container("futureField", json!(1)),
        ] {
            assert_eq!(faults(step), [""; 0]);
        }
    }

    #[test]
    fn each_fault_is_reported_at_its_field() {
        for (field, value, path) in [
            ("name", json!("Fetch"), "name"),
            ("image", json!(""), "image"),
            ("command", json!("sh"), "command"),
            ("imagePullPolicy", json!("always"), "imagePullPolicy"),
            ("env", json!([{"value": "1"}]), "env[0].name"),
            (
                "resources",
                json!({"requests": {"cpu": 2}, "limits": {"cpu": "1"}}),
                "resources.requests[cpu]",
            ),
            ("restartPolicy", json!("Always"), "restartPolicy"),
            ("startupProbe", json!({}), "startupProbe"),
            ("resources", json!({"limits": {"cpu": "lots"}}), "resources.limits[cpu]"),
            ("volumeMounts", json!([{"name": "own", "mountPath": "/a"}]), "volumeMounts[0].name"),
            ("volumeMounts", json!([{"name": "key", "mountPath": "/deps"}]), "volumeMounts[0]"),
        ] {
            assert_eq!(
                faults(with_container(field, value)),
                [format!("p.initContainers[0].{path}")]
            );
        }
        let volume = |name| json!({"name": name, "emptyDir": {}});
        for (step, path) in [
            (json!({"sharedPath": "deps"}), "p.sharedPath"),
            (json!({"sharedPath": "/"}), "p.sharedPath"),
            (json!({"volumes": [volume("a"), volume("a")]}), "p.volumes[1].name"),
            (json!({"volumes": [volume(PrepareStep::SHARED_VOLUME)]}), "p.volumes[0].name"),
            (json!({"volumes": [{"name": "a"}]}), "p.volumes[0]"),
            (json!({"volumes": [{"name": "a", "secrets": {}}]}), "p.volumes[0]"),
            (
                json!({"volumes": [{"name": "a", "secret": {"name": "s"}}]}),
                "p.volumes[0].secret.secretName",
            ),
            (with_container("args", json!(["x".repeat(MAX_BYTES)])), "p"),
        ] {
            assert_eq!(faults(step), [path]);
        }
    }
}
