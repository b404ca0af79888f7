//! The scheduling gates of a pod spec.

use serde_json::{Value, json};

use crate::model::Rule;
use crate::model::field::Field;
use crate::prepare::items;

/// A Job's gate has the name of the annotation that asks for it.
pub(super) const ELASTIC: &str = sluice_crds::keys::ELASTIC_JOB;
pub(super) const ADMISSION: &str = sluice_crds::keys::ADMISSION_GATE;
pub(super) const TOPOLOGY: &str = sluice_crds::keys::TOPOLOGY_GATE;

/// The pod spec at this dotted path has the gate.
pub(super) fn has(spec: &'static str, gate: &'static str) -> Rule {
    Field::at(spec).key("schedulingGates").has_item(&[("name", gate)])
}

/// A merge patch after which the spec has this gate beside its own.
pub(super) fn adding(spec: &Value, gate: &str) -> Value {
    let (listed, ours) = (items(&spec["schedulingGates"]), json!({"name": gate}));
    let missing = (!listed.contains(&ours)).then_some(ours);
    json!({"schedulingGates": listed.iter().cloned().chain(missing).collect::<Value>()})
}
