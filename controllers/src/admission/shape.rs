//! The shape of a pod: the fields of its spec that decide what it is charged and where it fits.

use serde_json::{Map, Value, json};
use sluice_crds::Quantity;

use crate::model::digest::short_sha256;

const WHOLE_FIELDS: [&str; 8] = [
    "affinity",
    "nodeSelector",
    "overhead",
    "priority",
    "resourceClaims",
    "runtimeClassName",
    "tolerations",
    "topologySpreadConstraints",
];

/// The name that Kueue gives to the pod set of this spec, so that a member made by either operator
/// can replace one made by the other.
pub(super) fn role_hash(spec: &Value) -> String {
    let shape = json!({"spec": shape(spec, Value::clone)});
    short_sha256(&go_json("", &shape), 8)
}

/// The fields in which two shapes differ. `1Gi` and `1073741824` do not.
pub(super) fn differences(new: &Value, old: &Value) -> Vec<String> {
    let [new, old] = [new, old].map(|spec| shape(spec, by_value));
    let only_old = old.keys().filter(|key| !new.contains_key(*key));
    (new.keys().chain(only_old)).filter(|key| new.get(*key) != old.get(*key)).cloned().collect()
}

/// The amounts in a list of resources that are above those in another.
pub(super) fn grown<'a>(new: &'a Value, old: &'a Value) -> impl Iterator<Item = &'a str> {
    (new.as_object().into_iter().flatten())
        .filter(|(resource, amount)| quantity(amount) > quantity(&old[resource]))
        .map(|(resource, _)| resource.as_str())
}

fn quantity(amount: &Value) -> Quantity {
    let parsed = amount.as_str().and_then(|text| text.parse().ok());
    parsed.unwrap_or_default()
}

fn by_value(resources: &Value) -> Value {
    let Some(resources) = resources.as_object() else { return Value::Null };
    let millis = |amount| quantity(amount).ceil_millis().to_string();
    resources.iter().map(|(resource, amount)| (resource, millis(amount))).collect()
}

fn shape(spec: &Value, amounts: fn(&Value) -> Value) -> Map<String, Value> {
    let requests = |holder: &Value| amounts(&holder["resources"]["requests"]);
    let container =
        |c: &Value| json!({"ports": c["ports"], "resources": {"requests": requests(c)}});
    let mut shape = Map::new();
    for key in WHOLE_FIELDS {
        let value = if key == "overhead" { amounts(&spec[key]) } else { spec[key].clone() };
        shape.insert(key.to_owned(), value);
    }
    for key in ["containers", "initContainers"] {
        let reduced = (spec[key].as_array()).map(|list| list.iter().map(container).collect());
        shape.insert(key.to_owned(), reduced.unwrap_or_default());
    }
    if !requests(spec).is_null() {
        shape.insert("resources".to_owned(), requests(spec));
    }
    shape
}

/// Compact JSON as Go writes it: a struct's fields as declared, and a map's keys sorted.
fn go_json(parent: &str, value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| go_json(parent, item)).collect();
            format!("[{}]", items.join(","))
        }
        Value::Object(fields) => {
            let order = declared_order(parent);
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|&(key, _)| {
                let rank = order.iter().position(|field| field == key);
                (rank.unwrap_or(order.len()), key)
            });
            let fields =
                fields.iter().map(|(key, it)| format!("{}:{}", json!(key), go_json(key, it)));
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        scalar => scalar.to_string(),
    }
}

/// The fields of the struct under a key, where their order is not the alphabet's.
#[rustfmt::skip]
fn declared_order(key: &str) -> &'static [&'static str] {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    match key {
        "ports" => &["name", "hostPort", "containerPort", "protocol", "hostIP"],
        "tolerations" => &["key", "operator", "value", "effect", "tolerationSeconds"],
        "nodeAffinity" | "podAffinity" | "podAntiAffinity" => &[REQUIRED, PREFERRED],
        PREFERRED => &["weight"],
        REQUIRED | "podAffinityTerm" => &[
            "labelSelector", "namespaces", "topologyKey", "namespaceSelector", "matchLabelKeys",
            "mismatchLabelKeys",
        ],
        "labelSelector" | "namespaceSelector" => &["matchLabels", "matchExpressions"],
        "topologySpreadConstraints" => &[
            "maxSkew", "topologyKey", "whenUnsatisfiable", "labelSelector", "minDomains",
            "nodeAffinityPolicy", "nodeTaintsPolicy", "matchLabelKeys",
        ],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_role_hash_is_kueues() {
        let container = json!({"name": "main", "resources": {"requests": {"cpu": "1"}}});
        assert_eq!(role_hash(&json!({"containers": [container]})), "dc85db45");

        let tolerations = ["not-ready", "unreachable"].map(|taint| {
            let key = format!("node.kubernetes.io/{taint}");
            json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
        });
        let defaulted =
            json!({"containers": [container], "tolerations": tolerations, "priority": 0});
        assert_eq!(role_hash(&defaulted), "4b0469f7");
    }

    #[test]
    fn structs_keep_gos_order_and_maps_are_sorted() {
        let text = concat!(
            r#"{"podAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"weight":1,"#,
            r#""podAffinityTerm":{"labelSelector":{"matchLabels":{"a":"1","weight":"2"},"#,
            r#""matchExpressions":[]},"topologyKey":"t","namespaceSelector":{}}}]}}"#,
        );
        assert_eq!(go_json("", &serde_json::from_str(text).unwrap()), text);
    }
}
