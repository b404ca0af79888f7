//! When waiting Workloads are expected to start.

use super::budgets::budget;
use super::fixture::*;
use super::min_runtime::min_runtime;
use super::{backfill, checks};

#[test]
fn any_queue_has_estimates_from_time_limits_and_they_cause_no_write() {
    let timed = |name, cpu| job(name, "a", cpu).time_limit(100);
    let mut cluster = Cluster::new([
        queue("a", 4),
        timed("x", 4),
        timed("first", 3),
        timed("second", 3),
        timed("small", 1),
    ]);
    let writes = cluster.writes.len();
    assert_eq!(
        ["x", "first", "second", "small"].map(|it| cluster.estimate(it)),
        ["", "guess 100", "guess 200", "guess 100"]
    );
    cluster.settle();
    assert_eq!(cluster.writes.len(), writes);
}

#[test]
fn the_protected_start_is_a_promise_where_every_job_has_a_limit() {
    let mut cluster = backfill::protecting();
    cluster.apply(job("long", "a", 3).time_limit(9000));
    assert_eq!(["wide", "long"].map(|it| cluster.estimate(it)), ["promise 1000", "guess 1500"]);
    cluster.apply(job("urgent", "a", 9).time_limit(70).priority(1));
    assert_eq!(cluster.estimate("wide"), "guess 1070");
}

#[test]
fn a_submitters_recent_work_stands_in_for_a_limit_also_after_a_restart() {
    let mut cluster = Cluster::new([queue("a", 4), backfill("a", 1)]);
    for (name, seconds) in [("first", 1000), ("second", 100), ("third", 300)] {
        cluster.apply(job(name, "a", 4).by("alice", &[]));
        cluster.advance(seconds);
        cluster.finish(name);
    }
    cluster.apply_in_turn([job("x", "a", 4).by("alice", &[]), job("w", "a", 4)]);
    cluster.restart();
    assert_eq!(cluster.estimate("w"), "guess 1600");
    cluster.advance(200);
    assert_eq!(cluster.estimate("w"), "guess 1800");
}

#[test]
fn the_replay_preempts_renews_budgets_and_passes_checks() {
    let mut cluster = Cluster::new([
        queue("a", 4).preempts("LowerPriority"),
        min_runtime("a", 600),
        job("x", "a", 4).time_limit(1000),
    ]);
    cluster.apply_in_turn([job("urgent", "a", 4).priority(1).time_limit(50), job("w", "a", 4)]);
    // `x` is older than `w`, and has 400 s left.
    assert_eq!(["urgent", "w"].map(|it| cluster.estimate(it)), ["guess 600", "guess 1050"]);

    let daily = policy("a", json!([])).spec(json!({"budget": budget("Day", 1)}));
    let hour = |name| job(name, "a", 1).time_limit(3600);
    let cluster = Cluster::new([queue("a", 4), daily, hour("x"), hour("y"), hour("z")]);
    assert_eq!(["y", "z"].map(|it| cluster.estimate(it)), ["guess 86400", "guess 172800"]);

    let mut cluster = checks::reserved();
    cluster.edit("w", json!({"spec": {"maximumExecutionTimeSeconds": 100}}));
    let all = cluster.queues["a"].spec.resource_groups[0].flavors[0].resources[0].nominal_quota;
    cluster.apply(asking("next", "a", json!({"cpu": all})));
    assert_eq!(cluster.estimate("next"), "guess 100");
}

#[test]
fn where_there_is_no_estimate_there_is_a_reason() {
    let cluster = Cluster::new([
        queue("a", 4),
        job("x", "a", 4),
        job("w", "a", 1),
        job("huge", "a", 5),
        job("lost", "b", 1),
    ]);
    for (name, reason) in [
        ("w", "whose end is not known"),
        ("huge", "maximum capacity"),
        ("lost", "LocalQueue b doesn't exist"),
    ] {
        assert_eq!(cluster.expected_start(name).time, None);
        assert!(cluster.estimate(name).contains(reason), "{name}: {}", cluster.estimate(name));
    }
    let cluster =
        Cluster::new([queue("a", 4), job("x", "a", 4).time_limit(NEVER), job("w", "a", 1)]);
    assert_eq!(cluster.estimate("w"), "it does not start within a year");
}
