//! The kinds from CRDs. A name that begins with `k` and a number is that of a known failure of Kueue's.

mod app_wrapper;
mod children;
mod job_kinds;
mod job_set;
mod kubeflow;
mod leader_worker_set;
mod ray;
mod recorded;
mod spark_application;

use std::time::Duration;

use serde_json::{Value, json};
use sluice_crds::keys;

use super::fixture::*;
use crate::prepare::items;

/// Settings under which work needs no label to be queued.
fn all_work() -> String {
    format!("manageJobsWithoutQueueName: true\n{}", every_kind())
}

/// A cluster in which the test plays the controllers of the kinds from CRDs.
fn by_hand(cpu: u32) -> Cluster {
    let mut cluster = Cluster::new(cpu);
    cluster.api.has_framework_controllers = false;
    cluster
}

/// The one that has not finished.
#[track_caller]
fn only_workload(cluster: &Cluster) -> Value {
    let mut all = cluster.all("Workload");
    all.retain(|it| !is_finished(it));
    assert_eq!(all.len(), 1, "{all:?}");
    all.remove(0)
}

/// As in `leader:1 workers:3`.
#[track_caller]
fn pod_sets(cluster: &Cluster) -> String {
    let workload = only_workload(cluster);
    let all = items(&workload["spec"]["podSets"]).iter();
    Vec::from_iter(all.map(|it| format!("{}:{}", it["name"].as_str().unwrap(), it["count"])))
        .join(" ")
}

fn set_active(cluster: &mut Cluster, is_active: bool) {
    cluster.patch(&only_workload(cluster), &json!({"spec": {"active": is_active}})).unwrap();
}

/// Of all pods, and of CPU.
#[track_caller]
fn assert_runs(cluster: &Cluster, pods: usize, reserved: &str) {
    assert_eq!((cluster.running_pods("").len(), cluster.reserved()), (pods, json!(reserved)));
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, String>, fragment: &str) {
    let refusal = outcome.unwrap_err();
    assert!(refusal.contains(fragment), "{refusal}");
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

#[test]
fn the_sample_of_each_family_is_admitted_at_its_size() {
    for (file, workloads, cpu) in [
        ("jobset", 1, "2"),
        ("rayjob", 1, "3500m"),
        ("raycluster-autoscaling", 1, "2500m"),
        ("pytorchjob", 1, "3"),
        ("trainjob", 1, "3"),
        ("leaderworkerset", 2, "3"),
        ("appwrapper", 1, "1500m"),
        ("sparkapplication", 1, "3"),
    ] {
        let mut cluster = by_hand(4);
        sample(&format!("kinds/{file}.yaml")).into_iter().for_each(|it| _ = cluster.create(it));
        assert_eq!(
            (cluster.all("Workload").len(), cluster.reserved()),
            (workloads, json!(cpu)),
            "{file}"
        );
    }
}
