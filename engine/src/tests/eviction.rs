//! Stopped queues, deactivation and gates: mark, release and requeue.

use super::fixture::*;

#[test]
fn hold_lets_admitted_work_run_and_admits_no_more() {
    for open in [queue("a", 4), local_queue("a", "a")] {
        let mut cluster = Cluster::new([queue("a", 4), job("x", "a", 1)]);
        cluster.apply_all([open.clone().stop_policy("Hold"), job("y", "a", 1)]);
        assert_eq!(cluster.running(), ["x"]);
        cluster.assert_waits("y", "Inadmissible", &format!("{} a is inactive", open.kind()));
        cluster.apply(open);
        assert_eq!(cluster.running(), ["x", "y"]);
    }
}

#[test]
fn draining_marks_then_releases_once_the_job_stops_and_requeues_on_restart() {
    for open in [queue("a", 4), local_queue("a", "a")] {
        let (mut cluster, kind) = (Cluster::new([queue("a", 4), job("w", "a", 3)]), open.kind());
        cluster.stop_takes("w", 10);
        cluster.advance(20);
        cluster.apply(open.clone().stop_policy("HoldAndDrain"));
        assert_eq!(cluster.state("w", "Evicted"), format!("True/{kind}Stopped"));
        assert_eq!(cluster.state("w", "Admitted"), "True/Admitted");
        assert_eq!(cluster.reserved("a"), "3");
        assert!(cluster.events("w").contains(&&*format!("EvictedDueTo{kind}Stopped")));

        cluster.advance(10);
        assert_eq!(cluster.reserved("a"), "0");
        assert_eq!(cluster.state("w", "Admitted"), "False/NoReservation");
        assert_eq!(cluster.state("w", "Requeued"), format!("False/{kind}Stopped"));
        let status = cluster.status("w");
        assert!(status["admission"].is_null());
        assert_eq!(status["accumulatedPastExecutionTimeSeconds"], 30);
        let counted =
            json!([{"reason": format!("{kind}Stopped"), "underlyingCause": "", "count": 1}]);
        assert_eq!(status["schedulingStats"]["evictions"], counted);

        cluster.apply(open.clone().stop_policy("Hold"));
        assert_eq!(cluster.state("w", "Requeued"), format!("False/{kind}Stopped"));
        cluster.apply(open.clone());
        assert_eq!(cluster.state("w", "Requeued"), format!("True/{kind}Restarted"));
        assert_eq!(cluster.state("w", "Evicted"), "False/QuotaReserved");
        assert_eq!(cluster.running(), ["w"]);
    }
}

#[test]
fn a_queue_that_reopens_while_its_jobs_are_stopping_gets_them_back() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 3)]);
    cluster.stop_takes("w", 10);
    cluster.apply(queue("a", 4).stop_policy("HoldAndDrain"));
    cluster.apply(queue("a", 4));
    assert!(cluster.running().is_empty());
    cluster.advance(10);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_drained_workload_can_be_moved_to_another_queue() {
    for open in [queue("a", 4), local_queue("a", "a")] {
        let mut cluster = Cluster::new([queue("a", 4), queue("b", 4), job("w", "a", 3)]);
        cluster.apply(open.stop_policy("HoldAndDrain"));
        cluster.edit("w", json!({"spec": {"queueName": "b"}}));
        assert_eq!(cluster.reserved("b"), "3");
    }
}

#[test]
fn admitted_work_outlives_its_queue_and_is_charged_again_when_that_returns() {
    for kind in ["ClusterQueue", "LocalQueue"] {
        let mut cluster = Cluster::new([queue("a", 4), job("x", "a", 3)]);
        cluster.remove(kind, "a");
        cluster.restart();
        assert_eq!(cluster.running(), ["x"]);
        cluster.apply_all([queue("a", 4), job("y", "a", 3)]);
        assert_eq!(cluster.running(), ["x"]);
    }
}

#[test]
fn work_on_a_flavor_that_its_queue_dropped_runs_on_and_is_charged_when_it_returns() {
    let mut cluster = Cluster::new([flavor("spot"), queue("a", 4), job("x", "a", 3)]);
    cluster.apply_all([queue("a", 0).flavors(&[("spot", 4)]), job("y", "a", 4)]);
    assert_eq!(cluster.running(), ["x", "y"]);
    cluster.apply_all([queue("a", 4), job("z", "a", 2)]);
    assert_eq!(cluster.running(), ["x", "y"]);
    cluster.finish("x");
    assert_eq!(cluster.running(), ["y", "z"]);
}

#[test]
fn deactivation_frees_quota_at_once_and_reactivation_requeues() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 4), job("next", "a", 4)]);
    cluster.stop_takes("w", 10);
    cluster.set_active("w", false);
    assert_eq!(cluster.state("w", "Evicted"), "True/Deactivated");
    assert_eq!(cluster.running(), ["next"]);
    cluster.advance(10);
    assert_eq!(cluster.state("w", "Requeued"), "False/Deactivated");
    cluster.finish("next");
    assert!(cluster.running().is_empty());
    cluster.set_active("w", true);
    assert_eq!(cluster.state("w", "Requeued"), "True/Reactivated");
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_workload_reactivated_before_it_has_stopped_does_not_run_on_quota_that_was_given_away() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 4), job("next", "a", 4)]);
    cluster.stop_takes("w", 10);
    cluster.set_active("w", false);
    cluster.set_active("w", true);
    assert_eq!(cluster.running(), ["next"]);
    cluster.advance(10);
    assert_eq!(cluster.holders(), ["next"]);
    cluster.finish("next");
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_pending_workload_that_is_deactivated_is_marked_without_an_eviction_event() {
    let mut cluster = Cluster::new([queue("a", 0), job("w", "a", 1)]);
    cluster.set_active("w", false);
    assert_eq!(cluster.state("w", "Evicted"), "True/Deactivated");
    assert_eq!(cluster.events("w"), ["Pending"]);
    cluster.apply(queue("a", 1));
    assert!(cluster.holders().is_empty());
    cluster.set_active("w", true);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_queue_that_is_being_deleted_is_kept_only_by_live_reservations() {
    let mut cluster = Cluster::new([queue("a", 4)]);
    cluster.apply_all(["done", "off", "live"].map(|name| job(name, "a", 1)));
    cluster.finish("done");
    cluster.stop_takes("off", NEVER);
    cluster.set_active("off", false);
    cluster.apply(queue("a", 4).with(json!({"metadata": {"deletionTimestamp": START}})));
    assert_eq!(cluster.running(), ["live"]);
    assert!(cluster.engine.is_cluster_queue_in_use("a"));
    cluster.delete("live");
    cluster.restart();
    assert!(!cluster.engine.is_cluster_queue_in_use("a"));
}

#[test]
fn a_gated_workload_blocks_nobody_and_is_queued_once_its_last_gate_is_lifted() {
    let gates = |value: Option<&str>| json!({"metadata": {"annotations": {"kueue.x-k8s.io/admission-gated-by": value}}});
    let gated = job("w", "a", 1).with(gates(Some("example.com/one,example.com/two")));
    let mut cluster = Cluster::new([queue("a", 4).strict(), gated, job("next", "a", 1)]);
    cluster.edit("w", gates(Some("example.com/two")));
    cluster.assert_waits("w", "AdmissionGated", "example.com/two");
    assert_eq!(cluster.running(), ["next"]);
    assert_eq!(cluster.queue_status("a")["pendingWorkloads"], 0);
    cluster.edit("w", gates(None));
    assert_eq!(cluster.running(), ["next", "w"]);
    for event in ["AdmissionGated", "AdmissionGateCleared"] {
        assert!(cluster.events("w").contains(&event), "{event}");
    }
}

#[test]
fn a_preempted_pods_workload_stays_out_of_line_for_a_while_unless_the_gate_is_off() {
    let owners = json!([{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "u"}]);
    let group = json!({sluice_crds::keys::IS_GROUP_WORKLOAD: "true"});
    for (gates, annotations, pauses) in [
        (json!({}), json!({}), true),
        (json!({}), group, false),
        (json!({"SkipReassignmentForPodOwnedWorkloads": false}), json!({}), false),
    ] {
        let metadata = json!({"metadata": {"ownerReferences": owners, "annotations": annotations}});
        let objects = [queue("a", 1).preempts("LowerPriority"), job("w", "a", 1).with(metadata)];
        let mut cluster = Cluster::configured(json!({"featureGates": gates}), objects);
        cluster.apply(job("high", "a", 1).priority(1));
        let requeued = if pauses { "False/Preempted" } else { "True/Preempted" };
        assert_eq!(cluster.state("w", "Requeued"), requeued);
        cluster.finish("high");
        cluster.restart();
        cluster.advance(9);
        assert_eq!(cluster.running().is_empty(), pauses);
        cluster.advance(1);
        assert_eq!(cluster.running(), ["w"]);
    }
}

#[test]
fn a_group_that_lacks_pods_says_whether_they_failed_or_were_evicted() {
    let kind = "WaitingForReplacementPods";
    let mut cluster = Cluster::new([queue("a", 1).preempts("LowerPriority"), job("w", "a", 1)]);
    cluster.owner("w", |owner| owner.report.lacks_pods = Some(true));
    assert_eq!(cluster.state("w", kind), "True/PodsFailed");
    assert_eq!(cluster.message("w", kind), "Some Failed pods need replacement");
    cluster.apply(job("high", "a", 1).priority(1));
    assert_eq!(cluster.state("w", kind), "True/Preempted");
    assert_eq!(cluster.message("w", kind), cluster.message("w", "Evicted"));
    cluster.owner("w", |owner| owner.report.lacks_pods = Some(false));
    assert_eq!(cluster.state("w", kind), "False/PodsReady");
}
