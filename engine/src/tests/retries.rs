//! Verdicts that stop being true although no quota is freed.

use super::fixture::*;

/// `entitled` is owed the whole cohort, half of which is lent. `small` arrives in the same cycle.
fn contest(owner: Object) -> Cluster {
    let mut cluster =
        Cluster::new([owner.cohort("all"), queue("b", 0).cohort("all"), job("loan", "b", 2)]);
    cluster.apply_all([job("entitled", "a", 4), job("small", "b", 1)]);
    cluster
}

#[test]
fn a_head_that_lost_to_a_claim_is_admitted_once_the_claimant_is_parked() {
    assert_eq!(contest(queue("a", 4)).running(), ["loan", "small"]);
}

#[test]
fn a_head_that_lost_to_a_strict_claim_is_admitted_once_the_claimant_leaves() {
    let mut cluster = contest(queue("a", 4).strict());
    cluster.assert_waits("small", "Pending", "kept for the head of another ClusterQueue");
    cluster.delete("entitled");
    assert_eq!(cluster.running(), ["loan", "small"]);
}

#[test]
fn a_queue_that_starts_to_borrow_is_reclaimed_from_at_once() {
    let mut cluster = Cluster::new([
        queue("a", 4).cohort("all").reclaims("LowerPriority"),
        queue("b", 2).cohort("all"),
        queue("c", 0).cohort("all"),
        job("within", "b", 2),
        job("loan", "c", 1).priority(9),
    ]);
    cluster.apply(job("w", "a", 4).priority(5));
    cluster.assert_waits("w", "Pending", "1 more needed");
    cluster.apply(job("beyond", "b", 1).priority(9));
    assert_eq!(cluster.evictions(), ["within"]);
    assert_eq!(cluster.running(), ["beyond", "loan", "w"]);
}
