//! Limits on what each user and group may hold.

use serde_json::Value;
use sluice_crds::keys;

use super::fixture::*;

const NO_ROOM: &str = "too little of that is left";

fn each_user(cpu: i64) -> Object {
    let root = json!({"users": ["root"], "maxWorkloads": 100});
    policy("a", json!([{"users": ["*"], "maxResources": {"cpu": cpu}}, root]))
}

fn alice(name: &str, cpu: i64) -> Object {
    job(name, "a", cpu).by("alice", &["research"])
}

fn bob(name: &str, cpu: i64) -> Object {
    job(name, "a", cpu).by("bob", &["research", "interns", "interns"])
}

fn status(cluster: &Cluster) -> Value {
    json!(cluster.policies["a"].status)
}

#[test]
fn a_user_is_bound_by_their_own_entry_or_the_default_and_by_every_group() {
    let limits = json!([
        {"users": ["*"], "maxWorkloads": 1},
        {"users": ["alice"], "maxResources": {"cpu": 5}},
        {"groups": ["interns"], "maxResources": {"cpu": 3}},
    ]);
    let two_flavors = queue("a", 0).flavors(&[("x", 3), ("default", 50)]);
    let mut cluster = Cluster::new([flavor("x"), two_flavors, policy("a", limits)]);
    cluster.apply_in_turn([alice("a1", 3), alice("a2", 2), alice("a3", 1), bob("b1", 2)]);
    let carol = job("c1", "a", 2).by("carol", &["interns"]);
    cluster.apply_in_turn([bob("b2", 1), carol, job("nobody", "a", 20)]);
    assert_eq!(cluster.running(), ["a1", "a2", "b1", "nobody"]);
    assert_eq!(
        cluster.message("a3", "QuotaReserved"),
        "QueuePolicy a limits user \"alice\" to 5 cpu, and too little of that is left"
    );
    cluster.assert_waits("b2", "Pending", "user \"bob\" to 1 Workload(s)");
    cluster.assert_waits("c1", "Pending", "group \"interns\" of user \"carol\" to 3 cpu");
    cluster.finish("b1");
    assert_eq!(cluster.running(), ["a1", "a2", "b2", "c1", "nobody"]);
}

#[test]
fn the_message_is_written_once_however_use_moves_and_across_a_restart() {
    let mut cluster = Cluster::new([queue("a", 20), each_user(3), alice("a1", 2)]);
    cluster.apply_in_turn([alice("a2", 2), alice("a3", 2), alice("small", 1), bob("b1", 1)]);
    for name in ["small", "b1", "a1"] {
        cluster.finish(name);
    }
    cluster.restart();
    assert_eq!(cluster.running(), ["a2"]);
    assert_eq!(cluster.writes_to("a3"), 1);
}

#[test]
fn someone_at_a_limit_neither_blocks_a_strict_queue_nor_evicts() {
    let strict = queue("a", 4).strict().preempts("LowerPriority");
    let mut cluster = Cluster::new([strict, each_user(3), alice("a1", 2), bob("b1", 1)]);
    cluster.apply_in_turn([alice("a2", 2).priority(9), alice("huge", 4).priority(9), bob("b2", 1)]);
    assert_eq!(cluster.running(), ["a1", "b1", "b2"]);
    assert!(cluster.evictions().is_empty());
    cluster.assert_waits("a2", "Pending", NO_ROOM);
    cluster.assert_waits("huge", "Pending", "to 3 cpu, so a request for 4 cpu can never fit");
}

#[test]
fn a_blocked_head_steps_aside_when_its_submitter_reaches_a_limit() {
    let mut cluster = Cluster::new([queue("a", 4).strict(), each_user(3), job("other", "a", 2)]);
    cluster.apply_in_turn([alice("head", 3), bob("behind", 1)]);
    cluster.assert_waits("behind", "Pending", "Waiting behind");
    cluster.apply(alice("urgent", 1).priority(1));
    assert_eq!(cluster.running(), ["behind", "other", "urgent"]);
    cluster.assert_waits("head", "Pending", NO_ROOM);
}

#[test]
fn a_change_of_policy_evicts_nothing_and_is_heeded_at_once() {
    let mut cluster = Cluster::new([queue("a", 20), alice("a1", 4)]);
    cluster.apply(each_user(2));
    cluster.apply_in_turn([alice("a2", 1), alice("a3", 9), alice("free", 0)]);
    cluster.restart();
    assert_eq!(cluster.running(), ["a1", "free"]);
    cluster.apply(each_user(5));
    assert_eq!(cluster.running(), ["a1", "a2", "free"]);
    cluster.remove("QueuePolicy", "a");
    assert_eq!(cluster.running(), ["a1", "a2", "a3", "free"]);
    assert!(cluster.evictions().is_empty());
}

fn awaiting_a_victim() -> Cluster {
    let objects = [
        queue("a", 6).preempts("LowerPriority"),
        each_user(3),
        job("victim", "a", 5).by("root", &[]),
    ];
    let mut cluster = Cluster::new(objects);
    cluster.stop_takes("victim", 30);
    cluster.apply(alice("preemptor", 3).priority(1));
    cluster.assert_waits("preemptor", "Pending", "Pending the preemption");
    cluster
}

#[test]
fn a_preemptor_counts_against_its_limit_while_it_waits_also_after_a_restart() {
    let mut cluster = awaiting_a_victim();
    cluster.apply(alice("small", 1).priority(2));
    cluster.assert_waits("small", "Pending", NO_ROOM);
    cluster.restart();
    cluster.assert_waits("small", "Pending", NO_ROOM);
    let victim = json!({"user": "root", "workloads": 1, "resources": {"cpu": "5"}});
    assert_eq!(status(&cluster)["usage"], json!([victim]));
    cluster.advance(30);
    assert_eq!(cluster.running(), ["preemptor"]);
}

#[test]
fn a_preemptor_whose_limit_is_lowered_loses_its_hold() {
    let mut cluster = awaiting_a_victim();
    cluster.apply(each_user(2));
    cluster.assert_waits("preemptor", "Pending", "can never fit");
    cluster.advance(30);
    assert_eq!(cluster.running(), ["victim"]);
}

#[test]
fn a_slice_is_charged_the_difference_and_is_no_further_workload() {
    let owned = |object: Object| object.with(json!({"metadata": {"labels": {keys::JOB_UID: "o"}}}));
    let slice = owned(alice("second", 1).count(5))
        .with(json!({"metadata": {"annotations": {keys::SLICE_REPLACES: "default/first"}}}));
    let limits = json!([{"users": ["*"], "maxResources": {"cpu": 5}, "maxWorkloads": 2}]);
    let mut cluster = Cluster::new([queue("a", 20), policy("a", limits)]);
    cluster.apply_in_turn([owned(alice("first", 1).count(3)), alice("other", 1), slice]);
    cluster.assert_waits("second", "Pending", "to 5 cpu, and too little");
    cluster.apply(policy(
        "a",
        json!([{"users": ["*"], "maxResources": {"cpu": 6}, "maxWorkloads": 2}]),
    ));
    assert_eq!(cluster.running(), ["other", "second"]);
    let usage = json!([{"user": "alice", "workloads": 2, "resources": {"cpu": "6"}}]);
    assert_eq!(status(&cluster)["usage"], usage);
}

#[test]
fn partial_admission_takes_what_the_limit_allows_and_finished_pods_give_it_back() {
    let flexible = |name| alice(name, 2).count(10).at("/spec/podSets/0", json!({"minCount": 2}));
    let mut cluster = Cluster::new([queue("a", 50), each_user(10), alice("fixed", 1).count(3)]);
    cluster.apply_in_turn([flexible("first"), flexible("second")]);
    assert_eq!(cluster.assignment("first")["count"], 3);
    cluster.assert_waits("second", "Pending", NO_ROOM);
    cluster.edit("fixed", json!({"status": {"reclaimablePods": [{"name": "main", "count": 3}]}}));
    assert_eq!(cluster.assignment("second")["count"], 2);
}

#[test]
fn a_late_reservation_beyond_a_limit_is_withdrawn() {
    let mut cluster = Cluster::new([queue("a", 20), each_user(3), alice("a1", 2)]);
    cluster.apply(alice("late", 2).with(json!({"status": admitted_status("a", 2)})));
    cluster.apply(bob("sound", 2).with(json!({"status": admitted_status("a", 2)})));
    assert_eq!(cluster.running(), ["a1", "sound"]);
    assert!(cluster.events("late").contains(&"ReservationWithdrawn"));
    cluster.assert_waits("late", "Pending", NO_ROOM);
}

#[test]
fn only_what_the_queue_charges_is_limited_and_the_status_says_so() {
    let limits = json!([{"users": ["*"], "maxResources": {"pods": 2}}]);
    let mut cluster = Cluster::new([policy("a", limits)]);
    let active = |cluster: &Cluster| status(cluster)["conditions"][0].clone();
    assert_eq!(active(&cluster)["reason"], "ClusterQueueDoesNotExist");
    let counting = queue("a", 0).groups([group(&["cpu", "pods"], &[("default", &["9", "9"])])]);
    cluster.apply_all([counting, alice("a1", 1).count(3)]);
    assert_eq!(active(&cluster)["message"], "Applies to ClusterQueue a");
    cluster.assert_waits("a1", "Pending", "3 pods can never fit");
    cluster.apply(queue("a", 9));
    assert_eq!(cluster.running(), ["a1"]);
    assert!(active(&cluster)["message"].as_str().unwrap().contains("does not cover pods"));
}

#[test]
fn the_sound_entries_of_an_invalid_policy_still_apply() {
    let limits = json!([{"users": ["bob"]}, {"users": ["*"], "maxWorkloads": 0}]);
    let cluster = Cluster::new([queue("a", 9), policy("a", limits), bob("b1", 1)]);
    cluster.assert_waits("b1", "Pending", "can never fit");
    let active = &status(&cluster)["conditions"][0];
    assert_eq!([&active["status"], &active["reason"]], ["False", "Invalid"]);
    assert!(active["message"].as_str().unwrap().contains("spec.limits[0]: must set"));
}

#[test]
fn the_status_lists_the_largest_users_and_counts_the_rest() {
    let jobs = (1..=103).map(|n| job(&format!("w{n}"), "a", n).by(&format!("u{n}"), &[]));
    let cluster = Cluster::new(jobs.chain([queue("a", 10_000), policy("a", json!([]))]));
    let status = status(&cluster);
    assert_eq!([&status["usage"][0]["user"], &status["usage"][99]["user"]], ["u103", "u4"]);
    assert_eq!(status["usage"][100], Value::Null);
    assert!(status["conditions"][0]["message"].as_str().unwrap().contains("leaves out 3 "));
    assert_eq!(cluster.engine.usage_by_user("a").len(), 103);
}

#[test]
fn work_above_its_submitters_max_priority_waits_and_preempts_nobody() {
    let limits = |most| json!([{"users": ["*"], "maxPriority": most}, {"users": ["boss"], "maxPriority": 99}]);
    let mut cluster =
        Cluster::new([queue("a", 2).preempts("LowerPriority"), policy("a", limits(10))]);
    cluster.apply_in_turn([
        job("x", "a", 1).by("bob", &[]),
        job("w", "a", 2).by("alice", &[]).priority(11),
    ]);
    cluster.assert_waits("w", "Pending", "maxPriority");
    cluster.apply(job("y", "a", 1).by("boss", &[]).priority(99));
    assert_eq!(cluster.running(), ["x", "y"]);
    cluster.finish("y");
    cluster.apply(policy("a", limits(11)));
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_priority_that_is_raised_after_admission_shields_only_up_to_max_priority() {
    let limits = json!([{"groups": ["interns"], "maxPriority": 10}]);
    let intern = job("x", "a", 2).by("bob", &["interns"]);
    let mut cluster =
        Cluster::new([queue("a", 2).preempts("LowerPriority"), policy("a", limits), intern]);
    cluster.edit("x", json!({"spec": {"priority": 1000}}));
    cluster.apply(job("w", "a", 2).by("alice", &[]).priority(11));
    assert_eq!(cluster.running(), ["w"]);
}
