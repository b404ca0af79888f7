//! Who is preempted, without fair sharing.

use serde_json::Value;

use super::fixture::*;

/// Submits the Workload, and returns its victims with their reasons. None of them stops.
fn victims_of(cluster: &mut Cluster, preemptor: Object) -> Value {
    for name in cluster.workloads.clone().keys() {
        cluster.stop_takes(name, NEVER);
    }
    cluster.apply(preemptor);
    json!(cluster.preempted())
}

/// A full cohort, in which B borrows 4 of A's 6.
fn example() -> Cluster {
    Cluster::new([
        queue("a", 6).cohort("all").reclaims("Any").preempts("LowerPriority"),
        queue("b", 4).cohort("all"),
        job("a1", "a", 2),
        job("b1", "b", 1).priority(1),
        job("b2", "b", 3).priority(2),
        job("b3", "b", 4).priority(9),
    ])
}

#[test]
fn a_victim_that_a_later_one_makes_needless_is_spared() {
    let victims = victims_of(&mut example(), job("w", "a", 3).priority(5));
    assert_eq!(victims, json!({"b2": "InCohortReclamation"}));
}

#[test]
fn a_queue_gives_up_victims_only_while_it_borrows() {
    let victims = victims_of(&mut example(), job("w", "a", 5).priority(5));
    assert_eq!(victims, json!({"b2": "InCohortReclamation", "a1": "InClusterQueue"}));
}

#[test]
fn a_victim_is_told_who_preempted_it_and_keeps_its_quota_until_it_stops() {
    let mut cluster = example();
    let metadata = json!({"uid": "w-uid", "labels": {"kueue.x-k8s.io/job-uid": "job-uid"}});
    victims_of(&mut cluster, job("w", "a", 3).priority(5).with(json!({"metadata": metadata})));
    assert_eq!(cluster.state("b2", "Evicted"), "True/Preempted");
    assert_eq!(cluster.state("b2", "Admitted"), "True/Admitted");
    assert_eq!(cluster.reserved("b"), "8");
    let message = cluster.message("b2", "Preempted");
    assert!(
        message.starts_with("Preempted to accommodate a workload (UID: w-uid, JobUID: job-uid)")
    );
    assert!(message.ends_with("preemptor path: /all/a; preemptee path: /all/b"));
    cluster.assert_waits("w", "Pending", "Pending the preemption of 1 workload(s)");
    for event in ["Preempted", "EvictedDueToPreempted"] {
        assert!(cluster.events("b2").contains(&event), "{event}");
    }
    assert!(cluster.events("w").contains(&"PreemptedWorkload"));
}

#[test]
fn the_policy_within_a_queue_decides_by_priority_and_age() {
    // `w` is older than `v`, and joins the queue only when `v` runs.
    let preempts = |policy, priority, is_older: bool| {
        let mut cluster = Cluster::new([queue("a", 1).preempts(policy)]);
        let mut jobs = [job("v", "a", 1), job("w", "later", 1).priority(priority)];
        jobs.rotate_left(is_older.into());
        cluster.apply_in_turn(jobs);
        cluster.apply(local_queue("later", "a"));
        cluster.running() == ["w"]
    };
    for (policy, expected) in [
        ("Never", [false, false, false, false]),
        ("LowerPriority", [true, false, false, false]),
        ("LowerOrNewerEqualPriority", [true, true, false, false]),
    ] {
        let cases = [(1, false), (0, true), (0, false), (-1, true)];
        let found = cases.map(|(priority, is_older)| preempts(policy, priority, is_older));
        assert_eq!(found, expected, "{policy}");
    }
}

#[test]
fn the_policy_for_reclaiming_is_the_preemptors() {
    for (policy, priority, winner) in [
        ("Never", 9, "loan"),
        ("LowerPriority", 0, "loan"),
        ("LowerPriority", 1, "w"),
        ("Any", -1, "w"),
    ] {
        let mut cluster = Cluster::new([
            queue("a", 1).cohort("all").reclaims(policy),
            queue("b", 0).cohort("all"),
            job("loan", "b", 1),
        ]);
        cluster.apply(job("w", "a", 1).priority(priority));
        assert_eq!(cluster.running(), [winner], "{policy} {priority}");
    }
}

#[test]
fn the_lowest_priority_goes_first_and_then_the_latest_reservation() {
    let mut cluster = Cluster::new([queue("a", 3).preempts("LowerPriority")]);
    cluster.apply_in_turn([
        job("old", "a", 1),
        job("new", "a", 1),
        job("newest", "a", 1).priority(1),
    ]);
    let victims = victims_of(&mut cluster, job("w", "a", 1).priority(2));
    assert_eq!(victims, json!({"new": "InClusterQueue"}));
}

#[test]
fn a_workload_that_is_being_evicted_anyway_is_counted_and_not_rewritten() {
    let mut cluster =
        Cluster::new([queue("a", 2).preempts("LowerPriority"), local_queue("b", "a")]);
    cluster.apply_all([job("low", "a", 1), job("leaving", "b", 1).priority(1)]);
    cluster.stop_takes("leaving", 10);
    cluster.apply(local_queue("b", "a").stop_policy("HoldAndDrain"));
    cluster.apply(job("w", "a", 1).priority(2));
    assert_eq!(cluster.state("leaving", "Evicted"), "True/LocalQueueStopped");
    cluster.advance(10);
    assert_eq!(cluster.running(), ["low", "w"]);
    assert_eq!(cluster.evictions(), ["leaving"]);
}

#[test]
fn a_borrower_preempts_other_borrowers_only_up_to_its_threshold() {
    let reclaimer = || queue("a", 0).cohort("all").reclaims("Any");
    let taken = json!({"loan": "InCohortReclaimWhileBorrowing"});
    for (a, expected) in [
        (reclaimer(), json!({})),
        (reclaimer().preempts_to_borrow(None), taken.clone()),
        (reclaimer().preempts_to_borrow(Some(3)), taken),
        (reclaimer().preempts_to_borrow(Some(2)), json!({})),
    ] {
        let loan = job("loan", "b", 2).priority(3);
        let mut cluster = Cluster::new([a, queue("b", 0).cohort("all"), cohort("all", 2), loan]);
        assert_eq!(victims_of(&mut cluster, job("w", "a", 2).priority(5)), expected);
    }
}

#[test]
fn a_queue_reclaims_its_cohorts_quota_from_outside_that_cohort() {
    let mut cluster = Cluster::new([
        cohort("org", 4).cohort("root"),
        queue("a", 0).cohort("org").reclaims("Any"),
        queue("sibling", 0).cohort("org"),
        queue("stranger", 0).cohort("root"),
        job("near", "sibling", 2),
        job("far", "stranger", 2).priority(9),
    ]);
    let victims = victims_of(&mut cluster, job("w", "a", 2));
    assert_eq!(victims, json!({"far": "InCohortReclamation"}));
}

#[test]
fn the_workloads_of_a_stopped_queue_are_never_victims() {
    let borrower = queue("b", 0).cohort("all");
    let mut cluster = Cluster::new([
        queue("a", 1).cohort("all").reclaims("Any"),
        borrower.clone(),
        job("loan", "b", 1),
    ]);
    cluster.apply(borrower.clone().stop_policy("Hold"));
    cluster.apply(job("w", "a", 1));
    assert_eq!(cluster.running(), ["loan"]);
    cluster.apply(borrower);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn the_pod_count_is_part_of_what_victims_must_free() {
    let quotas = group(&["cpu", "pods"], &[("default", &["100", "2"])]);
    let mut cluster = Cluster::new([queue("a", 0).groups([quotas]).preempts("LowerPriority")]);
    cluster.apply_all([job("x", "a", 1), job("y", "a", 1)]);
    cluster.apply(job("w", "a", 1).count(2).priority(1));
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_head_that_can_never_fit_does_not_let_the_victim_back_in() {
    let mut cluster = Cluster::new([
        queue("a", 3).cohort("all").reclaims("Any"),
        queue("b", 0).cohort("all"),
        job("loan", "b", 1),
    ]);
    cluster.stop_takes("loan", 2);
    cluster.apply_in_turn([job("four", "a", 4), job("three", "a", 3)]);
    cluster.advance(600);
    assert_eq!(cluster.running(), ["three"]);
    assert_eq!(cluster.evictions(), ["loan"]);
}

#[test]
fn a_tie_gives_one_victim_one_write_and_one_event_however_many_passes_run() {
    let mut cluster = Cluster::new([queue("a", 4).preempts("LowerPriority")]);
    cluster.apply_all(["v1", "v2", "v3", "v4"].map(|name| job(name, "a", 1)));
    cluster.stop_takes("v1", 10);
    cluster.apply(job("w", "a", 1).priority(1));
    for spare in 1..10 {
        cluster.apply(
            queue("a", 0)
                .preempts("LowerPriority")
                .groups([group(&["cpu", "memory"], &[("default", &["4", &spare.to_string()])])]),
        );
        cluster.advance(1);
    }
    cluster.restart();
    assert_eq!(cluster.evictions(), ["v1"]);
    assert_eq!(cluster.writes_to("v1"), 2);
    let events = cluster.events("v1");
    assert_eq!(events.iter().filter(|event| **event == "Preempted").count(), 1);
    cluster.advance(1);
    assert_eq!(cluster.running(), ["v2", "v3", "v4", "w"]);
}

#[test]
fn the_victims_of_a_failed_attempt_on_another_flavor_are_left_alone() {
    let quotas = queue("a", 0).flavors(&[("default", 4), ("spot", 4)]);
    let mut cluster = Cluster::new([flavor("spot"), quotas.preempts("LowerPriority")]);
    cluster.apply_in_turn([
        job("small", "a", 2),
        job("safe", "a", 2).priority(9),
        job("large", "a", 4),
    ]);
    let victims = victims_of(&mut cluster, job("w", "a", 4).priority(1));
    assert_eq!(victims, json!({"large": "InClusterQueue"}));
}

#[test]
fn a_raised_priority_lets_a_parked_workload_preempt_and_a_lowered_one_exposes_a_victim() {
    for (name, priority) in [("w", 1), ("v", -1)] {
        let mut cluster = Cluster::new([
            queue("a", 1).preempts("LowerPriority"),
            job("v", "a", 1),
            job("w", "a", 1),
        ]);
        cluster.edit(name, json!({"spec": {"priority": priority}}));
        assert_eq!(cluster.running(), ["w"]);
    }
}

#[test]
fn a_preempted_workload_keeps_its_place_in_line_and_its_history() {
    let mut cluster = Cluster::new([queue("a", 1).preempts("LowerPriority")]);
    cluster.apply_in_turn([job("v", "a", 1), job("next", "a", 1), job("w", "a", 1).priority(1)]);
    assert_eq!(cluster.state("v", "Requeued"), "True/Preempted");
    assert_eq!(cluster.state("v", "Evicted"), "True/Preempted");
    cluster.finish("w");
    assert_eq!(cluster.running(), ["v"]);
    for kind in ["Evicted", "Preempted"] {
        assert_eq!(cluster.state("v", kind), "False/QuotaReserved");
        assert!(cluster.message("v", kind).starts_with("Previously: Preempted to"));
    }
}

#[test]
fn a_stored_amount_in_another_spelling_does_not_stop_an_eviction() {
    let quotas = group(&["memory"], &[("default", &["1500k"])]);
    for memory in ["1M", "1500k", "128000", "128k", "125Ki"] {
        let mut cluster =
            Cluster::new([queue("a", 0).groups([quotas.clone()]).preempts("LowerPriority")]);
        cluster.apply(asking("v", "a", json!({"memory": memory})));
        cluster.restart();
        cluster.apply(asking("w", "a", json!({"memory": 1_500_000})).priority(1));
        assert_eq!(cluster.running(), ["w"], "{memory}");
    }
}
