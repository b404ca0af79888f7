//! Growing in place, and checking real pods against a reservation.

use sluice_crds::keys;

use super::fixture::*;

pub(super) fn first(count: i32) -> Object {
    job("first", "a", 1)
        .count(count)
        .with(json!({"metadata": {"labels": {keys::JOB_UID: "owner"}}}))
}

pub(super) fn slice(name: &str, count: i32, cpu: i64) -> Object {
    let metadata = json!({"labels": {keys::JOB_UID: "owner"}, "annotations": {keys::SLICE_REPLACES: "default/first"}});
    job(name, "a", cpu).count(count).with(json!({"metadata": metadata}))
}

#[test]
fn a_slice_needs_only_the_difference_and_then_takes_over() {
    let mut cluster = Cluster::new([queue("a", 5), first(3)]);
    cluster.apply(slice("second", 5, 1));
    assert_eq!(cluster.running(), ["second"]);
    assert_eq!(cluster.state("first", "Finished"), "True/WorkloadSliceReplaced");
    assert_eq!(cluster.assignment("second")["resourceUsage"], json!({"cpu": "5"}));
    assert_eq!(cluster.reserved("a"), "5");
}

#[test]
fn a_slice_that_does_not_fit_waits_while_its_predecessor_runs() {
    let mut cluster = Cluster::new([queue("a", 6), first(3), job("other", "a", 2)]);
    cluster.apply(slice("second", 3, 2));
    cluster.assert_waits("second", "Pending", "2 more needed");
    assert_eq!(cluster.running(), ["first", "other"]);
    cluster.finish("other");
    assert_eq!(cluster.running(), ["second"]);
}

#[test]
fn a_slice_stays_on_the_flavor_that_its_pods_run_on() {
    let two = queue("a", 0).flavors(&[("x", 3), ("y", 10)]);
    let mut cluster = Cluster::new([flavor("x"), flavor("y"), two, first(3)]);
    cluster.apply(slice("second", 4, 1));
    cluster.assert_waits("second", "Pending", "in flavor x");
    cluster.apply(queue("a", 0).flavors(&[("y", 10)]));
    cluster.assert_waits("second", "Pending", "flavor x, which its pods run on");
    cluster.apply(queue("a", 0).flavors(&[("y", 10), ("x", 4)]));
    assert_eq!(cluster.flavor("second"), "x");
}

#[test]
fn a_pod_set_that_had_no_pods_is_tied_to_no_flavor() {
    let two = queue("a", 0).flavors(&[("x", 0), ("y", 10)]);
    let mut cluster = Cluster::new([flavor("x"), flavor("y"), two, first(0)]);
    assert_eq!(cluster.flavor("first"), "x");
    cluster.apply(slice("second", 4, 1));
    assert_eq!(cluster.flavor("second"), "y");
}

#[test]
fn a_slice_preempts_others_but_never_its_predecessor() {
    let mut cluster = Cluster::new([
        queue("a", 5).preempts("LowerPriority"),
        first(3),
        job("other", "a", 2).priority(1),
    ]);
    cluster.apply(slice("second", 5, 1).priority(2));
    assert_eq!(cluster.evictions(), ["other"]);
    assert_eq!(cluster.running(), ["second"]);
}

#[test]
fn a_slice_inherits_readiness_and_the_time_already_run() {
    let limit = json!({"maximumExecutionTimeSeconds": 100});
    let mut cluster = Cluster::new([queue("a", 5), first(3).spec(limit.clone())]);
    cluster.set_pods_ready("first", true);
    cluster.advance(60);
    cluster.apply(slice("second", 4, 1).spec(limit));
    assert_eq!(cluster.state("second", "PodsReady"), "True/Started");
    cluster.advance(39);
    assert_eq!(cluster.running(), ["second"]);
    cluster.advance(1);
    assert_eq!(
        cluster.state("second", "Evicted"),
        "True/DeactivatedDueToMaximumExecutionTimeExceeded"
    );
}

#[test]
fn the_pods_that_a_slice_adds_get_the_start_timeout() {
    let config = json!({"waitForPodsReady": {"timeout": "10m", "recoveryTimeout": "1m"}});
    let mut cluster = Cluster::configured(config, [queue("a", 5), first(3)]);
    cluster.set_pods_ready("first", true);
    cluster.advance(1000);
    cluster.apply(slice("second", 4, 1));
    cluster.set_pods_ready("second", false);
    cluster.advance(599);
    assert_eq!(cluster.running(), ["second"]);
    cluster.advance(1);
    assert_eq!(cluster.state("second", "Evicted"), "True/PodsReadyTimeout");
}

#[test]
fn a_restart_in_the_middle_of_a_handover_charges_the_owner_once() {
    let mut cluster = Cluster::new([queue("a", 6), first(3)]);
    cluster.manual = true;
    cluster.apply(slice("second", 5, 1));
    while cluster.deliver() {}
    cluster.decide();
    cluster.send();
    cluster.land();
    assert_eq!(cluster.holders(), ["first", "second"]);
    cluster.restart();
    cluster.assert_totals();
    cluster.manual = false;
    cluster.apply_all([job("fits", "a", 1), job("late", "a", 2)]);
    assert_eq!(cluster.running(), ["fits", "second"]);
}

#[test]
fn the_credit_goes_to_one_slice_of_the_same_owner() {
    let mut cluster = Cluster::new([queue("a", 4), first(3)]);
    let stranger =
        slice("stranger", 4, 1).with(json!({"metadata": {"labels": {keys::JOB_UID: "another"}}}));
    cluster.apply(stranger);
    cluster.assert_waits("stranger", "Pending", "3 more needed");
    cluster.apply_in_turn([slice("second", 5, 1), slice("third", 4, 1)]);
    cluster.assert_waits("third", "Pending", "that this slice is to replace");
    assert_eq!(cluster.running(), ["first"]);
}
