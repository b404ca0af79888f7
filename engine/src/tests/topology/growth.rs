//! A slice keeps the places of the Workload that it replaces.

use super::*;
use crate::tests::slices::{first, slice};

#[test]
fn growing_needs_room_only_for_the_added_pods_whatever_the_gate_says() {
    for is_on in [false, true] {
        let mut cluster = with_gates(
            json!({"ElasticJobsViaWorkloadSlicesWithTAS": is_on}),
            [node("b/r/x", 2), first(2)],
        );
        cluster.apply(slice("second", 3, 1));
        cluster.assert_waits("second", "Pending", "doesn't allow to fit any of 1 pod(s)");
        cluster.apply(node("b/r/a", 3));
        assert_eq!((cluster.running(), &*cluster.places("second")), (vec!["second"], "a:1 x:2"));
    }
}

#[test]
fn added_pods_stay_in_the_required_domain_and_may_preempt_there() {
    let in_rack = |it: Object| {
        it.at("/spec/podSets/0", json!({"topologyRequest": required(RACK)})).priority(1)
    };
    let mut cluster = cluster([node("b/r/x", 2), in_rack(first(2))]);
    cluster.apply_in_turn([
        node("b/r/y", 1),
        on_host(pods("low", 1), "y"),
        node("b/other/z", 9),
        in_rack(slice("second", 3, 1)),
    ]);
    assert_eq!((&*cluster.places("second"), cluster.evictions()), ("x:2 y:1", vec!["low"]));
}

#[test]
fn pods_that_have_grown_keep_only_the_places_that_still_hold_them() {
    let mut cluster = cluster([node("b/r/x", 3), node("b/r/y", 4), first(2)]);
    cluster.apply(slice("second", 2, 2));
    assert_eq!(cluster.places("second"), "x:1 y:1");
}

#[test]
fn shrinking_gives_up_the_places_that_have_no_pod() {
    let mut cluster = cluster([node("b/r/x", 1), node("b/r/y", 1), first(2), pods("next", 1)]);
    cluster.apply(bound_pod("first-1", "y", json!({"cpu": 1})).of("first"));
    cluster.edit("first", json!({"spec": {"podSets": [pod_set("main", 1, json!({"cpu": 1}))]}}));
    assert_eq!(["first", "next"].map(|it| cluster.places(it)), ["y:1", "x:1"]);
}
