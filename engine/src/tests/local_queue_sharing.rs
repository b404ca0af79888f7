//! Admission fair sharing: past usage orders the LocalQueues of one ClusterQueue.

use serde_json::Value;

use super::fixture::*;

fn by_usage(cpu: i64) -> Object {
    let scope = json!({"admissionMode": "UsageBasedAdmissionFairSharing"});
    queue("a", cpu).spec(json!({"admissionScope": scope}))
}

/// With a sample every half-life, each sample and each penalty weighs one half.
fn sharing(settings: Value, queue: Object) -> Cluster {
    let defaults = json!({"usageHalfLifeTime": "1m", "usageSamplingInterval": "1m"});
    let config = json!({"admissionFairSharing": Object(defaults).with(settings).0});
    Cluster::configured(config, [queue, local_queue("heavy", "a"), local_queue("light", "a")])
}

fn consumed(cluster: &Cluster, queue: &str) -> f64 {
    let status = &cluster.local_queue_status(queue)["fairSharing"]["admissionFairSharingStatus"];
    let cpu = status["consumedResources"]["cpu"].as_str().unwrap_or("0");
    cpu.parse::<sluice_crds::Quantity>().unwrap().to_f64()
}

#[track_caller]
fn assert_consumed(cluster: &Cluster, queue: &str, expected: f64) {
    let found = consumed(cluster, queue);
    assert!((found - expected).abs() < 0.005, "{found} for {expected}");
}

/// Both LocalQueues use the ClusterQueue, `heavy` more so. Then each submits for the whole of it.
fn winner(mut cluster: Cluster, between: impl FnOnce(&mut Cluster)) -> String {
    cluster.apply_all([job("past-h", "heavy", 3), job("past-l", "light", 1)]);
    cluster.advance(120);
    cluster.apply_all([job("h", "heavy", 4).priority(9), job("l", "light", 4)]);
    between(&mut cluster);
    cluster.finish("past-h");
    cluster.finish("past-l");
    cluster.running().concat()
}

#[test]
fn the_local_queue_that_used_less_goes_first_whatever_the_priority() {
    assert_eq!(winner(sharing(json!({}), by_usage(4)), |_| ()), "l");
}

#[test]
fn past_usage_survives_a_restart() {
    assert_eq!(winner(sharing(json!({}), by_usage(4)), Cluster::restart), "l");
}

#[test]
fn it_takes_the_setting_of_both_the_operator_and_the_queue() {
    assert_eq!(winner(sharing(json!({}), queue("a", 4)), |_| ()), "h");
    let unconfigured =
        Cluster::new([by_usage(4), local_queue("heavy", "a"), local_queue("light", "a")]);
    assert!(unconfigured.local_queue_status("heavy")["fairSharing"].is_null());
    assert_eq!(winner(unconfigured, |_| ()), "h");
}

#[test]
fn usage_is_divided_by_the_local_queues_weight_and_zero_goes_last() {
    for weighted in [local_queue("heavy", "a").weight("4"), local_queue("light", "a").weight("0")] {
        let cluster = sharing(json!({}), by_usage(4));
        assert_eq!(winner(cluster, |cluster| cluster.apply(weighted)), "h");
    }
}

#[test]
fn a_resource_weight_or_a_half_life_of_zero_leaves_priority_to_decide() {
    for settings in [json!({"resourceWeights": {"cpu": 0}}), json!({"usageHalfLifeTime": "0s"})] {
        assert_eq!(winner(sharing(settings, by_usage(4)), |_| ()), "h");
    }
}

#[test]
fn consumption_starts_with_a_penalty_approaches_the_usage_and_halves_once_idle() {
    let mut cluster = sharing(json!({}), by_usage(8));
    cluster.apply(job("w", "heavy", 8));
    assert_consumed(&cluster, "heavy", 4.0);
    cluster.advance(60);
    assert_consumed(&cluster, "heavy", 6.0);
    cluster.advance(60);
    assert_consumed(&cluster, "heavy", 7.0);
    cluster.finish("w");
    cluster.restart();
    cluster.advance(60);
    assert_consumed(&cluster, "heavy", 3.5);
    assert_consumed(&cluster, "light", 0.0);
}

#[test]
fn a_restart_charges_no_penalty_again() {
    let mut cluster = sharing(json!({}), by_usage(8));
    cluster.apply(job("w", "heavy", 8));
    cluster.restart();
    assert_consumed(&cluster, "heavy", 4.0);
}

#[test]
fn penalties_make_local_queues_take_turns_within_one_burst() {
    let mut cluster = sharing(json!({}), by_usage(4));
    let heavy = ["h1", "h2", "h3", "h4"].map(|name| job(name, "heavy", 1).priority(9));
    let light = ["l1", "l2", "l3", "l4"].map(|name| job(name, "light", 1));
    cluster.apply_all(heavy.into_iter().chain(light));
    assert_eq!(cluster.running(), ["h1", "h2", "l1", "l2"]);
}

#[test]
fn the_penalty_of_a_refused_reservation_is_dropped() {
    let mut cluster = sharing(json!({}), by_usage(4));
    cluster.manual = true;
    cluster.apply(job("refused", "heavy", 4));
    cluster.deliver();
    cluster.decide();
    cluster.send();
    cluster.refuse("no");
    cluster.apply_all([job("h", "heavy", 4).priority(9), job("l", "light", 4)]);
    cluster.settle();
    assert_eq!(cluster.running(), ["h"]);
}

#[test]
fn victims_come_first_from_the_local_queue_that_used_more() {
    let mut cluster = sharing(json!({}), by_usage(4).preempts("LowerPriority"));
    cluster.apply_all([job("h", "heavy", 3).priority(1), job("l", "light", 1)]);
    cluster.stop_takes("h", NEVER);
    cluster.advance(60);
    cluster.apply(job("w", "a", 1).priority(5));
    assert_eq!(cluster.evictions(), ["h"]);
}

#[test]
fn an_idle_local_queue_is_not_written_sample_after_sample() {
    let mut cluster = sharing(json!({}), by_usage(4));
    cluster.apply(job("w", "heavy", 1));
    cluster.delete("w");
    cluster.advance(3600);
    let before = cluster.queue_writes;
    cluster.advance(3600);
    assert_eq!(cluster.queue_writes, before);
}
