//! The webhook rules of ClusterQueues, Cohorts and ResourceFlavors.

use serde_json::{Value, json};
use sluice_crds::validation::{FieldError, cluster_queue, cohort, resource_flavor};

use crate::fixtures::{assert_refused, edited};

fn group(flavors: &[impl AsRef<str>], resources: &[impl AsRef<str>]) -> Value {
    let names: Vec<_> = resources.iter().map(AsRef::as_ref).collect();
    let quotas: Value =
        names.iter().map(|name| json!({ "name": name, "nominalQuota": 4 })).collect();
    let flavors = flavors.iter().map(|name| json!({ "name": name.as_ref(), "resources": quotas }));
    json!({ "coveredResources": names, "flavors": flavors.collect::<Value>() })
}

fn base() -> Value {
    json!({ "spec": {
        "cohortName": "all",
        "parentName": "all",
        "resourceGroups": [group(&["spot"], &["cpu"])],
    }})
}

/// Edits that set `field` of the one quota in [`base`].
fn quota(field: &str, value: &str) -> Value {
    json!({ format!("/spec/resourceGroups/0/flavors/0/resources/0/{field}"): value })
}

fn create(edits: &Value) -> Vec<FieldError> {
    cluster_queue(&edited(&base(), edits), None)
}

#[test]
fn bad_quota_is_refused_in_queues_and_cohorts() {
    #[rustfmt::skip]
    let cases = [
        (quota("nominalQuota", "-1"), "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota", "-1 must be greater than or equal to 0"),
        (quota("borrowingLimit", "-1m"), "resources[0].borrowingLimit", "greater than or equal to 0"),
        (quota("lendingLimit", "-1"), "resources[0].lendingLimit", "greater than or equal to 0"),
        (quota("name", "memory"), "resources[0].name", "must match the name in coveredResources"),
        (json!({ "/spec/resourceGroups/1": group(&["b"], &["a b"]) }), "[1].coveredResources[0]", "\"a b\" must be"),
        (json!({ "/spec/resourceGroups/1": group(&["b"], &["cpu"]) }), "[1].coveredResources[0]", "Duplicate"),
        (json!({ "/spec/resourceGroups/1": group(&["spot"], &["gpu"]) }), "[1].flavors[0].name", "Duplicate"),
        (json!({ "/spec/fairSharing/weight": -1 }), "spec.fairSharing.weight", "greater than or equal to 0"),
        (json!({ "/spec/fairSharing/weight": "1n" }), "spec.fairSharing.weight", "greater than 1n"),
    ];
    for (edits, path, fragment) in cases {
        assert_refused(&create(&edits), path, fragment);
        assert_refused(&cohort(&edited(&base(), &edits)), path, fragment);
    }
}

#[test]
fn quota_at_the_bounds_is_accepted() {
    for edits in [
        quota("nominalQuota", "0"),
        quota("borrowingLimit", "1e100"),
        quota("lendingLimit", "4000m"),
        json!({ "/spec/fairSharing/weight": 0 }),
        json!({ "/spec/fairSharing/weight": "2n" }),
    ] {
        assert_eq!(create(&edits), []);
        assert_eq!(cohort(&edited(&base(), &edits)), []);
    }
}

#[test]
fn limits_need_someone_to_share_with() {
    let alone: Value =
        edited(&base(), &json!({ "/spec/cohortName": null, "/spec/parentName": null }));
    for limit in ["borrowingLimit", "lendingLimit"] {
        let edits = quota(limit, "1");
        let errors = cluster_queue(&edited(&alone, &edits), None);
        assert_refused(&errors, limit, "must be nil when cohort is empty");
        let errors = cohort(&edited(&alone, &edits));
        assert_refused(&errors, limit, "must be nil when parent is empty");
    }
}

#[test]
fn only_a_cohort_lends_more_than_its_nominal_quota() {
    let edits = quota("lendingLimit", "4001m");
    assert_refused(&create(&edits), "lendingLimit", "nominalQuota");
    assert_eq!(cohort(&edited(&base(), &edits)), []);
}

#[test]
fn only_a_queue_has_limits_on_its_totals() {
    let sized = |groups: usize, flavors: usize, resources: usize| {
        let names = |g, count| (0..count).map(|i| format!("n{g}-{i}")).collect::<Vec<_>>();
        let groups = (0..groups).map(|g| group(&names(g, flavors), &names(g, resources)));
        json!({ "/spec/resourceGroups": groups.collect::<Value>() })
    };
    for (at_limit, over, path, fragment) in [
        (sized(4, 64, 1), sized(5, 52, 1), "resourceGroups", "256 flavors"),
        (sized(4, 1, 64), sized(5, 1, 52), "resourceGroups", "256 covered resources"),
        (sized(1, 32, 16), sized(1, 27, 19), "resourceGroups[0]", "512 flavor-resource pairs"),
    ] {
        assert_eq!(create(&at_limit), []);
        assert_refused(&create(&over), path, fragment);
        assert_eq!(cohort(&edited(&base(), &over)), []);
    }
}

#[test]
fn a_malformed_namespace_selector_is_refused() {
    let test = |key: &str, operator: &str, values: &[&str]| {
        let expression = json!({ "key": key, "operator": operator, "values": values });
        json!({ "/spec/namespaceSelector/matchExpressions": [expression] })
    };
    assert_eq!(create(&test("a", "NotIn", &["b"])), []);
    for (edits, path, fragment) in [
        (json!({ "/spec/namespaceSelector/matchLabels/a": "b c" }), "matchLabels", "\"b c\""),
        (test("a b", "Exists", &[]), "[0].key", "\"a b\""),
        (test("a", "Like", &[]), "[0].operator", "\"Like\""),
        (test("a", "In", &[]), "[0].values", "must be specified"),
        (test("a", "Exists", &["b"]), "[0].values", "must be empty"),
        (test("a", "In", &["-"]), "[0].values[0]", "\"-\""),
    ] {
        assert_refused(&create(&edits), path, fragment);
    }
}

#[test]
fn a_check_on_a_foreign_flavor_is_refused_unless_nothing_about_it_changed() {
    let on = |flavor| {
        let rule = json!({ "name": "c", "onFlavors": [flavor] });
        json!({ "/spec/admissionChecksStrategy/admissionChecks": [rule] })
    };
    assert_eq!(create(&on("spot")), []);
    assert_refused(&create(&on("gone")), "[0].onFlavors[0]", "\"gone\"");

    let stored: Value = edited(&base(), &on("gone"));
    let old = edited(&stored, &json!({}));
    let update = |edits| cluster_queue(&edited(&stored, &edits), Some(&old));
    assert_eq!(update(quota("nominalQuota", "9")), []);
    assert_refused(&update(on("other")), "onFlavors[0]", "\"other\"");
    let renamed = json!({ "/spec/resourceGroups/0/flavors/0/name": "new" });
    assert_refused(&update(renamed), "onFlavors[0]", "\"gone\"");
}

#[test]
fn the_concurrent_admission_policy_is_immutable() {
    let edits = json!({ "/spec/concurrentAdmissionPolicy/migration/mode": "TryPreferredFlavors" });
    assert_eq!(create(&edits), []);
    let errors = cluster_queue(&edited(&base(), &edits), Some(&edited(&base(), &json!({}))));
    assert_refused(&errors, "spec.concurrentAdmissionPolicy", "field is immutable");
}

#[test]
fn a_queue_stored_with_a_fault_can_lose_its_finalizer() {
    let stored: Value = edited(&base(), &quota("nominalQuota", "-1"));
    let old = edited(&stored, &json!({ "/metadata/finalizers": ["a.io/b"] }));
    assert_eq!(cluster_queue(&edited(&stored, &json!({})), Some(&old)), []);
}

#[test]
fn a_flavor_needs_well_formed_labels_taints_and_tolerations() {
    let base = json!({ "spec": {
        "nodeLabels": { "example.com/pool": "spot", "empty": "" },
        "nodeTaints": [{ "key": "a", "effect": "NoSchedule" }, { "key": "a", "effect": "NoExecute" }],
        "tolerations": [{ "operator": "Exists" }],
    }});
    assert_eq!(resource_flavor(&edited(&base, &json!({}))), []);
    for (pointer, value, path, fragment) in [
        ("/spec/nodeLabels/a b", "c", "spec.nodeLabels", "\"a b\""),
        ("/spec/nodeLabels/a", "b/c", "spec.nodeLabels", "\"b/c\""),
        ("/spec/nodeTaints/0/key", "", "spec.nodeTaints[0].key", "\"\""),
        ("/spec/nodeTaints/0/value", "@", "spec.nodeTaints[0].value", "\"@\""),
        ("/spec/nodeTaints/1/effect", "NoSchedule", "spec.nodeTaints[1]", "unique"),
        ("/spec/tolerations/0/key", "@", "spec.tolerations[0].key", "\"@\""),
    ] {
        let errors = resource_flavor(&edited(&base, &json!({ pointer: value })));
        assert_refused(&errors, path, fragment);
    }
}
