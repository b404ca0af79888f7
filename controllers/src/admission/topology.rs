//! The topology annotations of a pod template.

use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::config::Configuration;
use sluice_crds::keys::{
    POD_SET_GROUP_NAME as GROUP, POD_SET_PREFERRED_TOPOLOGY as PREFERRED,
    POD_SET_REQUIRED_TOPOLOGY as REQUIRED, POD_SET_SLICE_REQUIRED_TOPOLOGY as SLICE_LEVEL,
    POD_SET_SLICE_REQUIRED_TOPOLOGY_CONSTRAINTS as CONSTRAINTS, POD_SET_SLICE_SIZE as SLICE_SIZE,
    POD_SET_UNCONSTRAINED_TOPOLOGY as UNCONSTRAINED,
};
use sluice_crds::validation::{FieldError, is_label_key};

use super::{Faults, annotation, fault, parse_bool};

#[derive(Deserialize)]
struct Constraint {
    topology: String,
    size: i32,
}

/// Whether the pod asks for a place in a topology.
pub(super) fn is_requested(pod: &DynamicObject) -> bool {
    let keys = [REQUIRED, PREFERRED, UNCONSTRAINED, SLICE_LEVEL, CONSTRAINTS];
    keys.into_iter().any(|key| annotation(pod, key).is_some())
}

/// Checks the `annotations` of the template whose metadata is at `path`, for `pod_count` pods.
pub(super) fn faults(path: &str, annotations: &Value, pod_count: i64) -> Vec<FieldError> {
    let mut faults = Vec::new();
    let at = |key: &str| format!("{path}.annotations[{key}]");
    let get = |key: &str| annotations[key].as_str();
    let has = |key: &str| get(key).is_some();

    let mut modes = [REQUIRED, PREFERRED, UNCONSTRAINED].into_iter().filter(|key| has(key));
    if let (Some(first), Some(second)) = (modes.next(), modes.next()) {
        faults.push(fault(at(second), format!("must not be combined with {first}")));
    }
    for key in [REQUIRED, PREFERRED, SLICE_LEVEL] {
        faults.add_if(!get(key).is_none_or(is_label_key), at(key), "must be a label key");
    }
    let is_no_bool = get(UNCONSTRAINED).is_some_and(|value| parse_bool(value).is_none());
    faults.add_if(is_no_bool, at(UNCONSTRAINED), "must be true or false");

    for (key, partner) in [(SLICE_LEVEL, SLICE_SIZE), (SLICE_SIZE, SLICE_LEVEL)] {
        faults.add_if(has(partner) && !has(key), at(key), format!("must be set when {partner} is"));
    }
    let is_size = |text: &str| text.parse().is_ok_and(|size| (1..=pod_count).contains(&size));
    let message = format!("must be an integer from 1 to the pod count, {pod_count}");
    faults.add_if(!get(SLICE_SIZE).is_none_or(is_size), at(SLICE_SIZE), message);
    let has_slices = has(SLICE_LEVEL) || has(SLICE_SIZE);
    let message = format!("must not be combined with {SLICE_LEVEL} or {SLICE_SIZE}");
    faults.add_if(has(CONSTRAINTS) && has_slices, at(CONSTRAINTS), message);
    if let Some(Err(message)) = get(CONSTRAINTS).map(|json| check_constraints(json, pod_count)) {
        faults.push(fault(at(CONSTRAINTS), message));
    }

    if let Some(group) = get(GROUP) {
        faults.add_if(group.parse::<i64>().is_ok(), at(GROUP), "must not be a number");
        let is_sliced = has_slices || has(CONSTRAINTS);
        faults.add_if(is_sliced, at(GROUP), "must not be combined with slices");
        let has_level = has(REQUIRED) || has(PREFERRED);
        faults.add_if(!has_level, at(GROUP), format!("needs {REQUIRED} or {PREFERRED}"));
    }
    faults
}

pub(super) fn layers_fault(
    config: &Configuration,
    path: &str,
    annotations: &Value,
) -> Option<FieldError> {
    let is_refused =
        !config.features().has_layers_of_slices && annotations[CONSTRAINTS].is_string();
    is_refused.then(|| {
        fault(
            format_args!("{path}.annotations[{CONSTRAINTS}]"),
            "the TASMultiLayerTopology feature gate must be enabled to use this annotation",
        )
    })
}

/// An elastic job's later pods could not be promised a place beside its first.
pub(super) fn elastic_faults(path: &str, annotations: &Value) -> Vec<FieldError> {
    let asked = [REQUIRED, PREFERRED].into_iter().filter(|key| annotations[key].is_string());
    let message = "cannot be set on an elastic job";
    asked.map(|key| fault(format_args!("{path}.annotations[{key}]"), message)).collect()
}

fn check_constraints(json: &str, pod_count: i64) -> Result<(), String> {
    let constraints: Vec<Constraint> = serde_json::from_str(json).map_err(|error| {
        format!("must be a JSON list of objects with a topology and a size: {error}")
    })?;
    if !(1..=3).contains(&constraints.len()) {
        return Err("must have from 1 to 3 entries".to_owned());
    }
    for (index, Constraint { topology, size }) in constraints.iter().enumerate() {
        let outer = &constraints[..index];
        let problem = if !is_label_key(topology) {
            "topology must be a label key".to_owned()
        } else if outer.iter().any(|outer| outer.topology == *topology) {
            "topology repeats an earlier level".to_owned()
        } else if !(1..=pod_count).contains(&i64::from(*size)) {
            format!("size must be from 1 to the pod count, {pod_count}")
        } else if outer.last().is_some_and(|outer| outer.size % size != 0) {
            "size must divide the size before it".to_owned()
        } else {
            continue;
        };
        return Err(format!("entry {index}: {problem}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn layers(layers: &[(&str, i32)]) -> Value {
        let entries: Vec<_> =
            layers.iter().map(|(level, size)| json!({"topology": level, "size": size})).collect();
        json!({CONSTRAINTS: json!(entries).to_string()})
    }

    #[test]
    fn well_formed_requests_pass() {
        for annotations in [
            Value::Null,
            json!({UNCONSTRAINED: "True"}),
            json!({REQUIRED: "example.com/rack", GROUP: "pair"}),
            json!({PREFERRED: "block", SLICE_LEVEL: "rack", SLICE_SIZE: "8"}),
            layers(&[("block", 8), ("rack", 4), ("host", 1)]),
        ] {
            assert_eq!(faults("m", &annotations, 8), []);
        }
    }

    #[test]
    fn each_malformed_request_is_refused_at_its_annotation() {
        for (annotations, key, fragment) in [
            (json!({REQUIRED: "a", UNCONSTRAINED: "true"}), UNCONSTRAINED, "combined"),
            (json!({PREFERRED: "a b"}), PREFERRED, "label key"),
            (json!({UNCONSTRAINED: "yes"}), UNCONSTRAINED, "true or false"),
            (json!({SLICE_LEVEL: "a"}), SLICE_SIZE, "must be set"),
            (json!({SLICE_SIZE: "1"}), SLICE_LEVEL, "must be set"),
            (json!({SLICE_LEVEL: "a", SLICE_SIZE: "9"}), SLICE_SIZE, "pod count, 8"),
            (
                json!({SLICE_LEVEL: "a", SLICE_SIZE: "1", CONSTRAINTS: "[]"}),
                CONSTRAINTS,
                "combined",
            ),
            (json!({CONSTRAINTS: "{"}), CONSTRAINTS, "JSON"),
            (layers(&[]), CONSTRAINTS, "1 to 3"),
            (layers(&[("a", 4), ("a", 2)]), CONSTRAINTS, "repeats"),
            (layers(&[("a", 4), ("b", 0)]), CONSTRAINTS, "from 1"),
            (layers(&[("a", 4), ("b", 3)]), CONSTRAINTS, "divide"),
            (json!({REQUIRED: "a", GROUP: "7"}), GROUP, "number"),
            (
                json!({REQUIRED: "a", GROUP: "g", SLICE_LEVEL: "b", SLICE_SIZE: "1"}),
                GROUP,
                "slices",
            ),
            (json!({GROUP: "g"}), GROUP, "needs"),
        ] {
            let found = faults("m", &annotations, 8);
            assert_eq!(found[0].path, format!("m.annotations[{key}]"), "{annotations}");
            assert!(found[0].message.contains(fragment), "{found:?}");
        }
    }
}
