//! Which pods may use a ResourceFlavor.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use sluice_crds::ResourceFlavorSpec;

use crate::model::{Mismatch, NodeRequirement, PodShape};

pub(crate) fn flavor_mismatch(flavor: &ResourceFlavorSpec, pod: &PodShape) -> Option<Mismatch> {
    let own = pod.tolerations.iter().map(|it| [&*it.key, &it.operator, &it.value, &it.effect]);
    let added = flavor.tolerations.iter().map(|it| [&it.key, &it.operator, &it.value, &it.effect]);
    let all = own.chain(added.map(|fields| fields.map(|it| it.as_deref().unwrap_or_default())));
    let mut taints = flavor.node_taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    let untolerated = taints.find(|taint| !all.clone().any(|it| tolerates(it, taint)));
    if let Some(Taint { key, value, effect, .. }) = untolerated {
        return Some(Mismatch::Taint(match value.as_deref().unwrap_or_default() {
            "" => format!("{key}:{effect}"),
            value => format!("{key}={value}:{effect}"),
        }));
    }
    (!selects(pod, &flavor.node_labels)).then_some(Mismatch::Affinity)
}

fn tolerates([key, operator, value, effect]: [&str; 4], taint: &Taint) -> bool {
    let has_value = value == taint.value.as_deref().unwrap_or_default();
    (effect.is_empty() || effect == taint.effect)
        && (key.is_empty() || key == taint.key)
        && (operator == "Exists" || (matches!(operator, "" | "Equal") && has_value))
}

/// A flavor says nothing about the keys it does not define, so those always match.
fn selects(pod: &PodShape, labels: &BTreeMap<String, String>) -> bool {
    let is_met = |it: &NodeRequirement| labels.get(&it.key).is_none_or(|label| meets(label, it));
    pod.node_selector.iter().all(|(key, wanted)| labels.get(key).is_none_or(|it| it == wanted))
        && (pod.node_terms.is_empty() || pod.node_terms.iter().any(|term| term.iter().all(is_met)))
}

fn meets(label: &String, NodeRequirement { operator, values, .. }: &NodeRequirement) -> bool {
    let numbers = || Some((label.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match operator.as_str() {
        "In" => values.contains(label),
        "NotIn" => !values.contains(label),
        "Exists" => true,
        "Gt" => numbers().is_some_and(|(label, bound)| label > bound),
        "Lt" => numbers().is_some_and(|(label, bound)| label < bound),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn judge(flavor: Value, pod: Value) -> Option<Mismatch> {
        flavor_mismatch(
            &serde_json::from_value(flavor).unwrap(),
            &PodShape::from_spec(&pod).unwrap(),
        )
    }

    #[test]
    fn a_taint_needs_a_toleration_of_the_pod_or_the_flavor() {
        let taints = json!([{"key": "spot", "value": "true", "effect": "NoSchedule"}]);
        let refused = Some(Mismatch::Taint("spot=true:NoSchedule".into()));
        for (toleration, expected) in [
            (json!({"key": "spot", "value": "true"}), None),
            (json!({"key": "spot", "operator": "Exists"}), None),
            (json!({"operator": "Exists"}), None),
            (json!({"key": "spot", "value": "false"}), refused.clone()),
            (json!({"key": "spot", "operator": "Exists", "effect": "NoExecute"}), refused.clone()),
        ] {
            assert_eq!(
                judge(json!({"nodeTaints": taints}), json!({"tolerations": [toleration]})),
                expected
            );
            assert_eq!(
                judge(json!({"nodeTaints": taints, "tolerations": [toleration]}), json!({})),
                expected
            );
        }
        let soft = json!({"nodeTaints": [{"key": "spot", "effect": "PreferNoSchedule"}]});
        assert_eq!(judge(soft, json!({})), None);
    }

    #[test]
    fn only_the_keys_that_the_flavor_defines_are_matched() {
        let flavor = json!({"nodeLabels": {"pool": "spot", "gen": "4"}});
        let selector =
            |labels: Value| judge(flavor.clone(), json!({"nodeSelector": labels})).is_none();
        assert!(selector(json!({"pool": "spot", "zone": "a"})));
        assert!(!selector(json!({"pool": "reserved"})));

        let term = |key: &str, operator: &str, value: &str| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
        for (terms, matches) in [
            (json!([term("pool", "In", "spot")]), true),
            (json!([term("pool", "NotIn", "spot")]), false),
            (json!([term("pool", "DoesNotExist", "")]), false),
            (json!([term("gen", "Gt", "3")]), true),
            (json!([term("gen", "Lt", "4")]), false),
            (json!([term("pool", "In", "reserved"), term("zone", "In", "a")]), true),
        ] {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            let pod = json!({"affinity": {"nodeAffinity": required}});
            assert_eq!(judge(flavor.clone(), pod).is_none(), matches, "{terms}");
        }
    }
}
