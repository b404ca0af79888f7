//! The scheduling gates of a pod spec.

use serde_json::{Value, json};

/// A Job's gate has the name of the annotation that asks for it.
pub(super) const ELASTIC: &str = sluice_crds::keys::ELASTIC_JOB;
pub(super) const ADMISSION: &str = sluice_crds::keys::ADMISSION_GATE;

pub(super) fn has(spec: &Value, gate: &str) -> bool {
    listed(spec).any(|listed| listed["name"] == gate)
}

/// A merge patch after which the spec has this gate beside its own.
pub(super) fn adding(spec: &Value, gate: &str) -> Value {
    let missing = (!has(spec, gate)).then(|| json!({"name": gate}));
    json!({"schedulingGates": listed(spec).cloned().chain(missing).collect::<Value>()})
}

fn listed(spec: &Value) -> impl Iterator<Item = &Value> {
    spec["schedulingGates"].as_array().into_iter().flatten()
}
