//! Policies under which Workloads would evict each other for ever.

use super::fixture::*;

/// `urgent` may evict `elastic` while B borrows. `elastic` may reclaim for the 3 pods that fit B's
/// quota, then finds room for all 4, and so B borrows again.
pub(super) fn preemption_loop() -> Cluster {
    let mut cluster = Cluster::new([
        queue("a", 3).cohort("all").reclaims("Any").preempts_to_borrow(None),
        queue("b", 7).cohort("all").reclaims("Any"),
    ]);
    cluster.apply_in_turn([
        job("base", "b", 4).priority(1),
        job("elastic", "b", 1).count(4).at("/spec/podSets/0", json!({"minCount": 3})),
        job("urgent", "a", 4).priority(3),
    ]);
    cluster
}

#[test]
fn a_loop_ends_in_favour_of_the_higher_priority_and_the_loser_says_why() {
    let mut cluster = preemption_loop();
    for evictions in [5, 10] {
        assert_eq!(cluster.running(), ["base", "urgent"]);
        assert!(cluster.evictions().len() <= evictions);
        cluster.assert_waits("elastic", "Pending", "loop of preemptions");
        cluster.restart();
    }
    cluster.finish("urgent");
    assert_eq!(cluster.running(), ["base", "elastic"]);
}

#[test]
fn the_loser_of_a_loop_still_reclaims_from_newcomers() {
    let mut cluster = preemption_loop();
    cluster.apply_all([queue("c", 0).cohort("all"), job("newcomer", "c", 2).priority(9)]);
    cluster.apply(queue("b", 7).cohort("all").reclaims("Any").borrowing_limit(0));
    cluster.apply(cohort("all", 1));
    assert_eq!(cluster.running(), ["base", "elastic", "urgent"]);
    assert!(cluster.evictions().contains(&"newcomer"));
}

#[test]
fn being_preempted_again_and_again_by_newcomers_is_no_loop() {
    let mut cluster = Cluster::new([
        queue("a", 1).cohort("all").reclaims("Any").preempts("LowerPriority"),
        queue("b", 0).cohort("all"),
        job("loan", "b", 1).priority(9),
        job("w", "a", 1),
    ]);
    for _ in 0..10 {
        cluster.apply(job("urgent", "a", 1).priority(1));
        cluster.apply(local_queue("a", "a").stop_policy("Hold"));
        cluster.delete("urgent");
        assert_eq!(cluster.running(), ["loan"]);
        cluster.apply(local_queue("a", "a"));
        assert_eq!(cluster.running(), ["w"]);
    }
}
