//! The webhook rules of Workloads.

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_crds::validation::{FieldError, workload, workload_warnings};

use crate::fixtures::{assert_refused, edited};

const TIME: &str = "2026-01-01T00:00:00Z";

fn pod_set(name: &str) -> Value {
    let container = json!({ "name": "c", "resources": { "requests": { "cpu": "1" } } });
    json!({ "name": name, "count": 4, "template": { "spec": { "containers": [container] } } })
}

fn pending() -> Value {
    json!({ "spec": { "podSets": [pod_set("main")] } })
}

fn reserved() -> Value {
    let status = json!({
        "conditions": [{
            "type": "QuotaReserved", "status": "True", "reason": "QuotaReserved",
            "message": "", "lastTransitionTime": TIME,
        }],
        "admission": {
            "clusterQueue": "team",
            "podSetAssignments": [{ "name": "main", "count": 4, "resourceUsage": { "cpu": "4" } }],
        },
        "admissionChecks": [{
            "name": "check", "state": "Ready", "message": "", "lastTransitionTime": TIME,
            "podSetUpdates": [{ "name": "main" }],
        }],
        "reclaimablePods": [{ "name": "main", "count": 2 }],
        "nominatedClusterNames": ["east"],
    });
    edited(&pending(), &json!({ "/status": status }))
}

fn create(base: &Value, edits: Value) -> Vec<FieldError> {
    workload(&edited(base, &edits), None)
}

fn update(old: &Value, edits: Value) -> Vec<FieldError> {
    workload(&edited(old, &edits), Some(&edited(old, &json!({}))))
}

/// Edits that put `value` at `pointer` within the first template.
fn template(pointer: &str, value: impl Into<Value>) -> Value {
    json!({ format!("/spec/podSets/0/template{pointer}"): value.into() })
}

fn elastic(base: &Value) -> Value {
    edited(base, &json!({ "/metadata/annotations": { keys::ELASTIC_JOB: "true" } }))
}

#[test]
fn a_bad_template_is_refused_at_the_bad_field() {
    #[rustfmt::skip]
    let cases = [
        (template("/spec/containers", json!([])), "spec.containers", "at least one container"),
        (template("/spec", Value::Null), "spec.containers", "at least one container"),
        (template("/spec/containers/0/name", Value::Null), "spec.containers[0].name", "must be set"),
        (template("/spec/containers/0/image", 7), "spec.containers[0].image", "expected a string"),
        (template("/spec/tolerations", "all"), "spec.tolerations", "expected a sequence"),
        (template("/spec/containers/0/resources/requests/cpu", "lots"), "spec.containers[0].resources.requests[cpu]", "\"lots\" is not a quantity"),
        (template("/spec/containers/0/resources/limits/memory", "-1Gi"), "spec.containers[0].resources.limits[memory]", "greater than or equal to 0"),
        (template("/spec/containers/0/resources/requests/pods", 1), "spec.containers[0].resources.requests[pods]", "reserved"),
        (template("/spec/initContainers", json!([{ "name": "i", "resources": { "requests": { "cpu": -1 } } }])), "spec.initContainers[0].resources.requests[cpu]", "greater than or equal to 0"),
        (template("/spec/resources/requests/cpu", -1), "spec.resources.requests[cpu]", "greater than or equal to 0"),
        (template("/spec/resources/limits/pods", 1), "spec.resources.limits[pods]", "reserved"),
        (template("/spec/overhead/cpu", "-1"), "spec.overhead[cpu]", "greater than or equal to 0"),
        (template("/spec/volumes", json!([{ "name": "v", "emptyDir": { "sizeLimit": "1GB" } }])), "spec.volumes[0].emptyDir.sizeLimit", "not a quantity"),
        (template("/metadata/labels/a", "b c"), "metadata.labels", "\"b c\""),
        (template("/metadata/annotations/a b", "c"), "metadata.annotations", "\"a b\""),
        (template("/metadata/annotations/a", "c".repeat(1 << 18)), "metadata.annotations", "at most 262144 bytes"),
    ];
    for (edits, path, fragment) in cases {
        let path = format!("spec.podSets[0].template.{path}");
        assert_refused(&create(&pending(), edits), &path, fragment);
    }
}

#[test]
fn a_template_may_have_numbers_for_quantities_and_unknown_fields() {
    for edits in [
        template("/spec/containers/0/resources/limits", json!({ "cpu": 0.5, "memory": 1024 })),
        template("/spec/fieldOfTheFuture", json!({ "a": [1] })),
        template("/metadata/annotations", json!({ "Example.com/a": "any text" })),
        template("/metadata/labels", json!({ "sizeLimit": "big", "pods": "many" })),
    ] {
        assert_eq!(create(&pending(), edits), []);
    }
}

#[test]
fn an_inconsistent_workload_is_refused() {
    assert_eq!(create(&reserved(), json!({})), []);
    #[rustfmt::skip]
    let cases = [
        ("/spec/podSets/0/topologyRequest/podSetSliceSize", json!(2), "podSetSliceRequiredTopology", "must be set"),
        ("/spec/podSets/0/topologyRequest/podSetSliceRequiredTopology", json!("rack"), "podSetSliceSize", "must be set"),
        ("/spec/podSets/0/topologyRequest", json!({ "podSetSliceRequiredTopology": "rack", "podSetSliceSize": 0 }), "podSetSliceSize", "greater than 0"),
        ("/metadata/annotations", json!({ keys::ADMISSION_GATED_BY: "x" }), "admission-gated-by]", "domain-prefixed"),
        ("/status/conditions/0/message", json!("é".repeat(20_000)), "conditions[0].message", "32768 bytes"),
        ("/status/conditions/0/type", json!("a".repeat(64)), "conditions[0].type", "1 to 63"),
        ("/status/admission", Value::Null, "status.admission", "must be set"),
        ("/status/admission/podSetAssignments/0/name", json!("x"), "podSetAssignments[0].name", "\"x\" is not"),
        ("/status/admission/podSetAssignments/0/resourceUsage/cpu", json!("4001m"), "resourceUsage[cpu]", "multiple of 4"),
        ("/status/admission/podSetAssignments/0/resourceUsage/cpu", json!(-4), "resourceUsage[cpu]", "greater than or equal to 0"),
        ("/status/admission/podSetAssignments/0/resourceUsage/gpu", json!(2), "resourceUsage[gpu]", "multiple of 4"),
        ("/status/admissionChecks/0/podSetUpdates/0/name", json!("x"), "podSetUpdates[0].name", "\"x\" is not"),
        ("/status/admissionChecks/0/podSetUpdates/0/labels/a", json!("@"), "podSetUpdates[0].labels", "\"@\""),
        ("/status/admissionChecks/0/podSetUpdates/0/annotations/@", json!("a"), "podSetUpdates[0].annotations", "\"@\""),
        ("/status/admissionChecks/0/podSetUpdates/0/nodeSelector/a", json!("@"), "podSetUpdates[0].nodeSelector", "\"@\""),
        ("/status/admissionChecks/0/podSetUpdates/0/tolerations", json!([{ "key": "@" }]), "tolerations[0].key", "\"@\""),
        ("/status/reclaimablePods/0/name", json!("x"), "reclaimablePods[0].name", "\"x\" is not"),
        ("/status/reclaimablePods/0/count", json!(5), "reclaimablePods[0].count", "count, 4"),
    ];
    for (pointer, value, path, fragment) in cases {
        assert_refused(&create(&reserved(), json!({ pointer: value })), path, fragment);
    }
}

#[test]
fn usage_need_not_divide_by_a_count_of_zero() {
    let edits = json!({ "/status/admission/podSetAssignments/0/count": 0 });
    assert_eq!(create(&reserved(), edits), []);
}

#[test]
fn min_count_is_for_one_pod_set_of_a_job_that_is_not_elastic() {
    let partial = edited(&pending(), &json!({ "/spec/podSets/0/minCount": 1 }));
    assert_eq!(create(&partial, json!({ "/spec/podSets/1": pod_set("b") })), []);
    let both = json!({ "/spec/podSets/1": pod_set("b"), "/spec/podSets/1/minCount": 1 });
    assert_refused(&create(&partial, both), "spec.podSets", "at most one podSet can use minCount");
    assert_refused(&create(&elastic(&partial), json!({})), "[0].minCount", "elastic");
}

#[test]
fn a_negative_subgroup_count_only_warns() {
    let edits = json!({ "/spec/podSets/0/topologyRequest/subGroupCount": -1 });
    assert_refused(&workload_warnings(&edited(&pending(), &edits)), "subGroupCount", "negative");
    assert_eq!(create(&pending(), edits), []);
}

#[test]
fn pod_sets_are_frozen_only_while_quota_is_reserved() {
    for (edits, path) in [
        (json!({ "/spec/podSets/1": pod_set("b") }), "spec.podSets"),
        (json!({ "/spec/podSets/0/count": 5 }), "[0].count"),
        (json!({ "/spec/podSets/0/minCount": 1 }), "[0].minCount"),
        (json!({ "/spec/podSets/0/topologyRequest/required": "a" }), "[0].topologyRequest"),
        (template("/spec/containers/0/resources/requests/cpu", "2"), "[0].template"),
        (template("/spec/containers/0/resources/limits/gpu", "1"), "[0].template"),
        (template("/spec/containers/0/resources", Value::Null), "[0].template"),
        (template("/spec/nodeSelector/a", ""), "[0].template"),
    ] {
        assert_eq!(update(&pending(), edits.clone()), []);
        let errors = update(&reserved(), edits);
        assert_refused(&errors, path, "field is immutable while workload quota reserved");
    }
}

#[test]
fn text_that_looks_like_a_quantity_is_compared_as_text() {
    let old = edited(&reserved(), &template("/spec/nodeSelector/size", "1k"));
    let errors = update(&old, template("/spec/nodeSelector/size", "1000"));
    assert_refused(&errors, "template", "immutable");
}

#[test]
fn a_reserved_workload_accepts_harmless_updates() {
    #[rustfmt::skip]
    let cases = [
        template("/spec/containers/0/resources/requests/cpu", "1000m"),
        template("/spec/containers/0/resources/requests/cpu", 1),
        template("/metadata", json!({ "creationTimestamp": null, "labels": {} })),
        json!({ "/spec/podSets/0/count": 3 }),
        json!({ "/status/admission/podSetAssignments/0/resourceUsage/cpu": "4000m" }),
        json!({ "/status/admission/podSetAssignments/0/delayedTopologyRequest": "Ready" }),
        json!({ "/status/admission/podSetAssignments/0/topologyAssignment": { "levels": ["a"], "slices": [] } }),
        json!({ "/status/reclaimablePods/0/count": 4 }),
        json!({ "/status/admissionChecks/0/state": "Pending", "/status/admissionChecks/0/podSetUpdates": null }),
        json!({ "/status/conditions/0/status": "False", "/status/admission": null, "/status/reclaimablePods": null }),
        json!({ "/status/clusterName": "east", "/status/nominatedClusterNames": null }),
    ];
    for edits in cases {
        assert_eq!(update(&reserved(), edits.clone()), [], "{edits}");
    }
    assert_eq!(update(&pending(), json!({ "/status": reserved()["status"] })), []);
}

#[test]
fn what_a_status_has_settled_cannot_be_taken_back() {
    #[rustfmt::skip]
    let cases = [
        ("/status/admission/clusterQueue", json!("other"), "status.admission", "field is immutable"),
        ("/status/admission/podSetAssignments/0/flavors/cpu", json!("spot"), "status.admission", "field is immutable"),
        ("/status/reclaimablePods/0/count", json!(1), "reclaimablePods[0].count", "less than 2"),
        ("/status/reclaimablePods", Value::Null, "status.reclaimablePods", "cannot be removed"),
        ("/status/admissionChecks/0/podSetUpdates/0/labels/a", json!("b"), "[0].podSetUpdates", "field is immutable"),
        ("/status/clusterName", json!("west"), "status.clusterName", "nominatedClusterNames"),
        ("/metadata/annotations", json!({ keys::ADMISSION_GATED_BY: "a.io/x" }), "admission-gated-by]", "only be removed"),
    ];
    for (pointer, value, path, fragment) in cases {
        assert_refused(&update(&reserved(), json!({ pointer: value })), path, fragment);
    }
}

#[test]
fn an_elastic_pod_set_that_shrank_may_reclaim_fewer_pods() {
    let shrink = json!({ "/spec/podSets/0/count": 3, "/status/reclaimablePods/0/count": 1 });
    assert_eq!(update(&elastic(&reserved()), shrink.clone()), []);
    assert_refused(&update(&reserved(), shrink), "[0].count", "less than 2");
    let same_size = json!({ "/status/reclaimablePods/0/count": 1 });
    assert_refused(&update(&elastic(&reserved()), same_size), "[0].count", "less than 2");
}

#[test]
fn a_replacement_slice_needs_no_nomination() {
    let annotations = json!({ keys::ELASTIC_JOB: "true", keys::SLICE_REPLACES: "a/b" });
    let slice = edited(&pending(), &json!({ "/metadata/annotations": annotations }));
    assert_eq!(update(&slice, json!({ "/status/clusterName": "west" })), []);
}

#[test]
fn a_stored_fault_blocks_no_update_but_a_new_one_does() {
    let stored = edited(&pending(), &template("/spec/overhead/cpu", "-1"));
    assert_eq!(update(&stored, json!({ "/spec/active": false })), []);
    let errors = update(&stored, template("/spec/overhead/memory", "-1"));
    assert_refused(&errors, "overhead[memory]", "greater than or equal to 0");
}
