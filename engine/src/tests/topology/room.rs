//! What is free on the nodes, and who is woken when that changes.

use sluice_crds::ReclaimablePod;

use super::*;

fn cpu(amount: i64) -> Value {
    json!({"cpu": amount})
}

#[test]
fn t1_pod_slots_count_like_any_resource() {
    let small = node("b/r/n", 8).allocatable(json!({"pods": "2"}));
    let mut cluster = cluster([small, bound_pod("daemon", "n", json!({}))]);
    cluster.apply_in_turn([pods("low", 1), pods("equal", 1)]);
    cluster.assert_waits("equal", "Pending", r#"resource "pods": 1"#);
    cluster.apply(pods("high", 1).priority(1));
    assert_eq!(cluster.running(), ["high"]);
}

#[test]
fn t5_two_heads_of_one_cycle_never_share_a_place() {
    for (sizes, places) in
        [(&[("b/r/x", 4)][..], ["x:4", ""]), (&[("b/r/x", 4), ("b/r/y", 5)], ["x:4", "y:4"])]
    {
        for cohort in ["all", "apart"] {
            let mut cluster = cluster(nodes(sizes));
            cluster.apply_all([queue("a", 9).cohort("all"), queue("b", 9).cohort(cohort)]);
            cluster.apply_all([pods("first", 4), job("second", "b", 1).count(4)]);
            assert_eq!(["first", "second"].map(|it| cluster.places(it)), places);
        }
    }
}

#[test]
fn t6_flavors_that_select_one_node_share_its_room_across_cohorts() {
    let other = [topology_flavor("other", "default"), queue("b", 0).flavors(&[("other", 9)])];
    let mut cluster = cluster([node("b/r/n", 4)].into_iter().chain(other));
    cluster.apply_all([pods("first", 4), job("second", "b", 4)]);
    assert_eq!(cluster.running(), ["first"]);
    cluster.finish("first");
    assert_eq!(cluster.running(), ["second"]);
}

#[test]
fn t7_a_node_is_not_promised_again_until_the_pods_have_left_it() {
    let mut cluster = cluster(nodes(&[("b/r/x", 4), ("b/r/y", 5)]));
    cluster.apply_in_turn([job("old", "a", 4), bound_pod("old-0", "x", cpu(4)).of("old")]);
    cluster.delete("old");
    cluster.apply_in_turn([job("next", "a", 4), job("last", "a", 4)]);
    assert_eq!(["next", "last"].map(|it| cluster.places(it)), ["y:1", ""]);
    cluster.remove("Pod", "old-0");
    cluster.advance(1);
    assert_eq!(cluster.places("last"), "x:1");
}

#[test]
fn t8_the_places_of_pods_that_are_done_go_to_others() {
    let done = |name: &str, count| vec![ReclaimablePod { name: name.into(), count }];
    let mut cluster = cluster(nodes(&[("b/r/x", 4), ("b/r/y", 4), ("b/r/z", 4)]));
    let sets = json!([placed_set("load", 1, 4, json!({})), placed_set("main", 2, 4, json!({}))]);
    cluster.apply_in_turn([workload("w", "a", sets), job("second", "a", 4), job("third", "a", 4)]);
    cluster.owner("w", |owner| owner.report.reclaimable = done("load", 1));
    assert_eq!(cluster.places("second"), "x:1");

    cluster.apply(bound_pod("w-1", "z", cpu(4)).of("w"));
    cluster.owner("w", |owner| owner.report.reclaimable = done("main", 1));
    assert_eq!(["w", "third"].map(|it| cluster.places(it)), ["x:1 | z:1", "y:1"]);
}

#[test]
fn t9_work_starts_when_an_unmanaged_pod_ends_or_shrinks() {
    let mut cluster = cluster([node("b/r/n", 4), bound_pod("other", "n", cpu(4))]);
    cluster.apply_in_turn([job("small", "a", 1), job("large", "a", 3)]);
    assert_eq!(cluster.running(), [""; 0]);
    cluster.apply(bound_pod("other", "n", cpu(3)));
    assert_eq!(cluster.running(), ["small"]);
    cluster.remove("Pod", "other");
    cluster.advance(1);
    assert_eq!(cluster.running(), ["large", "small"]);
}

#[test]
fn t10_usage_outlasts_its_topology_and_flavor() {
    for (kind, object, reason) in [
        (
            "Topology",
            topology("default", &[BLOCK, RACK, HOST]),
            r#"there is no Topology "default" for TAS flavor "default""#,
        ),
        ("ResourceFlavor", topology_flavor("default", "default"), "missing ResourceFlavor"),
    ] {
        let mut cluster = cluster([node("b/r/n", 4)]);
        cluster.apply_in_turn([pods("stays", 2), pods("goes", 2)]);
        cluster.remove(kind, "default");
        cluster.delete("goes");
        cluster.apply_in_turn([pods("large", 3), pods("fits", 2)]);
        cluster.assert_waits("fits", "Inadmissible", reason);
        cluster.apply(object);
        assert_eq!(cluster.running(), ["fits", "stays"]);
    }
}

#[test]
fn t14_a_pool_has_only_the_room_of_the_nodes_that_the_pods_may_use() {
    let mut cluster = cluster([node("b/r/x", 3), node("b/r/y", 3), node("b/r/z", 9).tainted()]);
    cluster.apply(topology("default", &[BLOCK, RACK]));
    cluster.apply_in_turn([placed("pooled", "a", 3, 2, required(RACK)), pods("more", 1)]);
    assert_eq!(["pooled", "more"].map(|it| cluster.places(it)), ["b/r:3", ""]);
    cluster.apply(bound_pod("pooled-0", "x", cpu(2)).of("pooled"));
    cluster.apply(pods("tolerant", 9).pod(json!({"tolerations": [{"operator": "Exists"}]})));
    assert_eq!(cluster.places("tolerant"), "b/r:9");
}

#[test]
fn t21_a_node_that_has_shrunk_below_its_use_counts_as_full() {
    let mut cluster = cluster(nodes(&[("b/r/x", 4), ("b/r/y", 5)]));
    cluster.apply_in_turn([
        pods("runs", 4),
        node("b/r/x", 1),
        placed("next", "a", 5, 1, required(RACK)),
    ]);
    assert_eq!(["runs", "next"].map(|it| cluster.places(it)), ["x:4", "y:5"]);
    assert_eq!(json!(cluster.engine.topologies()[0].overbooked), json!({"x": {"cpu": "3"}}));
}

#[test]
fn a_node_gets_pods_only_while_it_is_ready_uncordoned_and_labelled() {
    let good = || node("b/r/n", 4);
    for bad in [
        good().ready("Unknown"),
        good().spec(json!({"unschedulable": true})),
        good().label(RACK, json!(null)),
    ] {
        let mut cluster = cluster([bad, pods("w", 1)]);
        cluster.assert_waits(
            "w",
            "Pending",
            "no topology domains at level: kubernetes.io/hostname",
        );
        cluster.apply(good());
        assert_eq!(cluster.running(), ["w"]);
    }
}

#[test]
fn a_toleration_that_runs_out_does_not_let_a_pod_onto_a_node() {
    let draining =
        node("b/r/n", 4).spec(json!({"taints": [{"key": "drain", "effect": "NoExecute"}]}));
    let toleration =
        json!({"tolerations": [{"key": "drain", "operator": "Exists", "tolerationSeconds": 60}]});
    let cluster = cluster([draining, pods("w", 1).pod(toleration)]);
    cluster.assert_waits("w", "Pending", r#"taint "drain:NoExecute": 1"#);
}

#[test]
fn changing_counts_cause_no_write_and_neither_does_a_restart() {
    let mut cluster = cluster([node("b/r/n", 4), pods("w", 5)]);
    let before = cluster.writes.len();
    cluster.apply_in_turn([bound_pod("one", "n", cpu(1)), bound_pod("one", "n", cpu(4))]);
    cluster.restart();
    assert_eq!(cluster.writes.len(), before);
}

#[test]
fn a_reservation_that_turns_up_on_a_full_node_is_withdrawn() {
    let mut cluster = cluster([node("b/r/n", 4), pods("ours", 4)]);
    cluster.apply(pods("theirs", 4).with(json!({"status": cluster.status("ours")})));
    assert_eq!(cluster.holders(), ["ours"]);
    assert!(cluster.events("theirs").contains(&"ReservationWithdrawn"));
}

#[test]
fn an_assignment_that_cannot_be_stored_frees_its_nodes() {
    let mut cluster = cluster([node("b/r/n", 4)]);
    cluster.manual = true;
    cluster.apply_all([pods("huge", 4), pods("next", 4)]);
    while cluster.deliver() {}
    cluster.decide();
    cluster.send();
    cluster.refuse("request is too large");
    cluster.settle();
    cluster.assert_waits("huge", "Pending", "request is too large");
    assert_eq!(cluster.running(), ["next"]);
}
