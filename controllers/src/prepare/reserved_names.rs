//! Finds the containers and volumes of a manifest that use a prepare step's names and are not the step's.

use serde::Deserialize;
use serde_json::Value;
use sluice_crds::validation::FieldError;
use sluice_crds::{PrepareStep, Quantity};

use super::{find_by_name, items};
use crate::model::field::Faults;

/// The fields that the API server and LimitRanges fill in.
const DEFAULTED: [&str; 15] = [
    "apiVersion",
    "cpu",
    "defaultMode",
    "divisor",
    "ephemeral-storage",
    "expirationSeconds",
    "imagePullPolicy",
    "limits",
    "memory",
    "protocol",
    "requests",
    "resources",
    "terminationMessagePath",
    "type",
    "volumeMode",
];
const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";

/// The containers and volumes in a pod's `spec` that have a name of the step's and are something else.
pub(crate) fn conflicts(step: &PrepareStep, spec: &Value) -> Vec<FieldError> {
    let (containers, volumes) = (step.pod_containers(), step.pod_volumes());
    let mut faults = Vec::new();
    for (list, genuine) in
        [("initContainers", &containers), ("containers", &containers), ("volumes", &volumes)]
    {
        for (i, item) in items(&spec[list]).iter().enumerate() {
            let name = &item["name"];
            let Some(genuine) = find_by_name(genuine, name) else { continue };
            let is_other = list == "containers" || !is_stored_form(item, genuine);
            let message = format_args!(
                "{name} belongs to the queue's prepare step, and cannot be supplied or altered; remove or rename it"
            );
            faults.add_if(is_other, format_args!("spec.{list}[{i}]"), message);
        }
    }
    faults
}

/// Whether the API server could have made `stored` of `sent`.
fn is_stored_form(stored: &Value, sent: &Value) -> bool {
    match (stored, sent) {
        (Value::Object(left), Value::Object(right)) => left.keys().chain(right.keys()).all(|key| {
            (sent[key].is_null() && DEFAULTED.contains(&key.as_str()))
                || is_stored_form(&stored[key], &sent[key])
        }),
        (Value::Array(_), _) | (_, Value::Array(_)) => {
            let is_token = |it: &Value| {
                it["name"].as_str().is_some_and(|it| it.starts_with(TOKEN_VOLUME_PREFIX))
            };
            let stored: Vec<_> = items(stored).iter().filter(|it| !is_token(it)).collect();
            stored.len() == items(sent).len()
                && stored.iter().zip(items(sent)).all(|(stored, sent)| is_stored_form(stored, sent))
        }
        (Value::Null, _) => sent.is_null() || *sent == false || *sent == 0 || *sent == "",
        _ => {
            let [left, right] = [stored, sent].map(|it| Quantity::deserialize(it).ok());
            stored == sent || (left.is_some() && left == right)
        }
    }
}
