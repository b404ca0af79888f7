//! How far the scan of flavors goes, and which flavor wins.

use serde_json::Value;

use super::fixture::*;

/// What it would take for a Workload of 2 in queue A to get a flavor.
#[derive(Clone, Copy, Debug)]
enum Offer {
    Fit,
    Borrow,
    Preempt,
    Reclaim,
    /// The flavor's quota is held by work that may not be preempted.
    Taken,
}
use Offer::*;

/// Lists one flavor for each offer, and returns the index of the one that is chosen.
fn choice(policy: &Value, offers: &[Offer]) -> usize {
    let names: Vec<_> = (0..offers.len()).map(|index| index.to_string()).collect();
    let quotas = |own: bool| {
        let cpu = |offer| {
            if own != matches!(offer, &Borrow) { 2 } else { 0 }
        };
        Vec::from_iter(names.iter().map(String::as_str).zip(offers.iter().map(cpu)))
    };
    let a = queue("a", 0).flavors(&quotas(true)).spec(json!({"flavorFungibility": policy}));
    let queues =
        [a.preempts("LowerPriority").reclaims("Any"), queue("b", 0).flavors(&quotas(false))];
    let mut cluster = Cluster::new(queues.map(|queue| queue.cohort("all")));
    for (name, offer) in names.iter().zip(offers) {
        cluster.apply(pool(name));
        let (queue, priority) = match offer {
            Fit | Borrow => continue,
            Preempt => ("a", 0),
            Reclaim => ("b", 0),
            Taken => ("a", 9),
        };
        let pinned = json!({"nodeSelector": {"pool": name}});
        cluster.apply(job(name, queue, 2).priority(priority).pod(pinned));
    }
    cluster.apply(job("w", "a", 2).priority(5));
    assert!(cluster.evictions().len() <= 1);
    cluster.flavor("w").as_str().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_choices(policy: Value, cases: &[(&[Offer], usize)]) {
    for (offers, expected) in cases {
        assert_eq!(choice(&policy, offers), *expected, "{offers:?}");
    }
}

#[test]
fn by_default_the_first_fit_wins_and_preemption_comes_last() {
    assert_choices(
        json!({}),
        &[
            (&[Borrow, Fit], 0),
            (&[Preempt, Reclaim, Borrow], 2),
            (&[Preempt, Reclaim], 1),
            (&[Taken, Preempt, Preempt], 1),
        ],
    );
}

#[test]
fn trying_on_when_borrowing_prefers_own_quota_but_still_borrows_rather_than_preempts() {
    for preference in [None, Some("BorrowingOverPreemption")] {
        let policy = json!({"whenCanBorrow": "TryNextFlavor", "preference": preference});
        assert_choices(
            policy,
            &[(&[Borrow, Fit, Fit], 1), (&[Borrow, Borrow], 0), (&[Preempt, Reclaim, Borrow], 2)],
        );
    }
}

#[test]
fn stopping_when_preempting_takes_the_first_flavor_that_can_be_had() {
    assert_choices(
        json!({"whenCanPreempt": "MayStopSearch"}),
        &[(&[Preempt, Fit], 0), (&[Reclaim, Fit], 0), (&[Borrow, Preempt], 0), (&[Taken, Fit], 1)],
    );
}

#[test]
fn stopping_when_preempting_but_not_when_borrowing_passes_a_loan_for_a_victim() {
    let policy = json!({"whenCanPreempt": "MayStopSearch", "whenCanBorrow": "TryNextFlavor"});
    assert_choices(policy, &[(&[Borrow, Preempt, Fit], 1), (&[Borrow, Taken], 0)]);
}

#[test]
fn preferring_preemption_ranks_by_borrowing_level_first() {
    let policy = json!({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"});
    assert_choices(
        policy,
        &[
            (&[Borrow, Preempt], 1),
            (&[Borrow, Preempt, Reclaim], 2),
            (&[Preempt, Fit], 1),
            (&[Taken, Borrow], 1),
        ],
    );
}

#[test]
fn a_failed_attempt_resumes_with_the_flavors_after_the_one_it_stopped_at() {
    let quotas = queue("a", 0).flavors(&[("first", 2), ("second", 2)]);
    let mut cluster = Cluster::new([pool("first"), pool("second"), quotas]);
    let pinned = json!({"nodeSelector": {"pool": "first"}});
    let sets = ["free", "pinned"].map(|name| pod_set(name, 1, json!({"cpu": 2})));
    cluster.apply(workload("w", "a", json!(sets)).at("/spec/podSets/1/template/spec", pinned));
    assert_eq!(cluster.flavor("w"), "second");
}

#[test]
fn scans_that_would_alternate_for_ever_end_with_the_workload_parked() {
    let quotas = queue("a", 0).flavors(&[("first", 2), ("second", 2), ("third", 2)]);
    let mut cluster = Cluster::new([pool("first"), pool("second"), pool("third"), quotas]);
    let sets =
        [("x", 1), ("y", 2), ("z", 3)].map(|(name, cpu)| pod_set(name, 1, json!({"cpu": cpu})));
    cluster.apply_all([workload("w", "a", json!(sets)), job("next", "a", 1)]);
    assert_eq!(cluster.running(), ["next"]);
    assert_eq!(cluster.writes_to("w"), 1);
}
