//! Borrowing and lending.

use super::fixture::*;

/// The largest Workload that the queue admits now, found by trying.
fn room(cluster: &mut Cluster, queue: &str) -> i64 {
    let fits = |cpu: &i64| {
        cluster.apply(job("probe", queue, *cpu));
        let fits = cluster.holders().contains(&"probe");
        cluster.delete("probe");
        fits
    };
    (1..100).take_while(fits).last().unwrap_or(0)
}

#[test]
fn limits_at_every_level_of_a_tree_bound_what_a_queue_gets() {
    let mut cluster = Cluster::new([
        cohort("org", 2).cohort("root").borrowing_limit(1),
        queue("a", 10).cohort("org").lending_limit(4),
        queue("b", 6).cohort("org").borrowing_limit(5),
        queue("c", 8).cohort("root"),
    ]);
    assert_eq!(["a", "b", "c"].map(|q| room(&mut cluster, q)), [19, 11, 20]);
    cluster.apply_all([job("x", "a", 3), job("y", "b", 9), job("z", "c", 2)]);
    assert_eq!(["a", "b", "c"].map(|q| room(&mut cluster, q)), [7, 2, 9]);
}

#[test]
fn a_cohorts_lending_limit_keeps_quota_for_its_own_queues() {
    let mut cluster = Cluster::new([
        cohort("org", 2).cohort("root").lending_limit(1),
        queue("a", 4).cohort("org"),
        queue("b", 0).cohort("root"),
    ]);
    assert_eq!(room(&mut cluster, "b"), 1);
    cluster.apply(job("w", "b", 1));
    assert_eq!(room(&mut cluster, "a"), 5);
}

#[test]
fn a_queue_borrows_only_the_flavors_that_it_lists() {
    let lender = queue("b", 0).flavors(&[("default", 1), ("spot", 8)]);
    let mut cluster =
        Cluster::new([flavor("spot"), queue("a", 0).cohort("all"), lender.cohort("all")]);
    assert_eq!(room(&mut cluster, "a"), 1);
}

#[test]
fn a_deleted_queue_or_cohort_takes_its_quota_with_it() {
    for lender in [queue("b", 6), cohort("b", 6)] {
        let mut cluster = Cluster::new([queue("a", 2).cohort("all"), lender.clone().cohort("all")]);
        assert_eq!(room(&mut cluster, "a"), 8);
        cluster.remove(lender.kind(), "b");
        assert_eq!(room(&mut cluster, "a"), 2);
    }
}

#[test]
fn two_heads_of_one_cycle_do_not_borrow_the_same_quota() {
    let queues = [queue("a", 0), queue("b", 0), queue("c", 4)];
    let mut cluster = Cluster::new(queues.map(|queue| queue.cohort("all")));
    cluster.apply_all([job("x", "a", 3), job("y", "b", 3).priority(1)]);
    assert_eq!(cluster.holders(), ["y"]);
    cluster.finish("y");
    assert_eq!(cluster.holders(), ["x"]);
}

#[test]
fn the_head_that_borrows_from_nearer_goes_first_whatever_its_priority() {
    for (own, spare) in [(4, 0), (0, 4)] {
        let near = queue("near", own).cohort("org");
        let far = queue("far", 0).cohort("root");
        let mut cluster = Cluster::new([cohort("org", spare).cohort("root"), near, far]);
        cluster.apply_all([job("x", "far", 3).priority(9), job("y", "near", 3)]);
        assert_eq!(cluster.holders(), ["y"]);
    }
}

#[test]
fn a_strict_head_keeps_its_own_quota_from_new_borrowers() {
    let mut cluster =
        Cluster::new([queue("a", 4).strict().cohort("all"), queue("b", 0).cohort("all")]);
    cluster.apply_all([job("loan", "b", 2)]);
    cluster.apply(job("head", "a", 4));
    cluster.apply(job("late", "b", 1));
    assert_eq!(cluster.holders(), ["loan"]);
    cluster.assert_waits("late", "Pending", "no longer fits");
    cluster.delete("head");
    assert_eq!(cluster.holders(), ["late", "loan"]);
}

#[test]
fn a_stopped_queue_still_lends_and_its_usage_still_counts() {
    let lender = queue("b", 4).cohort("all");
    let mut cluster = Cluster::new([queue("a", 0).cohort("all"), lender.clone(), job("w", "b", 1)]);
    cluster.apply(lender.stop_policy("Hold"));
    assert_eq!(room(&mut cluster, "a"), 3);
}

#[test]
fn lowering_quota_evicts_nothing_and_raising_it_admits() {
    let mut cluster =
        Cluster::new([cohort("all", 4), queue("a", 0).cohort("all"), job("x", "a", 4)]);
    cluster.apply_all([cohort("all", 1), job("y", "a", 1)]);
    assert_eq!(cluster.running(), ["x"]);
    cluster.apply(cohort("all", 5));
    assert_eq!(cluster.running(), ["x", "y"]);
}

#[test]
fn a_queue_that_moves_takes_its_usage_to_the_new_cohort() {
    let mut cluster = Cluster::new([
        queue("a", 4).cohort("east"),
        queue("b", 4).cohort("west"),
        queue("mover", 0).cohort("east"),
        job("x", "mover", 3),
    ]);
    cluster.apply(job("y", "a", 4));
    assert_eq!(cluster.running(), ["x"]);
    cluster.apply(queue("mover", 0).cohort("west"));
    assert_eq!(cluster.running(), ["x", "y"]);
    assert_eq!(room(&mut cluster, "b"), 1);
}

#[test]
fn a_cycle_stops_only_its_own_tree_and_is_named() {
    let mut cluster = Cluster::new([
        cohort("hen", 0).cohort("egg"),
        cohort("egg", 0).cohort("hen"),
        cohort("chick", 0).cohort("hen"),
        queue("a", 4).cohort("chick"),
        queue("b", 4).cohort("other"),
    ]);
    cluster.apply_all([job("x", "a", 1), job("y", "b", 1)]);
    assert_eq!(cluster.holders(), ["y"]);
    let active = &cluster.queue_status("a")["conditions"][0];
    assert_eq!(active["status"], "False");
    for name in ["hen", "egg"] {
        assert!(active["message"].as_str().unwrap().contains(name));
        cluster.assert_waits("x", "Inadmissible", name);
    }
    cluster.apply(cohort("egg", 0));
    assert_eq!(cluster.holders(), ["x", "y"]);
}
