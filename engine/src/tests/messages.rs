//! What a Workload's status says, and when it is written.

use super::fixture::*;

#[test]
fn a_workload_that_fits_is_admitted_in_one_write() {
    let cluster = Cluster::new([queue("a", 4), job("w", "a", 1).count(3)]);
    assert_eq!(cluster.writes, ["w"]);
    assert_eq!(cluster.events("w"), ["Admitted"]);
    assert_eq!(cluster.state("w", "QuotaReserved"), "True/QuotaReserved");
    assert_eq!(cluster.state("w", "Admitted"), "True/Admitted");
    let expected = json!({"clusterQueue": "a", "podSetAssignments": [
        {"name": "main", "count": 3, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": "3"}},
    ]});
    assert_eq!(cluster.status("w")["admission"], expected);
}

#[test]
fn a_waiting_workload_shows_its_shortfall_and_requests_until_it_reserves() {
    let mut cluster = Cluster::new([queue("a", 4), job("old", "a", 3), job("w", "a", 1).count(3)]);
    assert_eq!(
        cluster.message("w", "QuotaReserved"),
        "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor default, 2 more needed"
    );
    assert_eq!(cluster.state("w", "Admitted"), "absent");
    assert_eq!(cluster.events("w"), ["Pending"]);
    let expected = json!([{"name": "main", "resources": {"cpu": "3"}}]);
    assert_eq!(cluster.status("w")["resourceRequests"], expected);
    cluster.finish("old");
    assert_eq!(cluster.holders(), ["w"]);
    assert!(cluster.status("w")["resourceRequests"].is_null());
}

#[test]
fn the_causes_of_all_flavors_are_listed_sorted() {
    let taint = json!({"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]});
    let quotas = queue("a", 0).flavors(&[("spot", 8), ("default", 2)]);
    let cluster = Cluster::new([flavor("spot").spec(taint), quotas, job("w", "a", 3)]);
    let message = cluster.message("w", "QuotaReserved");
    let fragments = [
        "insufficient quota for cpu in flavor default",
        "> maximum capacity (2)",
        ", untolerated taint",
    ];
    assert!(fragments.map(|part| message.find(part).unwrap()).is_sorted());
}

#[test]
fn each_missing_piece_is_named_in_turn_and_the_last_one_admits() {
    let mut cluster = Cluster::new([job("w", "team", 1)]);
    cluster.assert_waits("w", "Inadmissible", "LocalQueue team doesn't exist");
    cluster.apply(local_queue("team", "a").stop_policy("Hold"));
    cluster.assert_waits("w", "Inadmissible", "LocalQueue team is inactive");
    cluster.apply(local_queue("team", "a"));
    cluster.assert_waits("w", "Inadmissible", "ClusterQueue a doesn't exist");
    cluster.apply(queue("a", 0).flavors(&[("spot", 4)]));
    cluster.assert_waits("w", "Inadmissible", "ClusterQueue a is inactive");
    cluster.assert_waits("w", "Inadmissible", "spot");
    cluster.apply(flavor("spot"));
    assert_eq!(cluster.holders(), ["w"]);
}

#[test]
fn a_message_is_rewritten_only_when_its_cause_changes() {
    let mut cluster = Cluster::new([queue("a", 4), job("x", "a", 2), job("y", "a", 2)]);
    cluster.apply_all([job("w", "a", 4), job("twin", "a", 4)]);
    cluster.finish("x");
    cluster.advance(60);
    cluster.restart();
    assert_eq!(["w", "twin"].map(|w| cluster.writes_to(w)), [1, 1]);
    cluster.apply(queue("a", 3));
    for name in ["w", "twin"] {
        cluster.assert_waits(name, "Pending", "> maximum capacity (3)");
        assert_eq!(cluster.events(name), ["Pending", "Pending"]);
    }
}

#[test]
fn a_restart_at_rest_writes_nothing() {
    let mut cluster = Cluster::new([queue("a", 4).strict()]);
    cluster.apply_all([job("x", "a", 3), job("y", "a", 3), job("z", "a", 1), job("lost", "b", 1)]);
    let before = (cluster.writes.len(), cluster.queue_writes);
    cluster.advance(60);
    cluster.restart();
    assert_eq!((cluster.writes.len(), cluster.queue_writes), before);
}

#[test]
fn conditions_that_others_wrote_are_kept() {
    let status = json!({"status": {"conditions": [condition("example.com/Audited", "Yes")]}});
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 1).with(status)]);
    cluster.finish("w");
    assert_eq!(cluster.state("w", "Finished"), "True/Succeeded");
    assert_eq!(cluster.state("w", "example.com/Audited"), "True/Yes");
}

#[test]
fn a_feature_that_is_not_built_is_named() {
    let mut cluster = Cluster::new([queue("a", 4)]);
    let claims = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
    cluster.apply(job("v", "a", 1).pod(claims));
    cluster.assert_waits("v", "Inadmissible", "resourceClaims");
}
