//! Shares, the order of heads and the victims under fair sharing.

use serde_json::Value;

use super::fixture::*;

fn fair(objects: impl IntoIterator<Item = Object>) -> Cluster {
    Cluster::configured(fair_sharing(BOTH_STRATEGIES), objects)
}

fn member(name: &str) -> Object {
    queue(name, 4).cohort("all")
}

fn share(cluster: &Cluster, queue: &str) -> Value {
    cluster.queue_status(queue)["fairSharing"]["weightedShare"].clone()
}

/// A, B and C have 4 each. A uses its own, and B uses all the rest.
fn example(strategies: &[&str]) -> Cluster {
    let queues = [member("a").reclaims("Any"), member("b"), member("c")];
    let mut cluster = Cluster::configured(fair_sharing(strategies), queues);
    cluster.apply(job("a1", "a", 4));
    cluster.apply_in_turn(["b1", "b2", "b3", "b4"].map(|name| job(name, "b", 2)));
    cluster
}

#[test]
fn a_borrower_preempts_until_the_shares_are_level_and_no_further() {
    let mut cluster = example(BOTH_STRATEGIES);
    assert_eq!(["a", "b", "c"].map(|q| share(&cluster, q)), [0, 334, 0]);
    cluster.apply(job("a2", "a", 2));
    assert_eq!(json!(cluster.preempted()), json!({"b4": "InCohortFairSharing"}));
    cluster.apply(job("a3", "a", 2));
    assert_eq!(cluster.running(), ["a1", "a2", "b1", "b2", "b3"]);
    assert_eq!(["a", "b", "c"].map(|q| share(&cluster, q)), [167, 167, 0]);
}

#[test]
fn only_the_initial_share_strategy_takes_a_victim_that_leaves_its_queue_worse_off() {
    for (strategies, preempts) in
        [(&BOTH_STRATEGIES[..1], false), (&BOTH_STRATEGIES[1..], true), (BOTH_STRATEGIES, true)]
    {
        let queues = [member("a").reclaims("Any"), member("b"), member("c")];
        let mut cluster = Cluster::configured(fair_sharing(strategies), queues);
        cluster.apply_all([job("a1", "a", 4), job("b1", "b", 4).priority(1), job("b2", "b", 4)]);
        cluster.apply(job("a2", "a", 2));
        assert_eq!(cluster.running().contains(&"a2"), preempts, "{strategies:?}");
    }
}

#[test]
fn a_queue_within_its_nominal_quota_reclaims_whatever_the_shares() {
    let mut cluster =
        fair([member("a").reclaims("Any"), member("b").weight("1000"), job("loan", "b", 8)]);
    cluster.apply(job("w", "a", 4));
    assert_eq!(json!(cluster.preempted()), json!({"loan": "InCohortReclamation"}));
}

#[test]
fn the_preemption_policies_still_apply() {
    for policy in ["Never", "LowerPriority"] {
        let mut cluster = example(BOTH_STRATEGIES);
        cluster.apply_all([member("a").reclaims(policy), job("a2", "a", 2)]);
        assert_eq!(cluster.evictions(), [""; 0], "{policy}");
    }
}

#[test]
fn the_head_with_the_lower_weighted_share_goes_first_whatever_its_priority() {
    for (weight, winner) in [("1", "a2"), ("4", "b2")] {
        let mut cluster = fair([member("a"), member("b").weight(weight), member("c")]);
        cluster.apply_all([job("a1", "a", 4), job("b1", "b", 6)]);
        let priority = |name| i32::from(name != winner);
        cluster
            .apply_all([("a2", "a"), ("b2", "b")].map(|(w, q)| job(w, q, 2).priority(priority(w))));
        assert_eq!(cluster.running().len(), 3);
        assert!(cluster.running().contains(&winner), "weight {weight}");
    }
}

#[test]
fn heads_of_different_cohorts_are_compared_by_the_shares_of_those_cohorts() {
    let mut cluster = fair([
        cohort("root", 6),
        cohort("east", 0).cohort("root"),
        cohort("west", 0).cohort("root"),
        queue("busy", 0).cohort("east"),
        queue("idle", 0).cohort("east"),
        queue("other", 0).cohort("west"),
    ]);
    cluster.apply_all([job("x", "busy", 4), job("y", "other", 1)]);
    let shares = ["root", "east", "west"].map(|name| json!(cluster.cohorts[name].status));
    assert_eq!(shares.map(|s| s["fairSharing"]["weightedShare"].clone()), [0, 667, 167]);
    cluster.apply_all([job("v", "idle", 1).priority(9), job("w", "other", 1)]);
    assert_eq!(cluster.running(), ["w", "x", "y"]);
}

#[test]
fn the_share_is_that_of_the_scarcest_resource_and_follows_the_cohorts_quota() {
    let quotas = |cpu, memory| [group(&["cpu", "memory"], &[("default", &[cpu, memory])])];
    let mut cluster = fair([
        queue("a", 0).groups(quotas("0", "0")).cohort("all").weight("500m"),
        queue("b", 0).groups(quotas("10", "10")).cohort("all"),
        asking("w", "a", json!({"cpu": 1, "memory": 4})),
    ]);
    assert_eq!(share(&cluster, "a"), 800);
    cluster.apply(queue("b", 0).groups(quotas("10", "100")).cohort("all"));
    assert_eq!(share(&cluster, "a"), 200);
}

#[test]
fn a_borrower_of_weight_zero_has_the_highest_share_and_yields_to_any_other() {
    let mut cluster = fair([
        cohort("all", 4),
        queue("a", 0).cohort("all").reclaims("Any").weight("1m"),
        queue("b", 0).cohort("all").reclaims("Any").weight("0"),
    ]);
    assert_eq!(share(&cluster, "b"), 0);
    cluster.apply(job("v", "b", 1));
    assert_eq!(share(&cluster, "b"), i64::MAX);
    cluster.apply(job("w", "a", 4));
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn two_borrowers_of_weight_zero_compare_unweighted() {
    let weightless = |name| queue(name, 0).cohort("all").reclaims("Any").weight("0");
    let mut cluster = fair([cohort("all", 4), weightless("a"), weightless("b")]);
    cluster.apply_in_turn(["b1", "b2", "b3", "b4"].map(|name| job(name, "b", 1)));
    cluster.apply_in_turn(["a1", "a2", "a3"].map(|name| job(name, "a", 1)));
    assert_eq!(cluster.running(), ["a1", "a2", "b1", "b2"]);
}

#[test]
fn a_cohort_with_no_quota_at_all_has_shares_of_zero_and_admits_nothing_new() {
    let empty = |name| queue(name, 0).cohort("all").reclaims("Any");
    let mut cluster = fair([cohort("all", 1), empty("a"), empty("b"), job("v", "b", 1)]);
    cluster.apply_all([cohort("all", 0), job("w", "a", 1), job("free", "a", 0)]);
    assert_eq!(["a", "b"].map(|q| share(&cluster, q)), [0, 0]);
    assert_eq!(cluster.running(), ["free", "v"]);
}
