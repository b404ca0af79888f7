//! Which pods may use a ResourceFlavor, and each of its nodes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use sluice_crds::ResourceFlavorSpec;

use crate::model::{Mismatch, NodeRecord, NodeRequirement, PodShape};

/// Why a pod may not run on one node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Exclusion<'a> {
    Taint(&'a Taint),
    Selector,
    Affinity,
}

pub(crate) fn flavor_mismatch(flavor: &ResourceFlavorSpec, pod: &PodShape) -> Option<Mismatch> {
    let mut taints = flavor.node_taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    if let Some(taint) =
        taints.find(|taint| !tolerations(flavor, pod).any(|(it, _)| tolerates(it, taint)))
    {
        return Some(Mismatch::Taint(taint_text(taint)));
    }
    (!selects(pod, &flavor.node_labels)).then_some(Mismatch::Affinity)
}

pub(crate) fn exclusion<'a>(
    flavor: &ResourceFlavorSpec,
    pod: &PodShape,
    name: &str,
    node: &'a NodeRecord,
) -> Option<Exclusion<'a>> {
    let is_met = |it: &NodeRequirement| {
        let value = if it.is_on_field { Some(name) } else { node.label(&it.key).map(|it| &**it) };
        value.map_or(matches!(&*it.operator, "NotIn" | "DoesNotExist"), |value| meets(value, it))
    };
    let matches = |term: &Vec<NodeRequirement>| !term.is_empty() && term.iter().all(is_met);
    if let Some(taint) = untolerated(flavor, pod, node) {
        Some(Exclusion::Taint(taint))
    } else if !pod
        .node_selector
        .iter()
        .all(|(key, it)| node.label(key).is_some_and(|label| **label == **it))
    {
        Some(Exclusion::Selector)
    } else {
        (!pod.node_terms.is_empty() && !pod.node_terms.iter().any(matches))
            .then_some(Exclusion::Affinity)
    }
}

/// A taint that keeps the pod off the node. One that is tolerated only for a time does, since it would evict the pod.
pub(crate) fn untolerated<'a>(
    flavor: &ResourceFlavorSpec,
    pod: &PodShape,
    node: &'a NodeRecord,
) -> Option<&'a Taint> {
    let lasting = || tolerations(flavor, pod).filter(|(_, has_time_limit)| !has_time_limit);
    node.taints.iter().find(|taint| !lasting().any(|(it, _)| tolerates(it, taint)))
}

impl Exclusion<'_> {
    /// The wording is Kueue's.
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Taint(taint) => format!("taint {:?}", taint_text(taint)),
            Self::Selector => "nodeSelector".into(),
            Self::Affinity => "affinity".into(),
        }
    }
}

/// The taint as kubectl writes it.
fn taint_text(Taint { key, value, effect, .. }: &Taint) -> String {
    match value.as_deref().unwrap_or_default() {
        "" => format!("{key}:{effect}"),
        value => format!("{key}={value}:{effect}"),
    }
}

/// Those of the pod and of the flavor, each with whether it has a time limit.
fn tolerations<'a>(
    flavor: &'a ResourceFlavorSpec,
    pod: &'a PodShape,
) -> impl Iterator<Item = ([&'a str; 4], bool)> {
    let own = pod
        .tolerations
        .iter()
        .map(|it| ([&*it.key, &it.operator, &it.value, &it.effect], it.has_time_limit));
    own.chain(flavor.tolerations.iter().map(|it| {
        let fields = [&it.key, &it.operator, &it.value, &it.effect];
        (fields.map(|it| it.as_deref().unwrap_or_default()), it.toleration_seconds.is_some())
    }))
}

fn tolerates([key, operator, value, effect]: [&str; 4], taint: &Taint) -> bool {
    let has_value = value == taint.value.as_deref().unwrap_or_default();
    (effect.is_empty() || effect == taint.effect)
        && (key.is_empty() || key == taint.key)
        && (operator == "Exists" || (matches!(operator, "" | "Equal") && has_value))
}

/// A flavor says nothing about the keys it does not define, so those always match.
fn selects(pod: &PodShape, labels: &BTreeMap<String, String>) -> bool {
    let is_met = |it: &NodeRequirement| {
        it.is_on_field || labels.get(&it.key).is_none_or(|label| meets(label, it))
    };
    pod.node_selector.iter().all(|(key, wanted)| labels.get(key).is_none_or(|it| it == wanted))
        && (pod.node_terms.is_empty() || pod.node_terms.iter().any(|term| term.iter().all(is_met)))
}

fn meets(label: &str, NodeRequirement { operator, values, .. }: &NodeRequirement) -> bool {
    let numbers = || Some((label.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match operator.as_str() {
        "In" => values.iter().any(|it| it == label),
        "NotIn" => values.iter().all(|it| it != label),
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
