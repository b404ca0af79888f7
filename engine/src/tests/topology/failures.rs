//! Failed nodes are replaced, and no live pod is moved.

use super::*;

fn live(name: &str, node: &str) -> Object {
    bound_pod(name, node, json!({"cpu": 1})).of("w")
}

#[test]
fn a_node_fails_at_once_if_it_is_gone_and_otherwise_when_no_pod_is_live_on_it() {
    let x = || node("b/r/x", 1);
    let without_condition = x().with(json!({"status": {"conditions": null}}));
    for (change, at_once) in [
        (None, true),
        (Some(without_condition), true),
        (Some(x().ready("False")), false),
        (Some(x().tainted()), false),
    ] {
        let mut cluster = cluster([x(), node("b/r/y", 2), pods("w", 1)]);
        cluster.apply(live("w-0", "x"));
        match change {
            Some(node) => cluster.apply(node),
            None => cluster.remove("Node", "x"),
        }
        assert_eq!(cluster.places("w"), if at_once { "y:1" } else { "x:1" });
        cluster.apply(live("w-0", "x").with(json!({"metadata": {"deletionTimestamp": START}})));
        assert_eq!((&*cluster.places("w"), cluster.evictions()), ("y:1", vec![]));
    }
}

#[test]
fn a_place_that_was_replaced_goes_back_to_a_pod_that_turns_out_to_run_in_it() {
    let mut cluster = cluster([node("b/r/x", 2), node("b/r/y", 3), pods("w", 2)]);
    cluster.apply(node("b/r/x", 2).tainted());
    assert_eq!(cluster.places("w"), "y:2");
    cluster.apply(live("w-0", "x"));
    assert_eq!(cluster.places("w"), "y:1 x:1");
    cluster.apply(node("b/r/x", 2).with(json!({"status": {"conditions": null}})));
    assert_eq!((&*cluster.places("w"), cluster.evictions()), ("y:2", vec![]));
}

#[test]
fn a_cordon_alone_moves_nothing_and_does_not_stand_in_the_way_of_a_replacement() {
    let mut cluster = cluster(nodes(&[("b/r/x", 1), ("b/r/y", 1), ("b/r/z", 1), ("b/other/a", 1)]));
    cluster.apply_in_turn([
        placed("w", "a", 2, 1, required(RACK)),
        node("b/r/x", 1).spec(json!({"unschedulable": true})),
    ]);
    cluster.remove("Node", "y");
    assert_eq!(cluster.places("w"), "x:1 z:1");
}

#[test]
fn t5_a_replacement_comes_before_a_head_that_wants_the_same_node() {
    let mut cluster = cluster([node("b/r/x", 1), pods("w", 1), pods("waits", 1)]);
    cluster.apply_all([node("b/r/x", 1).ready("False"), node("b/r/y", 1)]);
    assert_eq!((&*cluster.places("w"), cluster.running()), ("y:1", vec!["w"]));
}

#[test]
fn t15_a_node_is_known_by_its_hostname_label() {
    let named = || node("b/r/node-1", 1).label(HOST, "host-1");
    let mut cluster = cluster([named(), node("b/r/spare", 2), pods("w", 1)]);
    cluster.advance(600);
    assert_eq!(cluster.places("w"), "host-1:1");
    cluster.apply(named().ready("False"));
    assert_eq!(cluster.places("w"), "spare:1");
}

#[test]
fn t16_a_pod_that_is_made_again_gets_another_place_while_its_neighbour_stays() {
    let mut cluster = cluster([node("b/r/x", 2), node("b/r/y", 3), pods("w", 2)]);
    cluster.apply_in_turn([live("w-0", "x"), live("w-1", "x"), node("b/r/x", 2).tainted()]);
    assert_eq!(cluster.places("w"), "x:2");
    cluster.remove("Pod", "w-1");
    assert_eq!(cluster.places("w"), "x:1 y:1");
}

#[test]
fn t17_nodes_that_fail_together_are_replaced_inside_the_required_domain() {
    let host = |it: usize| node(&format!("b/r/n{it:03}"), 1);
    let mut cluster = cluster((0..502).map(host).chain(nodes(&[("b/a/a1", 1), ("b/a/a2", 1)])));
    cluster.apply(placed("w", "a", 500, 1, required(RACK)));
    cluster.apply_all([7, 300].map(|it| host(it).ready("False")));
    let places = cluster.places("w");
    assert!(
        places.ends_with("n500:1 n501:1")
            && !places.contains("n007")
            && places.split(' ').count() == 500
    );
    assert_eq!((cluster.evictions(), cluster.events("w").last()), (vec![], Some(&"NodesReplaced")));
}

#[test]
fn t17_a_leader_is_replaced_beside_its_workers() {
    let mut cluster = cluster(nodes(&[("b/r/x", 1), ("b/r/y", 2), ("b/a/elsewhere", 1)]));
    cluster.apply(with_leader("w", 1, 1, 2));
    cluster.apply_all([node("b/r/x", 1).ready("False"), node("b/r/z", 9)]);
    assert_eq!(cluster.places("w"), "z:1 | y:1");
}

#[test]
fn each_broken_slice_is_completed_in_its_own_domain() {
    let mut cluster = cluster(["b/r1/a", "b/r1/b", "b/r2/c", "b/r2/d"].map(|it| node(it, 1)));
    cluster.apply(placed("w", "a", 4, 1, sliced(json!({}), RACK, 2)));
    let failed = ["b/r1/a", "b/r2/c"].map(|it| node(it, 1).ready("False"));
    cluster.apply_all(failed.into_iter().chain(nodes(&[
        ("b/r1/e", 2),
        ("b/r2/f", 2),
        ("b/r0/g", 1),
    ])));
    assert_eq!(cluster.places("w"), "b:1 e:1 d:1 f:1");
}

#[test]
fn a_last_slice_that_was_never_full_is_not_taken_for_a_broken_one() {
    let mut cluster = cluster(nodes(&[("b/r1/a", 4), ("b/r2/b", 2)]));
    cluster.apply(placed("w", "a", 6, 1, sliced(json!({}), RACK, 4)));
    cluster.apply_all([node("b/r3/c", 4), node("b/r1/a", 4).ready("False")]);
    assert_eq!((cluster.places("w"), cluster.evictions().len()), ("c:4 b:2".into(), 0));
}

fn without_spare(gates: Value) -> Cluster {
    let mut cluster = with_gates(gates, nodes(&[("b/r/x", 1), ("b/r/y", 1), ("b/other/z", 1)]));
    cluster
        .apply_in_turn([placed("w", "a", 2, 1, required(RACK)), node("b/r/x", 1).ready("False")]);
    cluster
}

#[test]
fn with_no_replacement_the_workload_is_evicted_and_queues_again() {
    let mut cluster = without_spare(json!({}));
    assert_eq!(cluster.state("w", "Evicted"), "True/NodeFailures");
    assert!(cluster.message("w", "Evicted").ends_with("no replacement for unhealthy node(s): x"));
    cluster.apply_in_turn([node("b/r/x", 1)]);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn without_fail_fast_it_waits_for_a_spare_or_for_its_node_to_recover() {
    for (remedy, places) in [(node("b/r/x", 1), "x:1 y:1"), (node("b/r/spare", 1), "spare:1 y:1")] {
        let mut cluster = without_spare(json!({"TASFailedNodeReplacementFailFast": false}));
        cluster.restart();
        assert_eq!(cluster.status("w")["unhealthyNodes"], json!([{"name": "x"}]));
        cluster.apply_in_turn([remedy]);
        assert_eq!(
            (&*cluster.places("w"), &cluster.status("w")["unhealthyNodes"]),
            (places, &Value::Null)
        );
        assert_eq!(cluster.evictions(), [""; 0]);
    }
    let cluster = without_spare(json!({"TASFailedNodeReplacement": false}));
    assert_eq!((&*cluster.places("w"), cluster.evictions()), ("x:1 y:1", vec![]));
}

#[test]
fn t18_a_pod_on_a_node_that_was_replaced_still_counts_there() {
    let lingering = live("w-0", "x").with(json!({"metadata": {"deletionTimestamp": START}}));
    for (pod, places) in [(live("w-0", "x"), ["x:1", "y:1"]), (lingering, ["y:1", ""])] {
        let mut cluster = cluster([node("b/r/x", 1), node("b/r/y", 1), pods("w", 1)]);
        cluster.apply_in_turn([
            node("b/r/x", 1).ready("False"),
            pod,
            node("b/r/x", 1),
            pods("next", 1),
        ]);
        assert_eq!(["w", "next"].map(|it| cluster.places(it)), places);
        assert_eq!(cluster.status("w")["unhealthyNodes"], Value::Null);
    }
}

#[test]
fn no_node_has_failed_while_the_nodes_are_being_listed() {
    let mut cluster = cluster([node("b/r/x", 2), pods("w", 1)]);
    cluster.manual = true;
    cluster.engine.forget_nodes();
    cluster.apply(pods("next", 1));
    cluster.run();
    cluster.assert_waits("next", "Pending", "the nodes are still being listed");
    cluster.apply(node("b/r/x", 2));
    cluster.engine.set_nodes_listed();
    cluster.settle();
    assert_eq!((cluster.running(), cluster.evictions()), (vec!["next", "w"], vec![]));
}

#[test]
fn a_lack_of_quota_is_explained_without_the_nodes() {
    let mut cluster = cluster([node("b/r/x", 2000), job("holder", "a", 1000), pods("w", 1)]);
    cluster.engine.forget_nodes();
    let key = crate::ObjectKey::new("default", "w");
    let explanation = cluster.engine.explain(&key, &|it| Some(it.key.to_string())).unwrap();
    assert!(explanation.agrees_with_status() && !explanation.shows_nodes(), "{explanation:?}");
    let json = json!(explanation);
    assert_eq!(json["obstacles"][0]["holders"][0]["job"], "default/holder");
    assert_eq!(json["canNeverFit"], false);
}
