//! The v1beta1 schemas, as edits of the v1beta2 ones.
//!
//! The API server checks a write only in the version that it was sent in, so every rule of v1beta2
//! has to hold here too. The fields that v1beta1 never had stay, so that a client which reads an
//! object and writes it back drops none.

use serde_json::{Value, json};

use super::domains::MAX_VALUES;
use super::{
    MAY_STOP_SEARCH_ALIASES, POD_PRIORITY_SOURCE, PRIORITY_SOURCES, REMOVED, RENAMED, rename,
};
use crate::schema::cel::{present, unchanged};

const RULES: &str = "x-kubernetes-validations";

/// The v1beta1 entry of a CRD's `spec.versions`, made from the v1beta2 one.
pub(crate) fn version(kind: &str, mut version: Value) -> Value {
    version["name"] = super::VERSION.into();
    version["storage"] = false.into();
    version["deprecated"] = true.into();
    version["selectableFields"] = Value::Null;
    for column in version["additionalPrinterColumns"].as_array_mut().into_iter().flatten() {
        for (_, parent, old, new) in RENAMED.iter().filter(|it| it.0 == kind) {
            if column["jsonPath"] == format!(".{parent}.{new}") {
                column["jsonPath"] = format!(".{parent}.{old}").into();
            }
        }
    }
    downgrade(kind, &mut version["schema"]["openAPIV3Schema"]);
    version
}

fn downgrade(kind: &str, schema: &mut Value) {
    for (_, parent, old, new) in RENAMED.iter().filter(|it| it.0 == kind) {
        let parent = at(schema, parent);
        rename(parent.get_mut("properties"), new, old);
        for rule in rules(parent) {
            rule["rule"] = rule["rule"].as_str().unwrap_or_default().replace(new, old).into();
        }
    }
    for (_, parent, name) in REMOVED.iter().filter(|it| it.0 == kind) {
        *at(at(schema, parent), name) = json!({
            "description": "Accepted and dropped, since v1beta2 has no such field.",
            "x-kubernetes-preserve-unknown-fields": true,
        });
    }
    match kind {
        "ClusterQueue" => cluster_queue(at(schema, "spec")),
        "MultiKueueCluster" => {
            let source = at(schema, "spec/clusterSource").take();
            *at(schema, "spec") = source;
        }
        "Workload" => {
            priority(schema);
            let assignment = &mut at(schema, "status/admission/podSetAssignments")["items"];
            topology_assignment(at(assignment, "topologyAssignment"));
        }
        _ => {}
    }
}

fn cluster_queue(spec: &mut Value) {
    *at(spec, "admissionChecks") = json!({
        "description": "AdmissionChecks for every flavor. They are stored as admissionChecksStrategy, which they replace.",
        "type": "array",
        "maxItems": 64,
        "x-kubernetes-list-type": "set",
        "items": {"type": "string", "minLength": 1, "maxLength": 316},
    });
    for (field, word) in MAY_STOP_SEARCH_ALIASES {
        if let Value::Array(words) = &mut at(at(spec, "flavorFungibility"), field)["enum"] {
            words.push(word.into());
        }
    }
}

fn priority(workload: &mut Value) {
    let (name, source) = (".spec.priorityClassName", ".spec.priorityClassSource");
    for rule in rules(workload).filter(|rule| rule["fieldPath"] == ".spec.priorityClassRef") {
        let (has, had) = (present("self", name), present("oldSelf", name));
        rule["fieldPath"] = name.into();
        rule["rule"] = json!(format!(
            "({}) && ({has}) == ({had}) && (!({has}) || self{name} == oldSelf{name} || \
             self{source} != '{POD_PRIORITY_SOURCE}') || !({})",
            unchanged(source),
            crate::workload::was_reserved(),
        ));
    }

    let spec = at(workload, "spec");
    for rule in rules(spec).filter(|rule| rule["fieldPath"] == ".priority") {
        rule["rule"] = "!has(self.priorityClassName) || has(self.priority)".into();
        rule["message"] = "must be set when priorityClassName is set".into();
    }
    let class = spec["properties"].as_object_mut().and_then(|it| it.remove("priorityClassRef"));
    *at(spec, "priorityClassName") = at(&mut class.unwrap_or_default(), "name").take();
    *at(spec, "priorityClassSource") = json!({
        "description": "The kind of class that priorityClassName names. If empty, the name is dropped.",
        "type": "string",
        "default": "",
        "enum": [PRIORITY_SOURCES[0].0, PRIORITY_SOURCES[1].0, ""],
    });
}

fn topology_assignment(assignment: &mut Value) {
    assignment["required"] = json!(["levels"]);
    for rule in rules(assignment) {
        let of_slices = rule["rule"].as_str().unwrap_or_default();
        rule["rule"] = format!("!has(self.slices) || {of_slices}").into();
    }
    if let Value::Array(rules) = &mut assignment[RULES] {
        rules.push(json!({
            "rule": "has(self.domains) != has(self.slices)",
            "message": "exactly one of domains and slices must be set",
        }));
    }
    at(assignment, "slices")["description"] =
        "In place of domains, where those would be too many to list.".into();
    *at(assignment, "domains") = json!({
        "description": "The domains that get pods.",
        "type": "array",
        "maxItems": MAX_VALUES,
        "x-kubernetes-list-type": "atomic",
        "items": {"type": "object", "required": ["count", "values"], "properties": {
            "count": {
                "description": "How many pods go to the domain.",
                "type": "integer", "format": "int32", "minimum": 1, "maximum": i32::MAX,
            },
            "values": {
                "description": "The domain's label value at each level.",
                "type": "array", "minItems": 1, "maxItems": 16, "x-kubernetes-list-type": "atomic",
                "items": {"type": "string"},
            },
        }},
    });
}

/// The schema of the field that `path`, with slashes between its names, leads to.
fn at<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    let names = path.split('/').filter(|name| !name.is_empty());
    names.fold(schema, |schema, name| &mut schema["properties"][name])
}

fn rules(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.get_mut(RULES).and_then(Value::as_array_mut).into_iter().flatten()
}
