//! Waiting for pods to become ready.

use serde_json::Value;

use super::fixture::*;
use crate::UnreadyPods;

/// `w` has just been admitted, and has 10 seconds to become ready.
fn waiting(settings: Value) -> Cluster {
    let settings = Object(json!({"timeout": "10s"})).with(settings).0;
    let config = json!({"waitForPodsReady": settings});
    let mut cluster = Cluster::configured(config, [queue("a", 1), job("w", "a", 1)]);
    cluster.set_pods_ready("w", false);
    cluster
}

fn strategy(fields: Value) -> Cluster {
    waiting(json!({"requeuingStrategy": fields}))
}

/// Lets `w` time out, and returns how many seconds it then stays out.
fn backoff(cluster: &mut Cluster) -> usize {
    cluster.advance(10);
    let is_out = |_: &usize| {
        let is_out = cluster.running().is_empty();
        cluster.advance(is_out.into());
        is_out
    };
    (0..1000).take_while(is_out).count()
}

/// With no `waitForPodsReady` in the file, `w` has just been admitted and is not ready.
fn by_default() -> Cluster {
    let mut cluster = Cluster::new([queue("a", 1), job("w", "a", 1)]);
    cluster.set_pods_ready("w", false);
    cluster
}

fn report(cluster: &mut Cluster, trouble: UnreadyPods) {
    cluster.owner("w", |owner| owner.report.trouble = Some(trouble));
}

#[test]
fn with_the_section_a_workload_that_nobody_reports_on_is_evicted_after_thirty_minutes() {
    let config = json!({"waitForPodsReady": {}});
    let mut cluster = Cluster::configured(config, [queue("a", 1), job("w", "a", 1)]);
    cluster.advance(1799);
    assert_eq!(cluster.running(), ["w"]);
    cluster.advance(1);
    assert_eq!(cluster.state("w", "Evicted"), "True/PodsReadyTimeout");
}

#[test]
fn by_default_unready_work_is_evicted_only_once_it_is_in_trouble() {
    let mut cluster = by_default();
    cluster.apply_all([queue("b", 1), job("unreported", "b", 1)]);
    cluster.advance(10_000);
    assert_eq!(cluster.evictions(), [""; 0]);
    report(&mut cluster, UnreadyPods::default());
    assert_eq!(cluster.state("w", "Evicted"), "True/PodsReadyTimeout");
    assert_eq!(cluster.running(), ["unreported"]);
}

#[test]
fn by_default_the_thirty_minutes_start_again_with_progress_and_not_with_a_restart() {
    let mut cluster = by_default();
    cluster.advance(600);
    let last_progress = Some(cluster.now);
    report(&mut cluster, UnreadyPods { last_progress, is_serving: false });
    cluster.advance(1500);
    cluster.restart();
    cluster.advance(299);
    assert_eq!(cluster.evictions(), [""; 0]);
    cluster.advance(1);
    assert_eq!(cluster.state("w", "Evicted"), "True/PodsReadyTimeout");
}

#[test]
fn serving_work_that_has_been_ready_is_evicted_only_under_the_section() {
    for (mut cluster, was_ready, is_evicted) in
        [(by_default(), true, false), (by_default(), false, true), (waiting(json!({})), true, true)]
    {
        cluster.set_pods_ready("w", was_ready);
        cluster.set_pods_ready("w", false);
        report(&mut cluster, UnreadyPods { last_progress: None, is_serving: true });
        cluster.restart();
        cluster.advance(1800);
        assert_eq!(!cluster.status("w")["schedulingStats"].is_null(), is_evicted);
    }
}

#[test]
fn the_feature_gate_turns_the_timeout_off() {
    let config = json!({"featureGates": {"DisableWaitForPodsReady": true}});
    let mut cluster = Cluster::configured(config, [queue("a", 1), job("w", "a", 1)]);
    cluster.advance(100_000);
    assert_eq!(cluster.writes, ["w"]);
}

#[test]
fn pods_that_are_ready_in_time_end_the_wait() {
    let mut cluster = waiting(json!({}));
    assert_eq!(cluster.state("w", "PodsReady"), "False/WaitForStart");
    cluster.advance(9);
    cluster.set_pods_ready("w", true);
    assert_eq!(cluster.state("w", "PodsReady"), "True/Started");
    assert_eq!(cluster.engine.poll_deadline(), None);
}

#[test]
fn a_timeout_evicts_and_the_backoff_blocks_nobody_even_in_a_strict_queue() {
    let mut cluster = waiting(json!({}));
    cluster.apply(queue("a", 1).strict());
    cluster.advance(10);
    assert_eq!(cluster.state("w", "Requeued"), "False/PodsReadyTimeout");
    let status = cluster.status("w");
    assert_eq!(status["requeueState"], json!({"count": 1, "requeueAt": "2030-01-01T00:01:10Z"}));
    assert_eq!(status["schedulingStats"]["evictions"][0]["underlyingCause"], "WaitForStart");
    assert_eq!(cluster.queue_status("a")["pendingWorkloads"], 1);
    cluster.apply(job("next", "a", 1).priority(-1));
    assert_eq!(cluster.running(), ["next"]);
    cluster.finish("next");
    cluster.restart();
    cluster.advance(60);
    assert_eq!(cluster.state("w", "Requeued"), "True/BackoffFinished");
    assert_eq!(cluster.status("w")["requeueState"], json!({"count": 1}));
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn the_backoff_doubles_up_to_its_cap_and_a_cap_of_zero_is_none() {
    for (max, expected) in [(10, [3, 6, 10, 10]), (0, [3, 6, 12, 24])] {
        let mut cluster = strategy(json!({"backoffBaseSeconds": 3, "backoffMaxSeconds": max}));
        assert_eq!([(); 4].map(|()| backoff(&mut cluster)), expected);
    }
}

#[test]
fn a_huge_count_of_retries_does_not_wrap_the_backoff_round() {
    for max in [0, 3600] {
        let mut cluster = strategy(json!({"backoffMaxSeconds": max}));
        cluster.edit("w", json!({"status": {"requeueState": {"count": i32::MAX}}}));
        cluster.advance(10 + 3599);
        assert!(cluster.holders().is_empty());
        assert_eq!(cluster.evictions(), ["w"]);
    }
}

#[test]
fn one_timeout_beyond_the_limit_deactivates_and_clears_the_count() {
    let mut cluster = strategy(json!({"backoffLimitCount": 2, "backoffBaseSeconds": 1}));
    assert_eq!([(); 2].map(|()| backoff(&mut cluster)), [1, 2]);
    cluster.advance(10);
    assert!(!cluster.workloads["w"].spec.active);
    assert_eq!(cluster.state("w", "Evicted"), "True/DeactivatedDueToRequeuingLimitExceeded");
    assert!(cluster.status("w")["requeueState"].is_null());
    cluster.set_active("w", true);
    assert_eq!(backoff(&mut cluster), 1);
}

#[test]
fn deactivating_and_reactivating_ends_a_backoff() {
    let mut cluster = waiting(json!({}));
    cluster.advance(10);
    cluster.set_active("w", false);
    assert!(cluster.status("w")["requeueState"].is_null());
    cluster.set_active("w", true);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn the_place_in_line_after_a_timeout_follows_the_configured_timestamp() {
    for (timestamp, expected) in [("Eviction", "younger"), ("Creation", "w")] {
        let mut cluster = strategy(json!({"timestamp": timestamp}));
        cluster.apply_in_turn([job("filler", "a", 1), job("younger", "a", 1)]);
        cluster.set_pods_ready("filler", true);
        cluster.advance(100);
        cluster.finish("filler");
        assert_eq!(cluster.running(), [expected]);
    }
}

#[test]
fn lost_readiness_has_a_timeout_of_its_own() {
    let mut cluster = waiting(json!({"recoveryTimeout": "30s"}));
    cluster.set_pods_ready("w", true);
    cluster.advance(100);
    cluster.set_pods_ready("w", false);
    assert_eq!(cluster.state("w", "PodsReady"), "False/WaitForRecovery");
    cluster.advance(29);
    cluster.set_pods_ready("w", true);
    assert_eq!(cluster.state("w", "PodsReady"), "True/Recovered");
    cluster.set_pods_ready("w", false);
    cluster.advance(29);
    assert_eq!(cluster.running(), ["w"]);
    cluster.advance(1);
    let eviction = &cluster.status("w")["schedulingStats"]["evictions"][0];
    assert_eq!(eviction["underlyingCause"], "WaitForRecovery");
    assert_eq!(cluster.state("w", "PodsReady"), "False/WaitForStart");
}

#[test]
fn a_recovery_timeout_of_zero_waits_for_ever() {
    let mut cluster = waiting(json!({"recoveryTimeout": "0s"}));
    cluster.set_pods_ready("w", true);
    cluster.set_pods_ready("w", false);
    cluster.advance(100_000);
    assert_eq!(cluster.evictions(), [""; 0]);
}

#[test]
fn blocking_admits_one_workload_at_a_time_across_all_queues() {
    let mut cluster = waiting(json!({"blockAdmission": true}));
    cluster.apply_all([queue("b", 4), job("x", "b", 1), job("y", "b", 1)]);
    cluster.assert_waits("x", "Waiting", "");
    cluster.restart();
    assert_eq!(cluster.running(), ["w"]);
    cluster.set_pods_ready("w", true);
    assert_eq!(cluster.running(), ["w", "x"]);
    cluster.set_pods_ready("w", false);
    cluster.set_pods_ready("x", true);
    assert_eq!(cluster.running(), ["w", "x"]);
    cluster.delete("w");
    assert_eq!(cluster.running(), ["x", "y"]);
}

#[test]
fn a_timeout_lifts_the_block() {
    let mut cluster = waiting(json!({"blockAdmission": true}));
    cluster.apply_all([queue("b", 4), job("x", "b", 1)]);
    cluster.advance(10);
    assert_eq!(cluster.running(), ["x"]);
}

#[test]
fn blocked_heads_of_different_trees_take_turns_in_order_of_priority_and_age() {
    let mut cluster = waiting(json!({"blockAdmission": true}));
    cluster.apply_all([queue("b", 4), queue("c", 4), queue("d", 4)]);
    let urgent = ["d1", "d2"].map(|name| job(name, "d", 1).priority(1));
    cluster.apply_all([job("c1", "c", 1), job("b1", "b", 1)].into_iter().chain(urgent));
    for name in ["w", "d1", "c1", "b1", "d2"] {
        assert_eq!(cluster.running(), [name]);
        cluster.finish(name);
    }
}
