//! Time limits and backfill, with real owners and pods.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use sluice_crds::keys;

use super::fixture::*;

fn timed(name: &str, pods: u32, seconds: u32) -> Value {
    with(queued(job(name, pods)), label(keys::MAX_EXEC_TIME, seconds.to_string()))
}

fn protecting(first: Value) -> Cluster {
    let mut cluster = Cluster::new(4);
    cluster.create(queue_policy(json!({"backfill": {"protectAfter": "1s"}})));
    cluster.create(first);
    cluster.create(timed("wide", 4, 60));
    cluster.advance(Duration::from_secs(1));
    cluster
}

#[test]
fn an_owners_active_deadline_is_its_time_limit() {
    let deadline =
        |object, seconds| with(queued(object), json!({"spec": {"activeDeadlineSeconds": seconds}}));
    let mut cluster = protecting(deadline(job("x", 2), 101));
    cluster.create(deadline(job("long", 1), 101));
    cluster.create(deadline(pod("short"), 100));
    assert!(cluster.why("long").contains("max-exec-time-seconds=100"), "{}", cluster.why("long"));
    assert_eq!(cluster.running_pods("short").len(), 1);

    cluster.create(deadline(job("changed", 1), 9000));
    cluster.patch(&job("changed", 1), &json!({"spec": {"activeDeadlineSeconds": 50}})).unwrap();
    assert_eq!(cluster.running_pods("changed").len(), 1);
}

#[test]
fn work_that_passed_is_stopped_at_the_limit_that_it_passed_with() {
    let mut cluster = protecting(timed("x", 2, 20));
    let short = with(queued(job("short", 2)), json!({"spec": {"activeDeadlineSeconds": 10}}));
    cluster.create(short.clone());
    cluster.patch(&short, &json!({"spec": {"activeDeadlineSeconds": 9000}})).unwrap();
    cluster.advance(Duration::from_secs(19));
    assert_eq!(cluster.running_pods("wide").len(), 4);
    let stopped = cluster.workload_of("short");
    assert_eq!(stopped["spec"]["active"], false);
    assert_eq!(stopped["metadata"]["annotations"][keys::ACTIVE_DEADLINE], "9000");

    cluster.delete(&queue_policy(json!({})));
    cluster.succeed("wide");
    let free = with(queued(job("free", 2)), json!({"spec": {"activeDeadlineSeconds": 10}}));
    cluster.create(free.clone());
    cluster.patch(&free, &json!({"spec": {"activeDeadlineSeconds": 9000}})).unwrap();
    cluster.advance(Duration::from_secs(11));
    assert_eq!(cluster.running_pods("free").len(), 2);
}

#[test]
fn pods_that_outlast_a_time_limit_keep_their_quota_and_nothing_passes_meanwhile() {
    let mut cluster = protecting(timed("x", 2, 10));
    cluster.are_pods_slow_to_stop = true;
    cluster.advance(Duration::from_secs(10));
    cluster.create(timed("short", 1, 5));
    assert!(
        cluster.why("short").contains("no time limit would let this one pass"),
        "{}",
        cluster.why("short")
    );
    assert!(cluster.running_pods("wide").is_empty());
    cluster.advance(Duration::from_secs(30));
    assert_eq!(cluster.running_pods("wide").len(), 4);
}

#[test]
fn a_clock_that_jumps_either_way_loses_no_protection_and_strands_nothing() {
    for hours in [-48, 48] {
        let mut cluster = protecting(timed("x", 2, 100));
        cluster.create(timed("long", 2, 900_000));
        cluster.jump(SignedDuration::from_hours(hours));
        assert!(cluster.running_pods("long").is_empty(), "{hours}");
        cluster.succeed("x");
        assert_eq!(cluster.running_pods("wide").len(), 4, "{hours}");
    }
}

#[test]
fn durations_and_budgets_that_make_no_sense_are_refused_with_their_field() {
    let mut cluster = Cluster::new(4);
    let mut refused = |spec: Value, field: &str| {
        let error = cluster.try_create(queue_policy(spec.clone())).unwrap_err();
        assert!(error.contains(field), "{spec}: {error}");
    };
    for time in ["0s", "-1h", "8785h", "99999999999999999999h", "4", "", "1d"] {
        refused(json!({"backfill": {"protectAfter": time}}), "spec.backfill.protectAfter");
        refused(json!({"minRuntime": time}), "spec.minRuntime");
        refused(json!({"maxRuntime": time}), "spec.maxRuntime");
    }
    for hours in ["0", "-5", "2E"] {
        let budget = json!({"period": "Day", "resourceHours": {"cpu": hours}});
        refused(json!({"budget": budget}), "spec.budget.resourceHours[cpu]");
        refused(
            json!({"limits": [{"users": ["*"], "budget": budget}]}),
            "spec.limits[0].budget.resourceHours[cpu]",
        );
    }
}
