//! Who is protected, and what may pass.

use super::fixture::*;

fn timed(name: &str, queue: &str, cpu: i64, seconds: i64) -> Object {
    job(name, queue, cpu).time_limit(seconds)
}

/// `x` has 6 of 10 CPUs until 1,000 s. `wide` needs 8, and is protected at 60 s, which is now.
pub(super) fn protecting() -> Cluster {
    let mut cluster = Cluster::new([queue("a", 10), backfill("a", 60), timed("x", "a", 6, 1000)]);
    cluster.apply(timed("wide", "a", 8, 500));
    cluster.advance(60);
    cluster
}

#[track_caller]
fn assert_held_back(cluster: &Cluster, name: &str, by: &str) {
    cluster.assert_waits(
        name,
        "Pending",
        &format!("would delay the protected Workload default/{by}"),
    );
}

fn is_protected(cluster: &Cluster, name: &str) -> bool {
    cluster.message(name, "QuotaReserved").starts_with("It is protected")
}

#[test]
fn work_passes_if_it_ends_first_or_uses_what_the_protected_one_does_not_need() {
    let mut cluster = protecting();
    assert!(is_protected(&cluster, "wide"));
    cluster.apply(timed("long", "a", 3, 941));
    assert_held_back(&cluster, "long", "wide");
    cluster.assert_waits("long", "Pending", "max-exec-time-seconds=940)");
    cluster.apply_all([timed("short", "a", 1, 940), timed("spare", "a", 2, 9000)]);
    cluster.apply(timed("late", "a", 1, 9000));
    assert_eq!(cluster.running(), ["short", "spare", "x"]);
    assert_held_back(&cluster, "late", "wide");
    cluster.advance(940);
    assert_eq!(cluster.running(), ["spare", "wide"]);
}

#[test]
fn nobody_is_protected_before_protect_after_or_without_backfill() {
    for policy in [backfill("a", 61), policy("a", json!([]))] {
        let mut cluster = Cluster::new([queue("a", 10), policy, timed("x", "a", 6, 1000)]);
        cluster.apply(timed("wide", "a", 8, 500));
        cluster.advance(60);
        cluster.apply(timed("long", "a", 4, 9000));
        assert_eq!(cluster.running(), ["long", "x"]);
    }
}

#[test]
fn waiting_costs_no_write_as_time_passes() {
    let mut cluster = protecting();
    cluster.apply(timed("long", "a", 3, 9000));
    let writes = cluster.writes.len();
    cluster.advance(500);
    cluster.restart();
    cluster.advance(400);
    assert_eq!(cluster.writes.len(), writes);
}

#[test]
fn work_that_is_held_back_starts_when_the_protection_ends() {
    let ends: [fn(&mut Cluster); 4] = [
        |cluster| cluster.delete("wide"),
        |cluster| cluster.set_active("wide", false),
        |cluster| cluster.remove("QueuePolicy", "a"),
        |cluster| cluster.apply(queue("a", 11)),
    ];
    for end in ends {
        let mut cluster = protecting();
        cluster.apply(timed("long", "a", 3, 9000));
        assert_held_back(&cluster, "long", "wide");
        end(&mut cluster);
        assert_eq!(cluster.running(), ["long", "x"]);
    }
}

#[test]
fn work_that_can_never_fit_is_never_protected() {
    let limits = json!({"limits": [{"users": ["bob"], "maxResources": {"cpu": 5}}]});
    let mut cluster =
        Cluster::new([queue("a", 10), backfill("a", 60).spec(limits), timed("x", "a", 6, 1000)]);
    let gpu = asking("gpu", "a", json!({"example.com/gpu": 1}));
    cluster.apply_in_turn([job("huge", "a", 11), gpu, job("limited", "a", 8).by("bob", &[])]);
    cluster.apply(job("wide", "a", 8));
    cluster.advance(60);
    assert_eq!(
        cluster.names_where(|it| json!(it).to_string().contains("It is protected")),
        ["wide"]
    );
}

#[test]
fn work_that_passes_is_tried_shortest_first_within_a_priority() {
    let mut cluster = protecting();
    cluster.apply(timed("filler", "a", 4, 100));
    cluster.apply_in_turn([timed("slow", "a", 3, 300), timed("quick", "a", 3, 200)]);
    cluster.apply(timed("low", "a", 3, 10).priority(-1));
    cluster.finish("filler");
    assert_eq!(cluster.running(), ["quick", "x"]);
}

#[test]
fn a_higher_priority_passes_and_takes_the_protection_over() {
    let mut cluster = protecting();
    cluster.apply(timed("urgent", "a", 3, 9000).priority(1));
    assert_eq!(cluster.running(), ["urgent", "x"]);
    cluster.apply(timed("wider", "a", 10, 10).priority(1));
    assert!(is_protected(&cluster, "wide"));
    cluster.advance(60);
    assert!(is_protected(&cluster, "wider") && !is_protected(&cluster, "wide"));
}

#[test]
fn protection_survives_a_restart_and_the_return_of_older_work() {
    let mut cluster = Cluster::new([queue("a", 10), backfill("a", 60), timed("x", "a", 6, 1000)]);
    let gated =
        |gate| json!({"metadata": {"annotations": {sluice_crds::keys::ADMISSION_GATED_BY: gate}}});
    cluster.apply_in_turn([
        timed("older", "a", 9, 500).with(gated(json!("example.com/x"))),
        timed("wide", "a", 8, 500),
    ]);
    cluster.advance(60);
    cluster.edit("older", gated(json!(null)));
    cluster.apply(timed("long", "a", 3, 9000));
    cluster.restart();
    assert_held_back(&cluster, "long", "wide");
    cluster.advance(938);
    assert_eq!(cluster.running(), ["wide"]);
}

#[test]
fn backfill_lets_work_pass_in_a_strict_queue() {
    let mut cluster = protecting();
    cluster.apply(queue("a", 10).strict());
    cluster.apply_all([timed("short", "a", 4, 100), timed("long", "a", 4, 9000)]);
    assert_eq!(cluster.running(), ["short", "x"]);
}

#[test]
fn every_resource_counts() {
    let two = queue("a", 0).groups([group(&["cpu", "memory"], &[("default", &["10", "10"])])]);
    let asks = |name, cpu, memory| asking(name, "a", json!({"cpu": cpu, "memory": memory}));
    let mut cluster = Cluster::new([two, backfill("a", 60), asks("x", 6, 1).time_limit(1000)]);
    cluster.apply(asks("wide", 5, 8));
    cluster.advance(60);
    cluster
        .apply_in_turn([asks("memory", 1, 3).time_limit(9000), asks("cpu", 4, 2).time_limit(9000)]);
    assert_eq!(cluster.running(), ["cpu", "x"]);
}

#[test]
fn work_that_would_delay_on_one_flavor_gets_another() {
    let two = queue("a", 0).flavors(&[("default", 10), ("small", 4)]);
    let mut cluster = protecting();
    cluster.apply_all([flavor("small"), two]);
    cluster.apply(timed("long", "a", 3, 9000));
    assert_eq!(cluster.flavor("long"), "small");
}

#[test]
fn another_queue_may_use_its_own_quota_but_borrows_only_what_delays_nobody() {
    let mut cluster = protecting();
    cluster.apply_all([queue("a", 8).cohort("all"), queue("b", 2).cohort("all")]);
    cluster.apply_in_turn([
        timed("borrower", "b", 3, 9000),
        timed("own", "b", 2, 9000),
        timed("short", "b", 2, 100),
    ]);
    assert_eq!(cluster.running(), ["own", "short", "x"]);
    cluster.finish("own");
    cluster.finish("short");
    assert_held_back(&cluster, "borrower", "wide");
    cluster.advance(940);
    assert_eq!(cluster.running(), ["wide"]);
}

#[test]
fn a_submitters_own_later_work_does_not_use_up_the_limit_that_the_protected_one_needs() {
    let limits = json!({"limits": [{"users": ["*"], "maxResources": {"cpu": 8}}]});
    let mut cluster =
        Cluster::new([queue("a", 10), backfill("a", 60).spec(limits), timed("x", "a", 6, 1000)]);
    cluster.apply(timed("wide", "a", 8, 500).by("alice", &[]));
    cluster.advance(60);
    cluster.apply_in_turn([
        timed("hers", "a", 1, 9000).by("alice", &[]),
        timed("his", "a", 1, 9000).by("bob", &[]),
    ]);
    assert_eq!(cluster.running(), ["his", "x"]);
}

#[test]
fn on_a_topology_flavor_the_nodes_are_kept_too() {
    let nodes = ["b/r1/n1", "b/r2/n2"].map(|path| node(path, 8));
    let setup = [
        topology("default", &[BLOCK, RACK, HOST]),
        topology_flavor("default", "default"),
        queue("a", 99),
        backfill("a", 60),
    ];
    let on = |name, cpu, node: &str| job(name, "a", cpu).pod(json!({"nodeSelector": {HOST: node}}));
    let mut cluster = Cluster::new(setup.into_iter().chain(nodes));
    cluster.apply_all([on("x", 6, "n1").time_limit(1000), on("y", 4, "n2").time_limit(5000)]);
    cluster.apply(timed("wide", "a", 8, 500));
    cluster.advance(60);
    // The tightest fit would be the node that is kept.
    cluster
        .apply_in_turn([timed("anywhere", "a", 2, 9000), on("pinned", 2, "n1").time_limit(9000)]);
    assert_held_back(&cluster, "pinned", "wide");
    cluster.apply(on("short", 2, "n1").time_limit(100));
    assert_eq!(cluster.running(), ["anywhere", "short", "x", "y"]);
    cluster.advance(938);
    assert_eq!(cluster.running(), ["anywhere", "wide", "y"]);
}

#[test]
fn with_no_limit_work_passes_if_twice_its_users_usual_length_fits() {
    let mut cluster = Cluster::new([queue("a", 10), backfill("a", 60)]);
    for (user, seconds) in [("quick", 100), ("slow", 600), ("steady", 1000)] {
        cluster.apply(job(user, "a", 1).by(user, &[]));
        cluster.advance(seconds);
        cluster.finish(user);
    }
    cluster.apply_in_turn([job("x", "a", 6).by("steady", &[]), job("wide", "a", 8)]);
    cluster.advance(60);
    cluster.apply_in_turn([
        job("long", "a", 3).by("slow", &[]),
        job("short", "a", 3).by("quick", &[]),
    ]);
    assert_eq!(cluster.running(), ["short", "x"]);
    cluster.finish("short");
    assert_held_back(&cluster, "long", "wide");
    // `x` is expected to take 2,000 s once it has taken 1,000, and 4,000 once it has taken 2,000.
    cluster.advance(1900);
    assert_held_back(&cluster, "long", "wide");
    cluster.advance(100);
    assert_eq!(cluster.running(), ["long", "x"]);
}

#[test]
fn a_prediction_never_passes_a_promise() {
    let mut cluster = Cluster::new([queue("a", 10), backfill("a", 60), job("past", "a", 1)]);
    cluster.advance(1);
    cluster.finish("past");
    cluster.apply_in_turn([timed("x", "a", 6, 1000), job("wide", "a", 8)]);
    cluster.advance(60);
    cluster.apply(job("short", "a", 3));
    assert_held_back(&cluster, "short", "wide");
}

#[test]
fn a_promise_holds_though_a_third_queue_takes_back_what_it_lent() {
    let queues = ["a", "b", "c"].map(|name| queue(name, 10).cohort("all"));
    let mut cluster =
        Cluster::new(queues.into_iter().chain([queue("a", 10).cohort("all").borrowing_limit(0)]));
    cluster.apply_all([backfill("a", 60), timed("x", "a", 5, 1000), timed("wide", "a", 10, 10)]);
    cluster.advance(60);
    assert_eq!(cluster.estimate("wide"), "promise 1000");
    cluster.apply_in_turn([
        timed("borrower", "b", 20, 9000),
        timed("short", "b", 15, 100),
        timed("own", "c", 5, 9000),
    ]);
    assert_eq!(cluster.running(), ["own", "short", "x"]);
    cluster.advance(937);
    assert!(cluster.running().contains(&"wide"));
}

#[test]
fn work_that_a_server_keeps_out_for_ever_is_not_protected() {
    let server = job("server", "a", 1).pod(json!({"restartPolicy": "Always"}));
    let mut cluster =
        Cluster::new([queue("a", 10), backfill("a", 60), server, timed("x", "a", 6, 1000)]);
    cluster.apply_in_turn([job("all", "a", 10), job("wide", "a", 9)]);
    cluster.advance(60);
    assert!(is_protected(&cluster, "wide") && !is_protected(&cluster, "all"));
    cluster.delete("server");
    cluster.delete("wide");
    assert!(is_protected(&cluster, "all"));
}

#[test]
fn work_that_is_long_past_its_deadline_is_expected_to_end_soon() {
    let deadline =
        json!({"metadata": {"annotations": {sluice_crds::keys::ACTIVE_DEADLINE: "9000"}}});
    let mut cluster = Cluster::new([
        queue("a", 10),
        backfill("a", 60),
        job("x", "a", 6).with(deadline),
        job("wide", "a", 10),
    ]);
    cluster.advance(9000 + 400);
    cluster.apply_all([timed("short", "a", 1, 200), timed("long", "a", 1, 201)]);
    assert_eq!(cluster.running(), ["short", "x"]);
}
