//! Resources that the configuration renames, derives or leaves out.

use serde_json::Value;

use super::fixture::*;

/// What two pods with these requests are charged in a queue that covers `cpu` and `x.io/credits`.
fn charge(resources: Value, requests: Value) -> Value {
    let quotas = group(&["cpu", "x.io/credits"], &[("default", &["1000", "1000"])]);
    let objects = [queue("a", 0).groups([quotas]), asking("w", "a", requests).count(2)];
    let cluster = Cluster::configured(json!({"resources": resources}), objects);
    cluster.assignment("w")["resourceUsage"].clone()
}

fn rule(input: &str, strategy: &str, credits: &str) -> Value {
    json!({"input": input, "strategy": strategy, "outputs": {"x.io/credits": credits}})
}

#[test]
fn excluded_and_ignored_resources_are_left_out_of_the_admission() {
    let requests = json!({"cpu": 1, "y.io/disk": 1});
    assert_eq!(charge(json!({}), requests.clone()), Value::Null);
    for resources in [
        json!({"excludeResourcePrefixes": ["y.io/"]}),
        json!({"quotaCheckStrategy": "IgnoreUndeclared"}),
    ] {
        assert_eq!(charge(resources, requests.clone()), json!({"cpu": "2"}));
    }
}

#[test]
fn outputs_are_summed_and_added_to_what_is_kept() {
    let rules = [rule("cpu", "Retain", "2"), rule("y.io/gpu", "Replace", "10")];
    let requests = json!({"cpu": "1500m", "y.io/gpu": 2, "x.io/credits": 1});
    let expected = json!({"cpu": "3", "x.io/credits": "48"});
    assert_eq!(charge(json!({"transformations": rules}), requests), expected);
}

#[test]
fn an_output_is_multiplied_by_another_resource_only_if_the_pod_requests_that() {
    let rule = Object(rule("y.io/memory", "Replace", "1")).with(json!({"multiplyBy": "cpu"})).0;
    let resources = json!({"transformations": [rule]});
    let both = charge(resources.clone(), json!({"y.io/memory": 5, "cpu": 3}));
    assert_eq!(both, json!({"cpu": "6", "x.io/credits": "30"}));
    assert_eq!(charge(resources, json!({"y.io/memory": 5})), json!({"x.io/credits": "10"}));
}

#[test]
fn exclusion_comes_first_and_outputs_are_neither_excluded_nor_transformed() {
    let back = json!({"input": "x.io/credits", "strategy": "Replace", "outputs": {"cpu": "100"}});
    let rules = [rule("cpu", "Retain", "1"), rule("x.io/gpu", "Replace", "50"), back];
    let resources = json!({"excludeResourcePrefixes": ["x.io/"], "transformations": rules});
    let expected = json!({"cpu": "2", "x.io/credits": "2"});
    assert_eq!(charge(resources, json!({"cpu": 1, "x.io/gpu": 1})), expected);
}

#[test]
fn a_negative_output_offsets_other_outputs_but_never_what_was_requested() {
    let rules = [rule("cpu", "Replace", "-3"), rule("y.io/gpu", "Replace", "2")];
    for (gpus, credits) in [(1, "10"), (2, "12")] {
        let requests = json!({"cpu": 1, "y.io/gpu": gpus, "x.io/credits": 5});
        let charged = charge(json!({"transformations": rules}), requests);
        assert_eq!(charged, json!({"x.io/credits": credits}));
    }
}

#[test]
fn a_fraction_is_rounded_up_for_each_pod_and_a_huge_product_does_not_wrap() {
    let resources = |factor| json!({"transformations": [rule("cpu", "Replace", factor)]});
    assert_eq!(charge(resources("100m"), json!({"cpu": 1})), json!({"x.io/credits": "2"}));
    assert_eq!(charge(resources("8E"), json!({"cpu": "8P"})), Value::Null);
}
