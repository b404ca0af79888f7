//! Maximum execution time, and how long ended Workloads are kept.

use serde_json::Value;

use super::fixture::*;

fn limited(name: &str, seconds: i64) -> Object {
    job(name, "a", 1).time_limit(seconds)
}

fn max_runtime(time: &str) -> Object {
    policy("a", json!([])).spec(json!({"maxRuntime": time}))
}

fn retaining(policy: Value) -> Cluster {
    let config = json!({"objectRetentionPolicies": {"workloads": policy}});
    Cluster::configured(config, [queue("a", 4)])
}

#[test]
fn a_workload_is_deactivated_when_its_time_is_up_and_waiting_does_not_count() {
    let mut cluster = Cluster::new([queue("a", 0), limited("w", 60)]);
    cluster.advance(100);
    cluster.apply(queue("a", 1));
    cluster.advance(30);
    cluster.restart();
    cluster.advance(29);
    assert_eq!(cluster.running(), ["w"]);
    cluster.advance(1);
    assert!(!cluster.workloads["w"].spec.active);
    let evicted = "True/DeactivatedDueToMaximumExecutionTimeExceeded";
    assert_eq!(cluster.state("w", "Evicted"), evicted);
    assert_eq!(cluster.state("w", "DeactivationTarget"), "absent");
    assert!(cluster.events("w").contains(&"MaximumExecutionTimeExceeded"));
    let counted = json!([{"reason": "Deactivated", "underlyingCause": "MaximumExecutionTimeExceeded", "count": 1}]);
    assert_eq!(cluster.status("w")["schedulingStats"]["evictions"], counted);
}

#[test]
fn earlier_runs_count_towards_the_limit_and_only_the_last_is_left_afterwards() {
    let mut cluster = Cluster::new([queue("a", 1), limited("w", 60)]);
    cluster.advance(40);
    cluster.apply(queue("a", 1).stop_policy("HoldAndDrain"));
    cluster.advance(100);
    cluster.apply(queue("a", 1));
    cluster.advance(19);
    assert_eq!(cluster.running(), ["w"]);
    cluster.advance(1);
    assert!(!cluster.workloads["w"].spec.active);
    assert_eq!(cluster.status("w")["accumulatedPastExecutionTimeSeconds"], 20);
    cluster.set_active("w", true);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_deactivation_is_completed_by_a_successor_from_any_of_its_steps() {
    for writes in 0..4 {
        let mut cluster = Cluster::new([queue("a", 1), limited("w", 60), job("next", "a", 1)]);
        cluster.manual = true;
        cluster.advance(60);
        for _ in 0..writes {
            while cluster.deliver() {}
            cluster.decide();
            cluster.send();
            while cluster.land() {}
        }
        cluster.restart();
        cluster.settle();
        assert_eq!(cluster.running(), ["next"]);
        assert_eq!(cluster.evictions(), ["w"]);
    }
}

#[test]
fn ended_workloads_are_kept_by_default() {
    let mut cluster = Cluster::new([queue("a", 4), job("done", "a", 1), limited("late", 1)]);
    cluster.finish("done");
    cluster.advance(1_000_000);
    assert_eq!(cluster.workloads.len(), 2);
    assert_eq!(cluster.engine.poll_deadline(), None);
}

#[test]
fn a_finished_workload_is_deleted_on_time_and_its_job_is_kept() {
    for (after, seconds) in [("0s", 0), ("1m", 60)] {
        let mut cluster = retaining(json!({"afterFinished": after}));
        cluster.apply(job("w", "a", 1));
        cluster.advance(100);
        cluster.finish("w");
        for _ in 0..seconds {
            assert_eq!(cluster.workloads.len(), 1);
            cluster.restart();
            cluster.advance(1);
        }
        assert!(cluster.workloads.is_empty() && cluster.deleted_owners.is_empty());
    }
}

#[test]
fn only_a_job_that_the_operator_deactivated_and_nobody_reactivated_is_deleted() {
    let mut cluster = retaining(json!({"afterDeactivatedByKueue": "1m"}));
    cluster.apply_all([limited("late", 10), limited("revived", 10), job("by-hand", "a", 1)]);
    cluster.set_active("by-hand", false);
    cluster.advance(10);
    cluster.apply(queue("a", 0));
    cluster.set_active("revived", true);
    cluster.advance(59);
    assert!(cluster.deleted_owners.is_empty());
    cluster.advance(1);
    assert_eq!(cluster.deleted_owners, ["late"]);
    cluster.advance(1000);
    assert_eq!(cluster.deleted_owners, ["late"]);
}

#[test]
fn max_runtime_is_the_limit_of_work_that_declares_none() {
    let mut cluster =
        Cluster::new([queue("a", 4), max_runtime("100s"), job("w", "a", 1), limited("short", 60)]);
    cluster.advance(60);
    assert_eq!(cluster.running(), ["w"]);
    cluster.restart();
    cluster.advance(39);
    assert_eq!(cluster.running(), ["w"]);
    cluster.advance(1);
    assert_eq!(cluster.state("w", "Evicted"), "True/DeactivatedDueToMaximumExecutionTimeExceeded");
}

#[test]
fn work_that_declares_more_than_max_runtime_waits_until_the_policy_allows_it() {
    let objects = [queue("a", 4), max_runtime("100s"), limited("w", 101), limited("x", 100)];
    let mut cluster = Cluster::new(objects);
    assert_eq!(cluster.running(), ["x"]);
    cluster.assert_waits("w", "Pending", "maxRuntime");
    cluster.apply(max_runtime("101s"));
    assert_eq!(cluster.running(), ["w", "x"]);
}

#[test]
fn a_changed_max_runtime_binds_running_work_that_declares_no_limit() {
    let objects = [queue("a", 4), max_runtime("1h"), job("w", "a", 1), limited("x", 600)];
    let mut cluster = Cluster::new(objects);
    cluster.apply(max_runtime("100s"));
    cluster.advance(100);
    assert_eq!(cluster.running(), ["x"]);

    cluster.apply(job("y", "a", 1));
    cluster.remove("QueuePolicy", "a");
    cluster.advance(200);
    assert_eq!(cluster.running(), ["x", "y"]);
}
