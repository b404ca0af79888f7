//! The charge follows the real pods. These tests take the steps themselves, since the fixture's
//! recount knows only of reservations.

use serde_json::{Value, json};

use super::fixture::*;
use crate::{Engine, IfTooLarge, Leftover, ObjectKey, PodShape, RealPodSet, RealPods, Requests};

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

fn pod(requests: Value) -> Requests {
    let spec = json!({"containers": [{"resources": {"requests": requests}}]});
    Engine::default().requests_of_pod("default", &PodShape::from_spec(&spec).unwrap(), &|_| None)
}

fn pods(cpus: &[&str]) -> Requests {
    Vec::from_iter(cpus.iter().map(|cpu| pod(json!({"cpu": cpu})))).iter().sum()
}

fn running(cpus: &[&str]) -> RealPodSet {
    let is_mixed = cpus.iter().any(|cpu| *cpu != cpus[0]);
    RealPodSet { name: "main".into(), running: pods(cpus), is_mixed, ..RealPodSet::default() }
}

fn gated(cpus: &[&str]) -> RealPodSet {
    RealPodSet { gated: pods(cpus), ..running(&[]) }
}

fn orphans(workload: &str, cpus: &[&str]) -> Leftover {
    let pod_sets = [("main".into(), pods(cpus))].into();
    Leftover {
        workload: Some(key(workload)),
        local_queue: "a".into(),
        pod_sets,
        ..Leftover::default()
    }
}

fn pair_of(name: &str) -> Object {
    job(name, "a", 1).count(2)
}

fn manual(objects: impl IntoIterator<Item = Object>) -> Cluster {
    let mut cluster = Cluster::new(objects);
    cluster.manual = true;
    cluster
}

impl Cluster {
    fn see(&mut self, name: &str, pod_set: RealPodSet, if_too_large: IfTooLarge) {
        let pods = RealPods { pod_sets: vec![pod_set], if_too_large, ..RealPods::default() };
        self.engine.set_real_pods(&key(name), Some(pods));
    }

    fn leave(&mut self, leftover: Option<Leftover>) {
        self.engine.set_leftover(&key("left/over"), leftover.as_ref());
        self.run();
    }

    fn stored_cpu(&self, name: &str) -> Value {
        self.assignment(name)["resourceUsage"]["cpu"].clone()
    }
}

#[test]
fn pods_are_covered_by_their_sum_and_never_with_a_device_claim() {
    let cluster = Cluster::new([queue("a", 4), job("w", "a", 1).count(3)]);
    let mut room = cluster.engine.room(&key("w"), "main", 3).unwrap();
    room.occupy(&pods(&["1100m"]));
    assert_eq!((room.check(&pods(&["1900m"])), room.free_slots()), (Ok(()), 2));
    let too_large = room.check(&pods(&["1901m"])).unwrap_err();
    assert_eq!(too_large, "it requests 1901m of cpu, and 1900m is reserved for it");
    let uncovered = room.check(&pod(json!({"memory": "1Gi"}))).unwrap_err();
    assert_eq!(uncovered, "it requests 1Gi of memory, and 0 is reserved for it");
    let claiming = PodShape::from_spec(&json!({"resourceClaims": [{"name": "gpu"}]})).unwrap();
    let claiming =
        room.check(&cluster.engine.requests_of_pod("default", &claiming, &|_| None)).unwrap_err();
    assert!(claiming.contains("resourceClaims"), "{claiming}");
    let shrinking = cluster.engine.room(&key("w"), "main", 1).unwrap();
    assert!(shrinking.check(&pods(&["1001m"])).is_err());
}

#[test]
fn a_difference_that_fits_is_charged_before_anything_else_is_admitted() {
    let mut cluster = manual([queue("a", 3), pair_of("w")]);
    cluster.see("w", running(&["1100m", "1100m"]), IfTooLarge::Requeue);
    cluster.apply(job("next", "a", 1));
    cluster.run();
    assert_eq!((cluster.running(), cluster.evictions()), (vec!["w"], vec![]));
    assert_eq!((cluster.stored_cpu("w"), cluster.reserved("a")), (json!("2200m"), json!("2200m")));
    cluster.restart();
    cluster.run();
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn work_that_does_not_fit_is_evicted_and_queues_at_its_real_size() {
    let mut cluster = manual([queue("a", 2), pair_of("w")]);
    cluster.see("w", running(&["1100m", "1100m"]), IfTooLarge::Requeue);
    cluster.run();
    assert_eq!(cluster.state("w", "Evicted"), "True/PodsTooLarge");
    assert!(cluster.message("w", "Evicted").contains("2200m of cpu"));
    cluster.engine.set_real_pods(&key("w"), None);
    cluster.restart();
    cluster.run();
    cluster.assert_waits("w", "Pending", "request (2200m) > maximum capacity (2)");
    cluster.apply(queue("a", 3));
    cluster.run();
    assert_eq!((cluster.running(), cluster.stored_cpu("w")), (vec!["w"], json!("2200m")));
}

#[test]
fn a_users_limit_binds_the_difference_too() {
    let limit = policy("a", json!([{"users": ["*"], "maxResources": {"cpu": "2"}}]));
    let mut cluster = manual([queue("a", 9), limit, pair_of("w").by("alice", &[])]);
    cluster.see("w", running(&["1100m", "1100m"]), IfTooLarge::Requeue);
    cluster.run();
    assert_eq!(cluster.evictions(), ["w"]);
}

#[test]
fn of_two_that_outgrow_the_room_for_one_only_the_younger_is_evicted() {
    let mut cluster = Cluster::new([queue("a", 5)]);
    cluster.apply_in_turn([pair_of("old"), pair_of("young")]);
    cluster.manual = true;
    for name in ["young", "old"] {
        cluster.stop_takes(name, 10);
        cluster.see(name, running(&["1500m", "1500m"]), IfTooLarge::Requeue);
    }
    cluster.run();
    assert_eq!((cluster.evictions(), cluster.reserved("a")), (vec!["young"], json!("6")));
}

#[test]
fn work_that_already_ran_is_charged_beyond_the_quota_and_is_not_stopped() {
    let mut cluster = manual([queue("a", 2), pair_of("w")]);
    cluster.see("w", running(&["8", "8"]), IfTooLarge::Wait);
    cluster.run();
    assert_eq!((cluster.running(), cluster.stored_cpu("w")), (vec!["w"], json!("16")));
}

#[test]
fn a_new_quota_of_pods_stops_nothing_that_is_as_its_template_says() {
    let mut cluster = manual([queue("a", 2), pair_of("w")]);
    cluster.see("w", running(&["1", "1"]), IfTooLarge::Requeue);
    cluster.run();
    cluster.apply(queue("a", 2).groups([group(&["cpu", "pods"], &[("default", &["2", "1"])])]));
    cluster.run();
    assert_eq!(cluster.running(), ["w"]);
    assert_eq!(cluster.assignment("w")["resourceUsage"]["pods"], "2");
}

#[test]
fn a_terminating_pod_counts_beside_its_replacement_and_changes_no_reservation() {
    let mut cluster = manual([queue("a", 2), job("w", "a", 1)]);
    cluster.see("w", RealPodSet { stopping: pods(&["1"]), ..running(&["1"]) }, IfTooLarge::Requeue);
    cluster.apply(job("next", "a", 1));
    cluster.run();
    assert_eq!((cluster.running(), cluster.stored_cpu("w")), (vec!["w"], json!("1")));
    cluster.see("w", running(&["1"]), IfTooLarge::Requeue);
    cluster.run();
    assert_eq!(cluster.running(), ["next", "w"]);
}

#[test]
fn a_slow_pod_and_its_replacement_stop_their_job_only_if_they_do_not_fit_together() {
    for (quota, evicted) in [(4, vec![]), (3, vec!["young"])] {
        let mut cluster = Cluster::new([queue("a", quota)]);
        cluster.apply_in_turn([job("old", "a", 1), job("young", "a", 1)]);
        cluster.manual = true;
        for is_slow_to_stop in [false, true] {
            assert!(cluster.evictions().is_empty());
            for name in ["young", "old"] {
                cluster.stop_takes(name, 10);
                let pod_sets = vec![RealPodSet { stopping: pods(&["1"]), ..running(&["1"]) }];
                let if_too_large = IfTooLarge::Requeue;
                let pods =
                    RealPods { pod_sets, if_too_large, is_slow_to_stop, ..RealPods::default() };
                cluster.engine.set_real_pods(&key(name), Some(pods));
            }
            cluster.run();
        }
        assert_eq!(cluster.evictions(), evicted);
    }
}

#[test]
fn a_pod_that_outgrows_a_shrunk_reservation_stops_its_job_though_it_is_as_its_template_says() {
    let mut cluster = manual([queue("a", 2), job("w", "a", 2), job("next", "a", 1)]);
    cluster.see("w", running(&["1"]), IfTooLarge::Requeue);
    cluster.run();
    assert_eq!(cluster.running(), ["next", "w"]);
    cluster.see("w", running(&["2"]), IfTooLarge::Requeue);
    cluster.run();
    assert_eq!(cluster.evictions(), ["w"]);
}

#[test]
fn only_pods_that_are_alike_stand_for_the_rest_and_one_alone_never_rules_the_work_out() {
    for (quota, seen, size) in [
        (8, &["5"][..], "8"),
        (20, &["5"], "20"),
        (20, &["5", "1"], "8"),
        (8, &["3", "3"], "12"),
        (5, &["5"], "20"),
    ] {
        let objects = [queue("a", quota), job("w", "a", 1).count(4), job("other", "a", quota - 4)];
        let mut cluster = manual(objects);
        cluster.see("w", running(seen), IfTooLarge::Requeue);
        cluster.run();
        cluster.engine.set_real_pods(&key("w"), None);
        cluster.finish("other");
        cluster.apply(queue("a", 20));
        cluster.run();
        assert_eq!(cluster.stored_cpu("w"), size, "{seen:?} in {quota}");
    }
}

#[test]
fn quota_that_every_pod_leaves_unused_is_given_back_unless_they_differ() {
    let mut cluster = manual([queue("a", 2), pair_of("w"), job("next", "a", 1)]);
    for unsettled in [&["500m"][..], &["500m", "400m"]] {
        cluster.see("w", running(unsettled), IfTooLarge::Requeue);
        cluster.run();
        assert_eq!(cluster.stored_cpu("w"), "2");
    }
    cluster.see("w", running(&["500m", "500m"]), IfTooLarge::Requeue);
    cluster.run();
    assert_eq!((cluster.running(), cluster.stored_cpu("w")), (vec!["next", "w"], json!("1")));
}

#[test]
fn a_gated_pod_gets_its_difference_when_quota_is_freed() {
    let mut cluster = manual([queue("a", 3), pair_of("w"), job("other", "a", 1)]);
    cluster.see("w", RealPodSet { gated: pods(&["2"]), ..running(&["1"]) }, IfTooLarge::Wait);
    cluster.apply(job("later", "a", 1));
    cluster.run();
    assert_eq!(cluster.stored_cpu("w"), "2");
    cluster.finish("other");
    cluster.run();
    assert_eq!((cluster.running(), cluster.stored_cpu("w")), (vec!["w"], json!("3")));
}

/// Two applications of a driver and an executor of 1 CPU each, whose executors are gated at `real`.
fn stalled(limit: Object, real: &str, if_too_large: IfTooLarge) -> Cluster {
    let sets = ["driver", "main"].map(|name| pod_set(name, 1, json!({"cpu": 1})));
    let application =
        |name| job(name, "a", 1).by("alice", &[]).with(json!({"spec": {"podSets": sets}}));
    let mut cluster = Cluster::new([queue("a", 99), limit]);
    cluster.apply_in_turn(["old", "young"].map(application));
    cluster.manual = true;
    for name in ["old", "young"] {
        assert_eq!(cluster.reserved("a"), "4", "it waits while the other may still end");
        let pod_sets =
            vec![RealPodSet { name: "driver".into(), ..running(&["1"]) }, gated(&[real])];
        let pods = RealPods { pod_sets, if_too_large, ..RealPods::default() };
        cluster.engine.set_real_pods(&key(name), Some(pods));
        cluster.stop_takes(name, 10);
        cluster.run();
    }
    cluster
}

fn executor_cpu(cluster: &Cluster) -> [Value; 2] {
    let usage = "/admission/podSetAssignments/1/resourceUsage/cpu";
    ["old", "young"].map(|name| cluster.status(name).pointer(usage).cloned().unwrap_or_default())
}

#[test]
fn of_two_that_wait_for_each_other_the_younger_gives_back_what_it_cannot_use() {
    let limit = policy("a", json!([{"users": ["*"], "maxResources": {"cpu": "4"}}]));
    for limit in [queue("a", 4), limit] {
        for if_too_large in [IfTooLarge::EndIfDeadlocked, IfTooLarge::YieldIfDeadlocked] {
            let mut cluster = stalled(limit.clone(), "1100m", if_too_large);
            assert_eq!(executor_cpu(&cluster), ["1100m", "0"]);
            cluster.finish("old");
            cluster.run();
            assert_eq!(executor_cpu(&cluster)[1], "1100m");
            assert!(cluster.evictions().is_empty());
        }
    }
}

#[test]
fn where_the_drivers_alone_leave_no_room_the_younger_is_ended_unless_it_has_done_work() {
    let cluster = stalled(queue("a", 4), "3", IfTooLarge::EndIfDeadlocked);
    assert_eq!(cluster.evictions(), ["young"]);
    let cluster = stalled(queue("a", 4), "3", IfTooLarge::YieldIfDeadlocked);
    assert_eq!((cluster.evictions(), cluster.reserved("a")), (vec![], json!("2")));
}

#[test]
fn a_deactivated_workload_holds_its_quota_until_its_owner_has_stopped() {
    let mut cluster = manual([queue("a", 1), job("w", "a", 1), job("next", "a", 1)]);
    cluster.see("w", running(&["1"]), IfTooLarge::Requeue);
    cluster.stop_takes("w", 10);
    cluster.set_active("w", false);
    cluster.run();
    assert_eq!(
        (cluster.running(), cluster.state("w", "Evicted")),
        (vec![], "True/Deactivated".into())
    );
    cluster.advance(10);
    cluster.run();
    assert_eq!(cluster.running(), ["next"]);
}

#[test]
fn leftover_pods_are_charged_in_their_workloads_flavor_even_once_that_is_gone() {
    let flavors = queue("a", 0).flavors(&[("default", 0), ("spare", 1)]);
    let mut cluster = manual([flavor("spare"), flavors, job("w", "a", 1), job("next", "a", 1)]);
    cluster.finish("w");
    cluster.leave(Some(orphans("w", &["1"])));
    cluster.delete("w");
    cluster.run();
    cluster.leave(Some(orphans("w", &["1"])));
    cluster.assert_waits("next", "Pending", "flavor spare, 1 more needed");
    assert_eq!(cluster.queue_status("a")["reservingWorkloads"], 0);
    assert!(!cluster.engine.is_cluster_queue_in_use("a"));
    cluster.leave(None);
    assert_eq!(cluster.running(), ["next"]);
}

#[test]
fn pods_with_no_workload_are_charged_in_the_flavor_whose_nodes_they_select() {
    let flavors = queue("a", 0).flavors(&[("default", 1), ("spot", 1), ("reserved", 1)]);
    let mut cluster = manual([pool("spot"), pool("reserved"), flavors]);
    let node_selector = [("pool".to_owned(), "spot".to_owned())].into();
    cluster.leave(Some(Leftover { node_selector, ..orphans("gone", &["1"]) }));
    let status = cluster.queue_status("a");
    let totals =
        [0, 1, 2].map(|index| &status["flavorsReservation"][index]["resources"][0]["total"]);
    assert_eq!(totals, ["0", "1", "0"]);
}

#[test]
fn a_preemptor_waits_for_leftover_pods_only_if_they_are_leaving() {
    for (is_leaving, evicted) in [(true, vec![]), (false, vec!["low"])] {
        let mut cluster = manual([queue("a", 2).preempts("LowerPriority"), job("low", "a", 1)]);
        let leaving_since = is_leaving.then_some(cluster.now);
        cluster.leave(Some(Leftover { leaving_since, ..orphans("gone", &["1"]) }));
        cluster.apply(job("high", "a", 1).priority(9));
        cluster.run();
        assert_eq!(cluster.evictions(), evicted);
        cluster.leave(None);
        assert_eq!(cluster.running(), ["high", "low"]);
    }
}

#[test]
fn an_owner_that_adopts_leftover_pods_asks_only_for_the_rest() {
    let mut cluster = manual([queue("a", 3)]);
    cluster.leave(Some(orphans("gone", &["1", "1"])));
    cluster.apply(job("heir", "a", 1).count(3));
    cluster.run();
    cluster.assert_waits("heir", "Pending", "2 more needed");
    cluster.engine.set_adopted(&key("heir"), Some(&key("left/over")));
    cluster.run();
    assert_eq!((cluster.running(), cluster.reserved("a")), (vec!["heir"], json!("3")));
    cluster.engine.set_adopted(&key("heir"), None);
    cluster.leave(None);
    assert_eq!((cluster.stored_cpu("heir"), cluster.reserved("a")), (json!("3"), json!("3")));
}

#[test]
fn adopted_pods_are_no_way_round_a_users_limits() {
    let limits = json!([{"users": ["*"], "maxWorkloads": 1, "maxResources": {"cpu": "3"}},
        {"users": ["bob"], "maxResources": {"cpu": "1"}}]);
    for (heir, has_other_work, breach) in
        [("alice", true, Some("1 Workload")), ("bob", false, Some("1 cpu")), ("alice", false, None)]
    {
        let mut cluster = manual([queue("a", 9), policy("a", limits.clone())]);
        let submitter = sluice_crds::Submitter::parse(r#"{"user": "alice", "groups": []}"#);
        cluster.leave(Some(Leftover { submitter, ..orphans("gone", &["1", "1"]) }));
        cluster.apply_all(has_other_work.then(|| job("other", "a", 1).by("alice", &[])));
        cluster.run();
        cluster.apply(pair_of("heir").by(heir, &[]));
        cluster.run();
        cluster.engine.set_adopted(&key("heir"), Some(&key("left/over")));
        cluster.run();
        if let Some(breach) = breach {
            cluster.assert_waits("heir", "Pending", breach);
        } else {
            cluster.apply(job("next", "a", 1).by("alice", &[]));
            cluster.run();
            assert_eq!(cluster.running(), ["heir"]);
        }
    }
}

#[test]
fn a_new_operator_starts_no_stopped_owner_on_quota_that_went_to_others() {
    let mut cluster = manual([queue("a", 2), job("stopped", "a", 1), job("w", "a", 1)]);
    cluster.apply(queue("a", 1));
    let stopped = RealPods { is_stopped: true, ..RealPods::default() };
    cluster.restart_with(|engine| engine.set_real_pods(&key("stopped"), Some(stopped)));
    cluster.run();
    assert_eq!(cluster.holders(), ["w"]);
}

#[test]
fn work_with_no_submitter_counts_against_its_namespace() {
    let limits = json!([{"users": ["*"], "maxWorkloads": 1}]);
    let cluster =
        Cluster::new([queue("a", 9), policy("a", limits), job("v", "a", 1), job("w", "a", 1)]);
    cluster.assert_waits("w", "Pending", r#"limits user "namespace:default" to 1 Workload"#);
}

#[test]
fn an_owner_at_zero_keeps_its_workload_out_of_line() {
    let mut cluster = manual([queue("a", 1), job("w", "a", 1), job("next", "a", 1)]);
    cluster.owner("w", |owner| (owner.report.on_hold, owner.is_idle) = (Some(true), true));
    cluster.run();
    assert_eq!(
        (cluster.running(), cluster.state("w", "QuotaReserved")),
        (vec!["next"], "False/OnHold".into())
    );
    cluster.finish("next");
    cluster.run();
    assert!(cluster.running().is_empty());
    cluster.owner("w", |owner| (owner.report.on_hold, owner.is_idle) = (Some(false), false));
    cluster.run();
    assert_eq!(cluster.running(), ["w"]);
}
