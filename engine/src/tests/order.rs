//! Who goes first, and who may be passed.

use super::fixture::*;

/// Finishes the Workloads of a queue with room for one, and returns the order in which they ran.
fn drain(cluster: &mut Cluster) -> Vec<String> {
    let mut order = Vec::new();
    while let [name] = cluster.holders()[..] {
        let name = name.to_owned();
        cluster.finish(&name);
        order.push(name);
    }
    order
}

#[test]
fn priority_comes_first_then_age_then_uid() {
    let mut cluster = Cluster::new([queue("a", 0)]);
    let with_uid = |name, uid| job(name, "a", 1).with(json!({"metadata": {"uid": uid}}));
    cluster.apply_all([job("negative", "a", 1).priority(-1), with_uid("old", "9")]);
    cluster.advance(1);
    cluster.apply_all([with_uid("uid-2", "2"), with_uid("uid-1", "1")]);
    cluster.advance(1);
    cluster.apply(job("urgent", "a", 1).priority(1));
    cluster.apply(queue("a", 1));
    let expected = ["urgent", "old", "uid-1", "uid-2", "negative"];
    assert_eq!(drain(&mut cluster), expected);
}

#[test]
fn age_orders_workloads_of_different_shapes() {
    let mut cluster = Cluster::new([queue("a", 0)]);
    for (name, cpu) in [("w", 3), ("x", 4), ("y", 3), ("z", 4)] {
        cluster.apply(job(name, "a", cpu));
        cluster.advance(1);
    }
    cluster.apply(queue("a", 4));
    assert_eq!(drain(&mut cluster), ["w", "x", "y", "z"]);
}

#[test]
fn a_raised_priority_moves_a_waiting_workload_up() {
    let mut cluster = Cluster::new([queue("a", 1)]);
    cluster.apply_all(["x", "y", "z"].map(|name| job(name, "a", 1)));
    cluster.edit("z", json!({"spec": {"priority": 1}}));
    assert_eq!(drain(&mut cluster), ["x", "z", "y"]);
}

#[test]
fn best_effort_lets_a_small_workload_pass_one_that_does_not_fit() {
    let mut cluster = Cluster::new([queue("a", 4)]);
    cluster.apply_all([job("x", "a", 3), job("y", "a", 2), job("z", "a", 1)]);
    assert_eq!(cluster.holders(), ["x", "z"]);
}

#[test]
fn a_strict_head_blocks_its_queue_until_it_fits_or_leaves() {
    for leaver in ["x", "y"] {
        let mut cluster = Cluster::new([queue("a", 4).strict()]);
        cluster.apply_all([job("x", "a", 3), job("y", "a", 2), job("z", "a", 1)]);
        assert_eq!(cluster.holders(), ["x"]);
        cluster.assert_waits("z", "Pending", "behind");
        cluster.delete(leaver);
        assert_eq!(cluster.holders().len(), 2);
    }
}

#[test]
fn a_higher_priority_or_a_change_of_strategy_passes_a_strict_head() {
    let mut cluster = Cluster::new([queue("a", 4).strict()]);
    cluster.apply_all([job("huge", "a", 5), job("small", "a", 1)]);
    cluster.apply(job("urgent", "a", 1).priority(1));
    assert_eq!(cluster.holders(), ["urgent"]);
    cluster.apply(queue("a", 4));
    assert_eq!(cluster.holders(), ["small", "urgent"]);
}

#[test]
fn an_unselected_namespace_blocks_nobody_and_is_admitted_once_it_matches() {
    let selector = json!({"namespaceSelector": {"matchLabels": {"team": "ml"}}});
    let mut cluster = Cluster::new([
        queue("a", 4).strict().spec(selector),
        namespace("ml", json!({"team": "ml"})),
        local_queue("a", "a").in_namespace("ml"),
    ]);
    cluster.apply_all([job("out", "a", 1), job("in", "a", 1).in_namespace("ml")]);
    assert_eq!(cluster.holders(), ["in"]);
    cluster.assert_waits("out", "Pending", "doesn't match ClusterQueue selector");
    cluster.apply(namespace("default", json!({"team": "ml"})));
    assert_eq!(cluster.holders(), ["in", "out"]);
}

#[test]
fn an_absent_selector_matches_no_namespace() {
    let mut cluster = Cluster::new([queue("a", 4).spec(json!({"namespaceSelector": null}))]);
    cluster.apply(job("w", "a", 1));
    cluster.assert_waits("w", "Pending", "doesn't match ClusterQueue selector");
    cluster.apply(queue("a", 4));
    assert_eq!(cluster.holders(), ["w"]);
}

#[test]
fn quota_freed_just_after_a_failed_attempt_needs_no_further_event() {
    let mut cluster = Cluster::new([queue("a", 4), job("old", "a", 4)]);
    cluster.manual = true;
    cluster.apply(job("w", "a", 4));
    cluster.deliver();
    cluster.decide();
    cluster.send();
    cluster.delete("old");
    cluster.settle();
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_crowd_that_cannot_fit_neither_starves_others_nor_is_written_again() {
    let quotas = group(&["cpu", "example.com/gpu"], &[("default", &["4", "1"])]);
    let gpu_job = |index| asking(&format!("gpu-{index}"), "a", json!({"example.com/gpu": 1}));
    let mut cluster = Cluster::new([queue("a", 0).groups([quotas])]);
    cluster.apply_all((0..=10_000).map(gpu_job));
    assert_eq!(cluster.writes.len(), 10_001);
    for name in ["x", "y", "z"] {
        cluster.apply(job(name, "a", 4));
        assert_eq!(cluster.holders(), ["gpu-0", name]);
        cluster.delete(name);
    }
    assert_eq!(cluster.writes.len(), 10_001 + 3);
}
