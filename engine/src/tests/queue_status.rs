//! What ClusterQueues and LocalQueues report.

use serde_json::Value;

use super::fixture::*;

fn counters(status: &Value) -> [&Value; 3] {
    ["pendingWorkloads", "reservingWorkloads", "admittedWorkloads"].map(|field| &status[field])
}

fn active(status: &Value) -> [&Value; 2] {
    ["status", "reason"].map(|field| &status["conditions"][0][field])
}

#[test]
fn every_pair_is_reported_with_flavors_in_spec_order_and_resources_by_name() {
    let quotas = group(&["memory", "cpu"], &[("spot", &["4Gi", "2"]), ("default", &["4Gi", "2"])]);
    let cluster = Cluster::new([
        flavor("spot"),
        queue("a", 0).groups([quotas]).cohort("all"),
        queue("b", 0).flavors(&[("spot", 4)]).cohort("all"),
        asking("w", "a", json!({"cpu": "2500m", "memory": "1024Mi"})),
    ]);
    let used = |name, total, borrowed| json!({"name": name, "total": total, "borrowed": borrowed});
    let expected = json!([
        {"name": "spot", "resources": [used("cpu", "2500m", "500m"), used("memory", "1Gi", "0")]},
        {"name": "default", "resources": [used("cpu", "0", "0"), used("memory", "0", "0")]},
    ]);
    let status = cluster.queue_status("a");
    assert_eq!(status["flavorsReservation"], expected);
    assert_eq!(status["flavorsUsage"], expected);
    assert!(status["fairSharing"].is_null());
}

#[test]
fn each_local_queue_counts_its_own_workloads() {
    let mut cluster = Cluster::new([queue("a", 4), local_queue("other", "a")]);
    cluster.apply_all([job("x", "a", 3), job("y", "other", 1), job("z", "other", 1)]);
    assert_eq!(counters(&cluster.queue_status("a")), [1, 2, 2]);
    assert_eq!(counters(&cluster.local_queue_status("a")), [0, 1, 1]);
    let other = cluster.local_queue_status("other");
    assert_eq!(counters(&other), [1, 1, 1]);
    let expected = json!([{"name": "default", "resources": [{"name": "cpu", "total": "1"}]}]);
    assert_eq!(other["flavorsUsage"], expected);
    cluster.apply(local_queue("other", "a").stop_policy("Hold"));
    assert_eq!(counters(&cluster.local_queue_status("other")), [0, 1, 1]);
}

#[test]
fn nothing_counts_as_borrowed_without_a_cohort() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 4)]);
    cluster.apply(queue("a", 1));
    let expected = json!([{"name": "cpu", "total": "4", "borrowed": "0"}]);
    assert_eq!(cluster.queue_status("a")["flavorsUsage"][0]["resources"], expected);
}

#[test]
fn an_inactive_cluster_queue_gives_the_first_reason_that_applies() {
    let no_flavor = queue("a", 0).flavors(&[("missing", 1)]);
    let stopped = no_flavor.clone().stop_policy("Hold");
    let deleting = stopped.clone().with(json!({"metadata": {"deletionTimestamp": START}}));
    let mut cluster = Cluster::new([]);
    for (queue, reason) in
        [(deleting, "Terminating"), (stopped, "Stopped"), (no_flavor, "FlavorNotFound")]
    {
        cluster.apply(queue);
        assert_eq!(active(&cluster.queue_status("a")), ["False", reason]);
        let local = cluster.local_queue_status("a");
        assert_eq!(active(&local), ["False", "ClusterQueueIsInactive"]);
    }
    cluster.apply(flavor("missing"));
    assert_eq!(active(&cluster.queue_status("a")), ["True", "Ready"]);
    assert_eq!(active(&cluster.local_queue_status("a")), ["True", "Ready"]);
}

#[test]
fn a_local_queue_says_when_it_is_stopped_or_points_nowhere() {
    let mut cluster = Cluster::new([local_queue("team", "a")]);
    let status = cluster.local_queue_status("team");
    assert_eq!(active(&status), ["False", "ClusterQueueDoesNotExist"]);
    cluster.apply(local_queue("team", "a").stop_policy("Hold"));
    assert_eq!(active(&cluster.local_queue_status("team")), ["False", "Stopped"]);
}

#[test]
fn a_stored_queue_with_a_negative_quota_is_inactive_and_takes_nothing_from_its_cohort() {
    let mut cluster = Cluster::new([queue("a", 4).cohort("all"), queue("bad", -4).cohort("all")]);
    cluster.apply_all([job("x", "bad", 1), job("y", "a", 4)]);
    cluster.assert_waits("x", "Inadmissible", "nominalQuota");
    assert_eq!(cluster.holders(), ["y"]);
}

#[test]
fn only_live_reservations_keep_a_cluster_queue_in_use() {
    let mut cluster =
        Cluster::new([queue("a", 4), job("x", "a", 1), job("y", "a", 1), job("z", "a", 5)]);
    cluster.finish("x");
    assert!(cluster.engine.is_cluster_queue_in_use("a"));
    cluster.set_active("y", false);
    assert!(!cluster.engine.is_cluster_queue_in_use("a"));
    assert!(cluster.engine.is_flavor_in_use("default"));
    cluster.remove("ClusterQueue", "a");
    assert!(!cluster.engine.is_flavor_in_use("default"));
}
