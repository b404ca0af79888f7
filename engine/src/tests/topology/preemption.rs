//! Nobody is evicted unless that frees the right nodes, and those are held for the preemptor.

use super::*;

#[test]
fn only_the_work_on_the_nodes_that_are_needed_is_evicted() {
    for config in [json!({}), fair_sharing(BOTH_STRATEGIES)] {
        let setup = [
            topology("default", &[HOST]),
            topology_flavor("default", "default"),
            queue("a", 1000).preempts("LowerPriority"),
        ];
        let mut cluster = Cluster::configured(config, setup);
        cluster.apply_all((0..6).map(|it| node(&format!("b/r/n{it}"), 8)));
        cluster.apply_in_turn(
            (0..12)
                .map(|it| on_host(job(&format!("low-{it:02}"), "a", 3), &format!("n{}", it % 6))),
        );
        cluster.apply(job("high", "a", 8).count(2).priority(1));
        assert_eq!(cluster.places("high"), "n4:1 n5:1");
        assert_eq!(cluster.evictions(), ["low-04", "low-05", "low-10", "low-11"]);
    }
}

#[test]
fn t2_nobody_is_evicted_if_no_node_would_be_free() {
    let hosts = ["w", "x", "y", "z"];
    let mut cluster = cluster(hosts.map(|it| node(&format!("b/r/{it}"), 8)));
    for host in hosts {
        cluster.apply(on_host(job(&format!("high-{host}"), "a", 6).priority(1), host));
        cluster.apply(on_host(job(&format!("low-{host}"), "a", 2), host));
    }
    cluster.apply(job("large", "a", 8).priority(1));
    cluster.assert_waits("large", "Pending", "doesn't allow to fit any of 1 pod(s)");
    assert_eq!(cluster.evictions(), [""; 0]);
}

#[test]
fn t3_work_that_takes_only_a_pod_slot_is_a_victim_too() {
    let mut cluster = cluster([node("b/r/n", 8).allocatable(json!({"pods": "2", "gpu": "2"}))]);
    cluster.apply(
        queue("a", 0)
            .groups([group(&["cpu", "gpu"], &[("default", &["9", "9"])])])
            .preempts("LowerPriority"),
    );
    cluster.apply_in_turn([asking("gpu", "a", json!({"gpu": 1})), job("cpu", "a", 1)]);
    cluster.apply(asking("high", "a", json!({"gpu": 1})).count(2).priority(1));
    assert_eq!((cluster.running(), cluster.evictions()), (vec!["high"], vec!["cpu", "gpu"]));
}

fn two_flavors(second: Object, when_can_preempt: &str) -> Cluster {
    let queue = queue("a", 0).flavors(&[("default", 4), ("other", 4)]).preempts("LowerPriority");
    let queue = queue.spec(json!({"flavorFungibility": {"whenCanPreempt": when_can_preempt}}));
    let mut cluster = cluster([
        node("b/r/x", 4),
        second.label("pool", "other"),
        topology_flavor("other", "other"),
        queue,
    ]);
    cluster.apply_in_turn([job("low", "a", 4), job("high", "a", 4).priority(1)]);
    cluster
}

#[test]
fn t4_a_flavor_with_quota_and_no_nodes_does_not_hide_one_where_preemption_works() {
    let cluster =
        two_flavors(node("b/r/y", 4).spec(json!({"unschedulable": true})), "TryNextFlavor");
    assert_eq!((&*cluster.places("high"), cluster.evictions()), ("x:1", vec!["low"]));
}

#[test]
fn free_nodes_of_a_later_flavor_win_over_victims_unless_the_queue_says_otherwise() {
    for (policy, places) in [("TryNextFlavor", "y:1"), ("MayStopSearch", "x:1")] {
        assert_eq!(two_flavors(node("b/r/y", 4), policy).places("high"), places);
        let mut cluster = two_flavors(node("b/r/y", 4), policy);
        let queue =
            queue("a", 0).flavors(&[("default", 99), ("other", 99)]).preempts("LowerPriority");
        ["low", "high"].into_iter().for_each(|name| cluster.delete(name));
        cluster.apply_in_turn([
            queue.spec(json!({"flavorFungibility": {"whenCanPreempt": policy}})),
            job("old", "a", 4),
            job("new", "a", 4).priority(1),
        ]);
        assert_eq!(cluster.places("new"), places);
    }
}

#[test]
fn the_nodes_are_held_against_other_cohorts_and_over_a_restart() {
    let mut cluster = cluster(nodes(&[("b/r/x", 4), ("b/r/y", 4)]));
    cluster.apply_in_turn([queue("0", 9), job("quick", "a", 4), job("slow", "a", 4)]);
    cluster.stop_takes("slow", 60);
    cluster.apply_in_turn([job("high", "a", 4).count(2).priority(1), job("thief", "0", 4)]);
    cluster.assert_waits("thief", "Pending", "held for a preemptor");
    cluster.restart();
    assert_eq!(cluster.holders(), ["slow"]);
    cluster.advance(60);
    assert_eq!(cluster.running(), ["high"]);
}

#[test]
fn a_preemptor_waits_for_the_terminating_pod_of_a_victim_that_is_gone_but_not_for_ever() {
    let mut cluster = cluster(nodes(&[("b/r/x", 4), ("b/r/y", 4)]));
    let pod = bound_pod("victim-0", "y", json!({"cpu": 4})).of("victim");
    cluster.apply_in_turn([job("spared", "a", 4), job("victim", "a", 4), pod.clone()]);
    cluster.stop_takes("victim", NEVER);
    cluster.apply(job("high", "a", 4).priority(1));
    cluster.apply(pod.with(json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:30Z"}})));
    cluster.delete("victim");
    cluster.advance(60);
    assert_eq!(cluster.running(), ["spared"]);
    cluster.advance(60);
    assert_eq!(cluster.places("high"), "x:1");
}

#[test]
fn a_queue_reclaims_the_nodes_of_a_borrower_and_not_those_of_a_queue_within_its_quota() {
    for (lender_quota, running) in [(0, "ours"), (4, "theirs")] {
        let mut cluster = cluster([
            node("b/r/n", 4),
            queue("a", 99).cohort("all").reclaims("Any"),
            queue("b", lender_quota).cohort("all"),
        ]);
        cluster.apply_in_turn([job("theirs", "b", 4), job("ours", "a", 4)]);
        assert_eq!(cluster.running(), [running]);
    }
}

#[test]
fn work_at_its_submitters_limit_frees_no_node() {
    let limit = policy("a", json!([{"users": ["alice"], "maxResources": {"cpu": "3"}}]));
    let mut cluster = cluster([node("b/r/n", 4), limit]);
    cluster.apply_in_turn([pods("low", 4), pods("high", 4).priority(1).by("alice", &[])]);
    assert_eq!(cluster.running(), ["low"]);
}

#[test]
fn t19_a_stale_unhealthy_node_does_not_follow_a_workload_into_its_next_admission() {
    let mut cluster = cluster([node("b/r/n", 4), pods("low", 4)]);
    cluster.apply(
        pods("w", 4).priority(1).with(json!({"status": {"unhealthyNodes": [{"name": "gone"}]}})),
    );
    assert_eq!(
        (&*cluster.places("w"), &cluster.status("w")["unhealthyNodes"]),
        ("n:4", &Value::Null)
    );
}

#[test]
fn a_blocked_head_keeps_no_free_node_from_another_queue_so_that_evicts_nobody() {
    let queues = [queue("a", 32).strict(), queue("b", 32).preempts("LowerPriority")]
        .map(|it| it.cohort("c"));
    let mut cluster =
        cluster(nodes(&[("b/r/x", 8), ("b/r/y", 8), ("b/r/z", 8)]).into_iter().chain(queues));
    cluster.apply_in_turn([
        on_host(job("low", "b", 1), "z"),
        job("wide", "a", 8).count(3).priority(9),
    ]);
    cluster.apply(job("high", "b", 8).priority(1));
    assert_eq!((cluster.running(), cluster.evictions().len()), (vec!["high", "low"], 0));
}
