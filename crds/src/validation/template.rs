//! Pod templates, which the API server stores without looking inside.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::Deserialize;
use serde_json::Value;

use super::Report;
use crate::{PodTemplate, Quantity};

impl Report {
    pub(super) fn template(&mut self, path: &str, template: &PodTemplate) {
        let Some(decoded) = self.decode::<PodTemplateSpec>(path, &template.0) else { return };

        self.metadata(&format!("{path}.metadata"), decoded.metadata.unwrap_or_default());

        let spec = decoded.spec.unwrap_or_default();
        let message = "must have at least one container";
        self.add_if(spec.containers.is_empty(), format_args!("{path}.spec.containers"), message);
        for (field, containers) in [
            ("initContainers", spec.init_containers.unwrap_or_default()),
            ("containers", spec.containers),
        ] {
            for (i, container) in containers.iter().enumerate() {
                let path = format_args!("{path}.spec.{field}[{i}].name");
                self.add_if(container.name.is_empty(), path, "must be set");
            }
        }
        self.quantities(path, &template.0, &mut Vec::new());
    }

    pub(super) fn requests_within_limits(&mut self, path: &str, container: &Value) {
        let resources = &container["resources"];
        for (name, request) in resources["requests"].as_object().into_iter().flatten() {
            let amounts = [request, &resources["limits"][name]].map(Quantity::deserialize);
            let is_extended = name.contains('/') && !name.contains("kubernetes.io/");
            let message = match amounts {
                [Ok(request), Ok(limit)] if request > limit => "must not be above its limit",
                [Ok(request), limit] if is_extended && limit.as_ref().ok() != Some(&request) => {
                    "must equal its limit, as for every extended resource"
                }
                _ => continue,
            };
            self.add(format_args!("{path}.resources.requests[{}]", name.escape_debug()), message);
        }
    }

    /// k8s-openapi takes any string for a quantity, so quantities are found and parsed here.
    pub(super) fn quantities<'a>(&mut self, path: &str, value: &'a Value, keys: &mut Vec<&'a str>) {
        if is_quantity(keys) {
            match Quantity::deserialize(value) {
                Ok(quantity) => self.not_negative(path, quantity),
                Err(error) => self.add(path, error),
            }
            let is_reserved = keys.last() == Some(&"pods");
            self.add_if(is_reserved, path, "the key pods is reserved for counting pods");
        } else if let Value::Array(items) = value {
            for (i, item) in items.iter().enumerate() {
                self.quantities(&format!("{path}[{i}]"), item, keys);
            }
        } else if let Value::Object(fields) = value {
            for (key, field) in fields.iter().filter(|(_, field)| !field.is_null()) {
                let path = if is_resource_list(keys) {
                    format!("{path}[{}]", key.escape_debug())
                } else {
                    format!("{path}.{}", key.escape_debug())
                };
                keys.push(key);
                self.quantities(&path, field, keys);
                keys.pop();
            }
        }
    }
}

/// Whether two templates mean the same. A client that decodes a template and sends it back may
/// respell its quantities, and add or drop empty fields.
pub(super) fn equivalent(a: &PodTemplate, b: &PodTemplate) -> bool {
    same(&a.0, &b.0, &mut Vec::new())
}

fn same<'a>(a: &'a Value, b: &'a Value, keys: &mut Vec<&'a str>) -> bool {
    if a == b {
        return true;
    }
    if is_quantity(keys) {
        let (a, b) = (Quantity::deserialize(a), Quantity::deserialize(b));
        return matches!((a, b), (Ok(a), Ok(b)) if a == b);
    }
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b, keys))
        }
        (Value::Object(left), Value::Object(right)) => {
            let only_right = right.keys().filter(|key| !left.contains_key(*key));
            left.keys().chain(only_right).all(|key| {
                keys.push(key);
                let is_same = same(&a[key], &b[key], keys);
                keys.pop();
                is_same
            })
        }
        _ => is_empty(a) && is_empty(b),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_empty),
        _ => false,
    }
}

/// `keys` are the field names from the template's root down, without list indexes.
fn is_quantity(keys: &[&str]) -> bool {
    match keys {
        [.., "emptyDir", "sizeLimit"] | [.., "resourceFieldRef", "divisor"] => true,
        [parents @ .., _] => is_resource_list(parents),
        [] => false,
    }
}

fn is_resource_list(keys: &[&str]) -> bool {
    matches!(keys, [.., "resources", "requests" | "limits"] | ["spec", "overhead"])
}
