//! Writes that are slow, lost, refused or somebody else's.

use super::fixture::*;
use crate::ObjectKey;

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

/// `w` has been given the whole queue and its write is on its way. `v` waits behind it.
fn admission_in_flight() -> Cluster {
    let mut cluster = Cluster::new([queue("a", 4)]);
    cluster.manual = true;
    cluster.apply(job("w", "a", 4));
    step(&mut cluster);
    cluster.apply(job("v", "a", 4).priority(1));
    cluster
}

fn step(cluster: &mut Cluster) {
    while cluster.deliver() {}
    cluster.decide();
    cluster.send();
}

#[test]
fn quota_is_charged_before_the_write_and_the_owner_starts_only_after_it() {
    let mut cluster = admission_in_flight();
    step(&mut cluster);
    assert_eq!(cluster.reserved("a"), "4");
    cluster.land();
    assert!(cluster.running().is_empty());
    cluster.settle();
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn an_admission_with_an_unknown_outcome_stays_charged_and_is_stored_once() {
    for lose in [Cluster::lose_request, Cluster::lose_reply] {
        let mut cluster = admission_in_flight();
        lose(&mut cluster);
        cluster.advance(600);
        cluster.decide();
        cluster.send();
        cluster.refuse("a second attempt proves nothing");
        cluster.settle();
        assert_eq!(cluster.running(), ["w"]);
        assert_eq!(cluster.writes_to("w"), 1);
    }
}

#[test]
fn a_refused_admission_frees_its_quota_says_why_and_is_tried_again() {
    let mut cluster = admission_in_flight();
    cluster.refuse("denied by policy");
    cluster.manual = false;
    cluster.settle();
    assert_eq!(cluster.running(), ["v"]);
    cluster.assert_waits("w", "Pending", "denied by policy");
    cluster.finish("v");
    cluster.advance(60);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn an_admission_that_loses_to_a_harmless_edit_is_written_again() {
    let mut cluster = admission_in_flight();
    cluster.edit("w", json!({"metadata": {"labels": {"note": "x"}}}));
    cluster.settle();
    assert_eq!(cluster.holders().len(), 1);
    assert_eq!(cluster.reserved("a"), "4");
}

#[test]
fn a_workload_that_leaves_before_its_admission_lands_is_never_admitted() {
    for patch in [
        json!({"spec": {"active": false}}),
        json!({"spec": {"queueName": "elsewhere"}}),
        json!({"spec": {"podSets": [pod_set("main", 5, json!({"cpu": 1}))]}}),
        json!({"status": {"conditions": [condition("Finished", "Failed")]}}),
    ] {
        let mut cluster = admission_in_flight();
        cluster.edit("w", patch);
        cluster.settle();
        assert_eq!(cluster.running(), ["v"]);
        assert_eq!(cluster.state("w", "Admitted"), "absent");
    }
}

#[test]
fn a_new_workload_under_an_old_name_inherits_nothing() {
    let mut cluster = admission_in_flight();
    cluster.delete("w");
    cluster.apply(job("w", "a", 4));
    cluster.settle();
    assert_eq!(cluster.running(), ["v"]);
}

#[test]
fn a_late_foreign_reservation_that_fits_is_kept() {
    let mut cluster = Cluster::new([queue("a", 4), job("x", "a", 3)]);
    cluster.apply(job("late", "a", 1).with(json!({"status": admitted_status("a", 1)})));
    assert_eq!(cluster.running(), ["late", "x"]);
    assert_eq!(cluster.writes_to("late"), 0);
}

#[test]
fn a_late_foreign_reservation_beyond_the_quota_is_withdrawn_before_its_job_starts() {
    let mut cluster = Cluster::new([queue("a", 4), job("x", "a", 3), job("late", "a", 2)]);
    cluster.manual = true;
    cluster.edit("late", json!({"status": admitted_status("a", 2)}));
    cluster.deliver();
    assert_eq!(cluster.running(), ["x"]);
    cluster.decide();
    assert_eq!(cluster.running(), ["x"]);
    cluster.settle();
    assert_eq!(cluster.holders(), ["x"]);
    cluster.finish("x");
    cluster.settle();
    assert_eq!(cluster.running(), ["late"]);
}

#[test]
fn a_predecessors_write_that_lands_after_a_restart_never_doubles_the_quota() {
    let mut cluster = admission_in_flight();
    cluster.restart();
    cluster.land();
    cluster.settle();
    assert_eq!(cluster.running(), ["v"]);
    assert_eq!(cluster.holders(), ["v"]);
}

#[test]
fn reservations_found_at_start_are_kept_even_beyond_the_quota() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 4)]);
    cluster.apply(queue("a", 1));
    cluster.restart();
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_restart_neither_charges_nor_writes_finished_and_deactivated_workloads() {
    let mut cluster = Cluster::new([queue("a", 4), job("done", "a", 4)]);
    cluster.finish("done");
    cluster.apply(job("off", "a", 4));
    cluster.set_active("off", false);
    assert!(cluster.status("done")["admission"].is_object());
    cluster.writes.clear();
    cluster.manual = true;
    cluster.apply(job("w", "a", 4));
    cluster.restart();
    cluster.settle();
    assert_eq!(cluster.running(), ["w"]);
    assert_eq!(cluster.writes, ["w"]);
}

#[test]
fn a_workload_whose_status_cannot_be_written_takes_no_quota_until_it_can() {
    let mut cluster = Cluster::new([queue("a", 4)]);
    cluster.manual = true;
    cluster.apply(job("w", "a", 4));
    step(&mut cluster);
    cluster.refuse("the webhook is down");
    for _ in 0..10 {
        cluster.advance(60);
        step(&mut cluster);
        assert_eq!(cluster.reserved("a"), "0");
        cluster.refuse("the webhook is down");
    }
    cluster.settle();
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_deferred_namespace_keeps_only_the_admissions_that_may_have_been_stored() {
    let mut cluster = Cluster::new([queue("a", 4)]);
    cluster.manual = true;
    cluster.apply_all([job("sent", "a", 1), job("unsent", "a", 2), job("waiting", "a", 3)]);
    while cluster.deliver() {}
    cluster.decide();
    assert_eq!(cluster.reserved("a"), "3");

    let namespace = key("sent").namespace;
    cluster.engine.defer_namespace(&namespace, "down".into(), &|key| &*key.name == "sent");
    cluster.decide();
    assert_eq!(cluster.reserved("a"), "1");
    assert!(cluster.engine.unstored_refusal(&key("waiting")).unwrap().ends_with("down"));

    cluster.engine.resume_namespace(&namespace);
    cluster.settle();
    assert_eq!(cluster.running(), ["sent", "unsent"]);
}

#[test]
fn a_workload_that_cannot_be_started_gives_its_quota_back_for_longer_each_time() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 4)]);
    for pause in [5, 10, 20] {
        assert!(cluster.engine.start_refused(&key("w"), "too large", cluster.now));
        cluster.advance(pause - 1);
        cluster.assert_waits("w", "Pending", "could not be started: too large");
        assert_eq!(cluster.reserved("a"), "0");
        cluster.advance(1);
        assert_eq!(cluster.holders(), ["w"]);
    }
}

#[test]
fn an_evicted_workload_whose_release_cannot_be_stored_holds_no_quota_and_takes_none() {
    let mut cluster = Cluster::new([queue("a", 4), job("w", "a", 4), job("v", "a", 3)]);
    cluster.manual = true;
    let mut conditions = cluster.status("w")["conditions"].clone();
    conditions.as_array_mut().unwrap().push(condition("Evicted", "Preempted"));
    cluster.edit("w", json!({"status": {"conditions": conditions}}));
    while cluster.deliver() {}

    let version = cluster.engine.workload(&key("w")).unwrap().version.clone();
    cluster.engine.release_refused(&key("w"), &version, "down", cluster.now);
    cluster.engine.schedule(cluster.now + jiff::SignedDuration::from_hours(2));
    assert_eq!(cluster.engine.reason_for_waiting(&key("v")), None);
    assert!(cluster.engine.reason_for_waiting(&key("w")).unwrap().ends_with("down"));

    let stopped = crate::OwnerReport { stopped: true, ..Default::default() };
    let update = cluster.engine.workload_update(&key("w"), &stopped).unwrap();
    let crate::WorkloadChange::Status(status) = update.change else { panic!("{update:?}") };
    assert!(status.admission.is_none());
    assert!(status.conditions.iter().any(|it| it.type_ == "Requeued" && it.status == "True"));
}
