//! What a pod set is charged.

use serde_json::Value;

use super::fixture::*;

fn roomy() -> Cluster {
    let quotas = group(&["cpu", "memory"], &[("default", &["100", "100Gi"])]);
    let overhead = json!({"handler": "kata", "overhead": {"podFixed": {"cpu": "250m"}}});
    Cluster::new([queue("a", 0).groups([quotas]), object("RuntimeClass", "kata").with(overhead)])
}

fn container(cpu: &str) -> Value {
    json!({"name": "c", "resources": {"requests": {"cpu": cpu}}})
}

fn sidecar(cpu: &str) -> Value {
    Object(container(cpu)).with(json!({"restartPolicy": "Always"})).0
}

fn limit_range(name: &str, item: Value) -> Object {
    object("LimitRange", name).spec(json!({"limits": [item]}))
}

fn charge(cluster: &mut Cluster, pod: Value) -> Value {
    cluster.apply(job("w", "a", 1).pod(pod));
    let usage = cluster.assignment("w")["resourceUsage"].take();
    cluster.delete("w");
    usage
}

#[track_caller]
fn assert_cpu(cluster: &mut Cluster, pod: Value, cpu: &str) {
    assert_eq!(charge(cluster, pod), json!({"cpu": cpu}));
}

#[test]
fn a_pod_needs_the_larger_of_its_containers_and_its_largest_init_container() {
    let containers = [container("1"), container("2")];
    for (init, cpu) in [("2", "3"), ("5", "5")] {
        let init = [container(init), container("2")];
        let pod = json!({"containers": containers, "initContainers": init});
        assert_cpu(&mut roomy(), pod, cpu);
    }
}

#[test]
fn an_init_container_runs_beside_only_the_sidecars_declared_before_it() {
    let pod = json!({"initContainers": [sidecar("2"), container("5"), sidecar("1")]});
    assert_cpu(&mut roomy(), pod, "7");
}

#[test]
fn sidecars_and_the_runtime_class_overhead_are_charged() {
    let pod = json!({"initContainers": [sidecar("2")], "runtimeClassName": "kata"});
    assert_cpu(&mut roomy(), pod, "3250m");
}

#[test]
fn a_pods_own_overhead_beats_its_class_and_a_missing_class_adds_nothing() {
    let pod = json!({"runtimeClassName": "kata", "overhead": {"cpu": "100m"}});
    assert_cpu(&mut roomy(), pod, "1100m");
    assert_cpu(&mut roomy(), json!({"runtimeClassName": "missing"}), "1");
}

#[test]
fn a_pod_level_request_replaces_the_containers_figure_and_overhead_comes_on_top() {
    let resources = json!({"requests": {"cpu": 4}});
    let bare = json!({"containers": [{"name": "c"}], "resources": resources});
    assert_cpu(&mut roomy(), bare, "4");
    let pod = json!({"resources": resources, "runtimeClassName": "kata"});
    assert_cpu(&mut roomy(), pod, "4250m");
}

#[test]
fn a_missing_request_takes_its_limit() {
    let resources = json!({"requests": {"cpu": 1}, "limits": {"cpu": 2, "memory": "1Gi"}});
    let pod = json!({"containers": [{"name": "c", "resources": resources}]});
    let expected = json!({"cpu": "1", "memory": "1Gi"});
    assert_eq!(charge(&mut roomy(), pod), expected);
    let pod = json!({"containers": [{"name": "c"}], "resources": {"limits": {"cpu": 3}}});
    assert_cpu(&mut roomy(), pod, "3");
}

#[test]
fn each_pod_is_rounded_up_before_it_is_multiplied() {
    let mut cluster = roomy();
    cluster.apply(asking("w", "a", json!({"cpu": "1500u", "memory": "1500m"})).count(3));
    let expected = json!({"cpu": "6m", "memory": "6"});
    assert_eq!(cluster.assignment("w")["resourceUsage"], expected);
}

#[test]
fn pods_are_counted_where_the_queue_covers_them() {
    let quotas = group(&["cpu", "pods"], &[("default", &["100", "4"])]);
    let mut cluster = Cluster::new([queue("a", 0).groups([quotas])]);
    cluster.apply_all([job("v", "a", 1).count(3), job("w", "a", 1).count(2)]);
    let expected = json!({"cpu": "3", "pods": "3"});
    assert_eq!(cluster.assignment("v")["resourceUsage"], expected);
    cluster.assert_waits("w", "Pending", "for pods in flavor default, 1 more needed");
}

#[test]
fn limit_range_defaults_fill_containers_and_init_containers() {
    let mut cluster = roomy();
    let item = json!({"type": "Container", "defaultRequest": {"cpu": 2}, "default": {"cpu": 8}});
    cluster.apply(limit_range("defaults", item));
    let pod = json!({"containers": [{"name": "bare"}, container("1")]});
    assert_cpu(&mut cluster, pod, "3");
    assert_cpu(&mut cluster, json!({"initContainers": [{"name": "i"}]}), "2");
}

#[test]
fn an_explicit_limit_beats_a_default_request_as_in_a_real_pod() {
    let mut cluster = roomy();
    let item = json!({"type": "Container", "defaultRequest": {"cpu": 1}});
    cluster.apply(limit_range("defaults", item));
    let pod = json!({"containers": [{"name": "c", "resources": {"limits": {"cpu": 3}}}]});
    assert_cpu(&mut cluster, pod, "3");
}

#[test]
fn the_tightest_bounds_of_the_namespace_apply() {
    let mut cluster = roomy();
    let bounds = |min, max| json!({"type": "Container", "min": {"cpu": min}, "max": {"cpu": max}});
    cluster.apply_all([
        limit_range("one", bounds(1, 4)),
        limit_range("two", bounds(2, 8)),
        limit_range("foreign", bounds(9, 9)).in_namespace("other"),
    ]);
    cluster.apply_all([job("low", "a", 1), job("ok", "a", 3), job("high", "a", 5)]);
    assert_eq!(cluster.holders(), ["ok"]);
    for name in ["low", "high"] {
        cluster.assert_waits(name, "Pending", "didn't satisfy LimitRange constraints");
    }
    cluster.remove("LimitRange", "one");
    assert_eq!(cluster.holders(), ["high", "ok"]);
}

#[test]
fn a_pod_bound_applies_to_the_sum_of_the_containers() {
    let mut cluster = roomy();
    cluster.apply(limit_range("pod", json!({"type": "Pod", "max": {"cpu": 3}})));
    cluster.apply(job("w", "a", 1).pod(json!({"containers": [container("2"), container("2")]})));
    cluster.assert_waits("w", "Pending", "didn't satisfy LimitRange constraints");
}

#[test]
fn a_request_above_its_limit_waits() {
    let mut cluster = roomy();
    let resources = json!({"requests": {"cpu": 2}, "limits": {"cpu": 1}});
    cluster.apply(
        job("w", "a", 1)
            .at("/spec/podSets/0/template/spec/containers/0", json!({"resources": resources})),
    );
    cluster.assert_waits("w", "Pending", "resources validation failed");
}

#[test]
fn a_changed_default_reaches_pending_workloads_only() {
    let default =
        |cpu| limit_range("d", json!({"type": "Container", "defaultRequest": {"cpu": cpu}}));
    let mut cluster = Cluster::new([queue("a", 4), default(3)]);
    cluster.apply_all([asking("v", "a", json!({})), asking("w", "a", json!({}))]);
    assert_eq!(cluster.holders(), ["v"]);
    cluster.apply(default(1));
    assert_eq!(cluster.holders(), ["v", "w"]);
    cluster.restart();
    assert_eq!(cluster.reserved("a"), "4");
}

#[test]
fn huge_requests_never_wrap_round_into_small_ones() {
    let quotas = group(&["cpu", "memory"], &[("default", &["4", "4Gi"])]);
    let mut cluster = Cluster::new([queue("a", 0).groups([quotas])]);
    let halves = ["x", "y"].map(|name| pod_set(name, 1, json!({"memory": "5E"})));
    for huge in [
        asking("millis", "a", json!({"cpu": "9223372036854776"})),
        asking("product", "a", json!({"cpu": "10T"})).count(1000),
        workload("sum", "a", json!(halves)),
        asking("parsed", "a", json!({"memory": "100E"})),
    ] {
        cluster.apply(huge.clone());
        assert!(cluster.state(huge.name(), "QuotaReserved").starts_with("False"));
    }
    assert_eq!(cluster.reserved("a"), "0");
}

#[test]
fn a_negative_request_or_stored_charge_is_no_credit() {
    let stored = job("stored", "a", -4).with(json!({"status": admitted_status("a", -4)}));
    let mut cluster = Cluster::new([queue("a", 4).strict(), stored, job("asked", "a", -4)]);
    cluster.apply_all([job("v", "a", 4), job("w", "a", 4)]);
    assert_eq!(cluster.holders(), ["stored", "v"]);
    cluster.assert_waits("asked", "Inadmissible", "cpu");
    assert_eq!(cluster.reserved("a"), "4");
}

#[test]
fn a_template_that_does_not_decode_says_so_and_blocks_nobody() {
    let mut cluster = Cluster::new([queue("a", 4).strict()]);
    cluster.apply_all([asking("bad", "a", json!({"cpu": "lots"})), job("w", "a", 4)]);
    cluster.assert_waits("bad", "Inadmissible", "cpu");
    assert_eq!(cluster.holders(), ["w"]);
}
