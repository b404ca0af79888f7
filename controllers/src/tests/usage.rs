//! UsageRecords: what is written and when, and what faults and edits do to it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use sluice_crds::keys;

use super::fixture::*;
use crate::prepare::items;

const MINUTE: Duration = Duration::from_mins(1);

/// CPU-seconds by a field of the rows.
fn recorded_by(cluster: &Cluster, field: &str) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    for record in cluster.all("UsageRecord") {
        for row in items(&record["spec"]["users"]) {
            *sums.entry(row[field].as_str().unwrap().to_owned()).or_default() +=
                row["seconds"]["cpu"].as_f64().unwrap();
        }
    }
    sums
}

fn recorded(cluster: &Cluster) -> f64 {
    recorded_by(cluster, "user").values().sum()
}

fn running(pods: u32) -> Cluster {
    let mut cluster = Cluster::new(4);
    cluster.create(queued(job("x", pods)));
    cluster
}

fn daily_budget(cpu_hours: &str) -> Value {
    queue_policy(json!({"budget": {"period": "Day", "resourceHours": {"cpu": cpu_hours}}}))
}

#[test]
fn use_is_written_once_a_minute_and_not_at_rest_and_outlives_its_workload_and_queue() {
    let mut cluster = running(2);
    let before = cluster.api.version();
    cluster.advance(MINUTE * 3 + Duration::from_secs(10));
    assert_eq!((recorded(&cluster), cluster.api.version() - before), (360.0, 3));

    cluster.succeed("x");
    for object in [job("x", 2), local_queue(QUEUE), cluster_queue(4)] {
        cluster.delete(&object);
    }
    cluster.advance(MINUTE);
    let row = json!({"day": "2026-01-01", "namespace": "default", "user": "alice", "flavor": name(&flavor()), "seconds": {"cpu": 380.0}});
    assert_eq!(cluster.all("UsageRecord")[0]["spec"]["users"], json!([row]));
    let before = cluster.api.version();
    cluster.advance(MINUTE * 2);
    assert_eq!((cluster.restart(), cluster.api.version()), (0, before));
}

#[test]
fn an_operator_that_was_down_counts_what_ran_meanwhile_and_nothing_twice() {
    let mut cluster = running(2);
    for _ in 0..3 {
        cluster.advance(Duration::from_secs(70));
        cluster.kill_operator();
        cluster.advance(Duration::from_secs(100));
        cluster.start_operator();
        cluster.restart();
    }
    cluster.succeed("x");
    cluster.advance(MINUTE);
    cluster.restart();
    cluster.advance(MINUTE);
    assert_eq!(recorded(&cluster), 2.0 * 3.0 * 170.0);
}

#[test]
fn a_crash_loses_only_work_that_ended_and_was_deleted_since_the_last_write() {
    let mut cluster = running(1);
    cluster.create(queued(job("kept", 2)));
    cluster.advance(Duration::from_secs(90));
    cluster.succeed("");
    cluster.delete(&job("x", 1));
    cluster.restart();
    cluster.advance(MINUTE);
    assert_eq!(recorded(&cluster), 60.0 + 2.0 * 90.0);
}

#[test]
fn a_run_is_split_at_midnight_and_records_go_after_400_days() {
    let mut cluster = running(1);
    cluster.jump(SignedDuration::from_hours(30));
    cluster.succeed("x");
    cluster.advance(MINUTE);
    let days = [("2026-01-01".into(), 86_400.0), ("2026-01-02".into(), 21_600.0)];
    assert_eq!(recorded_by(&cluster, "day"), days.into());
    for (days, expected) in [(399, 108_120.0), (2, 240.0)] {
        cluster.jump(SignedDuration::from_hours(days * 24));
        cluster.create(queued(job(&format!("after{days}"), 1)));
        cluster.advance(MINUTE * 2);
        cluster.succeed("after");
        assert_eq!(recorded(&cluster), expected);
    }
}

#[test]
fn a_budget_goes_by_the_records_through_a_restart_an_edit_and_a_deletion() {
    let changes: [fn(&mut Cluster, &Value); 2] = [
        |cluster, record| cluster.delete(record),
        |cluster, record| {
            let mut users = record["spec"]["users"].clone();
            users[0]["seconds"]["cpu"] = json!(1);
            cluster.patch(record, &json!({"spec": {"users": users}})).unwrap();
        },
    ];
    for change in changes {
        let mut cluster = running(4);
        cluster.create(daily_budget("100m"));
        cluster.advance(MINUTE * 2);
        cluster.delete(&job("x", 4));
        cluster.restart();
        cluster.create(queued(job("w", 1)));
        let message =
            condition(&cluster.all("Workload")[0], keys::QUOTA_RESERVED)["message"].to_string();
        assert!(message.contains("0.133 hours are used"), "{message}");

        let record = cluster.all("UsageRecord").remove(0);
        change(&mut cluster, &record);
        assert_eq!(cluster.running_pods("w").len(), 1);
        let left = recorded(&cluster);
        cluster.advance(MINUTE);
        assert_eq!(recorded(&cluster), left + 60.0);
    }
}

#[test]
fn a_record_that_is_edited_into_nonsense_stops_no_counting() {
    let rows =
        json!([{"day": "never", "namespace": "", "user": "", "flavor": "", "seconds": {"cpu": 0}}]);
    for spec in [
        json!({"until": "9999-01-01T00:00:00Z"}),
        json!({"until": null}),
        json!({"users": rows}),
        json!({"clusterQueue": "other"}),
    ] {
        let mut cluster = running(1);
        cluster.advance(MINUTE);
        let record = cluster.all("UsageRecord").remove(0);
        cluster.patch(&record, &json!({"spec": spec})).unwrap();
        let left = recorded(&cluster);
        cluster.advance(MINUTE);
        assert_eq!(recorded(&cluster), left + 60.0, "{spec}");
    }
}

#[test]
fn a_clock_that_goes_back_counts_no_second_twice() {
    let mut cluster = running(1);
    cluster.advance(MINUTE * 2);
    cluster.jump(SignedDuration::from_secs(-90));
    cluster.advance(Duration::from_secs(150));
    assert_eq!(recorded(&cluster), 180.0);

    // A clock that was wrong by days is not waited for.
    cluster.jump(SignedDuration::from_hours(-72));
    cluster.advance(MINUTE);
    assert_eq!(recorded(&cluster), 240.0);
}

#[test]
fn pods_that_outlive_their_job_count_until_they_are_gone() {
    let mut cluster = running(2);
    cluster.are_pods_slow_to_stop = true;
    cluster.advance(Duration::from_secs(10));
    cluster.delete(&job("x", 2));
    cluster.advance(MINUTE * 2);
    assert_eq!(recorded_by(&cluster, "user"), [("alice".into(), 2.0 * 40.0)].into());
}
