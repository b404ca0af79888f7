//! Which leaves each kind of request gets, and what it is told if it gets none.

use super::*;

fn example() -> Vec<Object> {
    nodes(&[("b/r1/a", 3), ("b/r1/b", 3), ("b/r1/c", 1), ("b/r2/d", 4), ("b/r2/e", 2)])
}

#[test]
fn best_fit_uses_few_domains_and_least_free_uses_up_the_fullest() {
    for (count, request, places) in [
        (5, required(RACK), "d:4 e:1"),
        (4, required(BLOCK), "d:4"),
        (8, json!({"preferred": RACK}), "a:3 c:1 d:4"),
        (3, json!({"unconstrained": true}), "a:3"),
        (5, json!({"unconstrained": true}), "a:2 c:1 e:2"),
        (5, json!({"unconstrained": false}), "a:2 c:1 e:2"),
        (4, sliced(required(BLOCK), RACK, 4), "d:2 e:2"),
    ] {
        let mut cluster = cluster(example());
        cluster.apply(placed("w", "a", count, 1, request.clone()));
        assert_eq!(cluster.places("w"), places, "{request}");
    }
}

#[test]
fn the_gates_choose_between_packing_and_balancing() {
    let hosts = || nodes(&[("b/r1/a", 10), ("b/r1/b", 10), ("b/r1/c", 2)]);
    for (gates, request, places) in [
        (json!({}), json!({"preferred": HOST}), "a:10 c:2"),
        (json!({"TASBalancedPlacement": true}), json!({"preferred": HOST}), "a:6 b:6"),
        (json!({"TASBalancedPlacement": true}), json!({"preferred": RACK}), "a:6 b:6"),
        (
            json!({"TASBalancedPlacement": true}),
            sliced(json!({"preferred": RACK}), HOST, 4),
            "a:8 b:4",
        ),
        (json!({"TASBalancedPlacement": true}), required(RACK), "a:10 c:2"),
        (json!({"TopologyAwareScheduling": false}), required(HOST), ""),
    ] {
        let mut cluster = with_gates(gates.clone(), hosts());
        cluster.apply(placed("w", "a", 12, 1, request));
        assert_eq!((cluster.running(), &*cluster.places("w")), (vec!["w"], places), "{gates}");
    }
    let mut cluster = with_gates(json!({"TASProfileMixed": false}), example());
    cluster.apply(pods("w", 5));
    assert_eq!(cluster.places("w"), "c:1 d:4");
}

#[test]
fn a_request_that_cannot_be_met_says_why_and_holds_up_nobody() {
    let layers = |layers: [(&str, i32); 2]| json!({"podsetSliceRequiredTopologyConstraints": layers.map(|(level, size)| json!({"topology": level, "size": size}))});
    for (count, cpu, request, message) in [
        (8, 1, required(RACK), r#"topology "default" allows to fit only 7 out of 8 pod(s)"#),
        (4, 3, json!({}), r#"only 3 out of 4 pod(s). Total nodes: 5; excluded: resource "cpu": 2"#),
        (
            1,
            5,
            json!({}),
            "main: a pod is larger than any node: it requests 5 cpu and the largest has 4",
        ),
        (5, 1, sliced(json!({}), HOST, 5), "doesn't allow to fit any of 1 slice(s)"),
        (
            12,
            1,
            layers([(RACK, 6), (HOST, 2)]),
            "fit; 1/2 slice(s) fit on level rack; 5/6 slice(s) fit on level kubernetes.io/hostname",
        ),
        (1, 1, required("row"), r#"Flavor "default" does not contain the requested level"#),
        (
            2,
            1,
            sliced(required(RACK), BLOCK, 2),
            "podset slice topology block is above the podset topology rack",
        ),
        (
            4,
            1,
            layers([(RACK, 4), (BLOCK, 2)]),
            "layer topology block must be at a lower level than rack",
        ),
        (
            4,
            1,
            layers([(RACK, 4), (HOST, 3)]),
            "layer size 3 must evenly divide parent layer size 4",
        ),
        (4, 1, layers([(RACK, 0), (HOST, 0)]), "slice size 0 must be greater than 0"),
        (i32::MAX, 0, json!({}), "only 550 out of 2147483647 pod(s)"),
    ] {
        let mut cluster = cluster(example());
        cluster.apply_in_turn([placed("w", "a", count, cpu, request), pods("other", 1)]);
        cluster.assert_waits("w", "Pending", message);
        assert_eq!(cluster.running(), ["other"]);
    }
}

#[test]
fn only_pods_that_ask_for_a_topology_get_one_where_the_queue_has_both_kinds_of_flavor() {
    let mut cluster = cluster(example());
    cluster.apply_all([flavor("plain"), queue("a", 0).flavors(&[("plain", 1), ("default", 9)])]);
    cluster.apply_in_turn([
        placed("asks", "a", 1, 1, required(RACK)),
        pods("first", 1),
        pods("second", 1),
    ]);
    assert_eq!(["asks", "first"].map(|it| cluster.flavor(it)), ["default", "plain"]);
    assert_eq!(cluster.places("first"), "");
    cluster.assert_waits(
        "second",
        "Pending",
        r#"Flavor "default" supports only TopologyAwareScheduling"#,
    );
}

#[test]
fn pod_sets_may_end_on_different_flavors() {
    let other = node("b/r1/y", 4).label("pool", "other");
    let mut cluster = cluster([node("b/r1/x", 4), other, topology_flavor("other", "other")]);
    cluster.apply(queue("a", 0).flavors(&[("default", 99), ("other", 99)]));
    let only_default = Object(placed_set("second", 1, 4, json!({})))
        .with(json!({"template": {"spec": {"nodeSelector": {HOST: "x"}}}}));
    cluster.apply(workload(
        "w",
        "a",
        json!([placed_set("first", 1, 4, json!({})), only_default.0]),
    ));
    assert_eq!(cluster.places("w"), "y:1 | x:1");
}

#[test]
fn partial_admission_takes_as_many_pods_as_the_nodes_hold() {
    let mut cluster = cluster(example());
    cluster.apply(
        placed("w", "a", 20, 1, required(RACK)).at("/spec/podSets/0", json!({"minCount": 2})),
    );
    assert_eq!(cluster.places("w"), "a:3 b:3 c:1");
}

#[test]
fn t11_every_admitted_pod_has_a_place_though_the_last_slice_is_not_full() {
    for (count, min_count, places) in
        [(3, None, "a:2 b:1"), (1, None, "a:1"), (7, Some(1), "a:2 b:3")]
    {
        let mut cluster = cluster(nodes(&[("b/r1/a", 2), ("b/r1/b", 3)]));
        let workload = placed("w", "a", count, 1, sliced(required(RACK), HOST, 2));
        cluster.apply(workload.at("/spec/podSets/0", json!({"minCount": min_count})));
        assert_eq!(cluster.places("w"), places);
    }
}

#[test]
fn a_last_slice_needs_only_its_own_room_in_the_required_domain_and_has_the_last_ranks() {
    let racks =
        [("b/r0/p", 4), ("b/r0/q", 1), ("b/r0/r", 1), ("b/r1/a", 2), ("b/r1/b", 5), ("b/r2/z", 2)];
    let mut cluster = cluster(nodes(&racks));
    cluster.apply(placed("w", "a", 6, 1, sliced(required(RACK), HOST, 4)));
    assert_eq!(cluster.places("w"), "b:4 a:2");
}

#[test]
fn two_nodes_with_one_hostname_are_not_added_up() {
    let mut cluster = cluster([node("b/r/x", 8), node("b/r/y", 8).label(HOST, "x")]);
    cluster.apply(job("w", "a", 16));
    cluster.assert_waits("w", "Pending", "doesn't allow to fit");
}

#[test]
fn t12_a_leader_goes_where_it_costs_its_workers_no_room() {
    let mut cluster =
        cluster(nodes(&[("b/r1/x", 2), ("b/r1/y", 4), ("b/r1/z", 3), ("b/r0/tight", 8)]));
    cluster.apply_in_turn([with_leader("w", 1, 4, 2), with_leader("next", 1, 4, 2)]);
    assert_eq!(cluster.places("w"), "z:1 | x:1 y:2 z:1");
    cluster.assert_waits("next", "Pending", "doesn't allow to fit the leader beside 4 pod(s)");
}

#[test]
fn t13_a_leader_lands_on_a_node_that_its_own_selector_matches() {
    let mut cluster = cluster([node("b/r1/x", 4), node("b/r1/y", 4).label("disk", "ssd")]);
    let selector = json!({"nodeSelector": {"disk": "ssd"}});
    cluster.apply(with_leader("w", 1, 2, 2).at("/spec/podSets/0/template/spec", selector));
    assert_eq!(cluster.places("w"), "y:1 | x:1 y:1");
}

#[test]
fn a_group_of_another_shape_is_refused_and_a_leader_may_request_nothing() {
    let mut cluster = cluster(example());
    let member =
        |name, count| placed_set(name, count, 1, json!({"required": RACK, "podSetGroupName": "g"}));
    cluster.apply(workload("three", "a", json!([member("x", 1), member("y", 1), member("z", 1)])));
    cluster.apply(workload("large", "a", json!([member("x", 2), member("y", 2)])));
    for name in ["three", "large"] {
        cluster.assert_waits(name, "Pending", "needs two pod sets, of which one has a single pod");
    }
    cluster.apply(
        with_leader("idle", 0, 1, 4)
            .at("/spec/podSets/0/template/spec", json!({"containers": [{"name": "c"}]})),
    );
    assert_eq!(cluster.places("idle"), "d:1 | d:1");
}

#[test]
fn t20_domains_are_told_apart_by_their_whole_path() {
    let mut cluster = cluster(nodes(&[("b/r1/b", 1), ("b/r10/x", 1), ("c/r1/y", 1)]));
    cluster.apply_in_turn([
        placed("rack", "a", 2, 1, required(RACK)),
        placed("block", "a", 2, 1, required(BLOCK)),
    ]);
    cluster.assert_waits("rack", "Pending", "pod(s)");
    assert_eq!(cluster.places("block"), "b:1 x:1");
}
