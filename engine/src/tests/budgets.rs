//! Resource-hours that a queue, a user or a group may spend in a period.

use serde_json::Value;

use super::fixture::*;

const HOUR: i64 = 3600;

pub(super) fn budget(period: &str, cpu_hours: i64) -> Value {
    json!({"period": period, "resourceHours": {"cpu": cpu_hours}})
}

fn queue_budget(period: &str, cpu_hours: i64) -> Object {
    policy("a", json!([])).spec(json!({"budget": budget(period, cpu_hours)}))
}

#[test]
fn a_spent_budget_stops_new_work_until_it_renews_and_evicts_nothing() {
    // The cluster starts on a Tuesday.
    for (period, days, date) in
        [("Day", 1, "2030-01-02"), ("Week", 6, "2030-01-07"), ("Month", 31, "2030-02-01")]
    {
        let mut cluster = Cluster::new([queue("a", 9), queue_budget(period, 4), job("x", "a", 2)]);
        cluster.advance(2 * HOUR - 1);
        cluster.apply(job("last", "a", 1));
        cluster.finish("last");
        assert_eq!(cluster.state("last", "Admitted"), "True/Admitted");
        cluster.advance(HOUR + 1);
        cluster.apply(job("w", "a", 1));
        cluster.assert_waits("w", "Pending", &format!("renews on {date}"));
        cluster.assert_waits("w", "Pending", "6 hours are used");
        let writes = cluster.writes.len();
        cluster.advance((days * 24 - 3) * HOUR - 1);
        assert_eq!((cluster.running(), cluster.writes.len()), (vec!["x"], writes));
        cluster.advance(1);
        assert_eq!(cluster.running(), ["w", "x"]);
    }
}

#[test]
fn time_limits_count_before_they_are_spent_and_what_is_left_of_one_comes_back() {
    let two_hours = |name| job(name, "a", 2).time_limit(2 * HOUR);
    let mut cluster = Cluster::new([
        queue("a", 9),
        queue_budget("Day", 9),
        two_hours("x"),
        two_hours("y"),
        two_hours("w"),
    ]);
    assert_eq!(cluster.running(), ["x", "y"]);
    cluster.assert_waits("w", "Pending", "time limit needs 4");
    cluster.apply(job("small", "a", 1).time_limit(HOUR / 2));
    assert_eq!(cluster.running(), ["small", "x", "y"]);
    cluster.advance(HOUR / 4);
    cluster.finish("x");
    assert_eq!(cluster.running(), ["small", "w", "y"]);
}

#[test]
fn only_the_part_of_a_run_after_a_renewal_counts_against_the_new_period() {
    let mut cluster = Cluster::new([queue("a", 9), queue_budget("Day", 4)]);
    cluster.advance(20 * HOUR);
    cluster.apply(job("x", "a", 1));
    cluster.advance(7 * HOUR);
    cluster.finish("x");
    cluster.apply_in_turn([
        job("over", "a", 1).time_limit(HOUR + 1),
        job("within", "a", 1).time_limit(HOUR),
    ]);
    assert_eq!(cluster.running(), ["within"]);
    cluster.assert_waits("over", "Pending", "3 hours are used");
}

#[test]
fn each_user_has_their_own_budget_and_a_group_shares_one() {
    let limits = json!([{"users": ["*"], "budget": budget("Day", 2)}, {"groups": ["interns"], "budget": budget("Day", 1)}]);
    let mut cluster = Cluster::new([queue("a", 9).strict(), policy("a", limits)]);
    cluster
        .apply_all([job("x", "a", 2).by("alice", &[]), job("y", "a", 1).by("ian", &["interns"])]);
    cluster.advance(HOUR);
    cluster.apply_in_turn([
        job("alices", "a", 1).by("alice", &[]),
        job("ivys", "a", 1).by("ivy", &["interns"]),
        job("bobs", "a", 1).by("bob", &[]),
    ]);
    assert_eq!(cluster.running(), ["bobs", "x", "y"]);
    cluster.assert_waits("alices", "Pending", r#"gives user "alice" 2 hours of cpu a day"#);
    cluster.assert_waits("ivys", "Pending", r#"gives group "interns" 1 hours of cpu a day"#);
}

#[test]
fn work_over_budget_preempts_nobody_is_not_protected_and_starts_when_the_budget_grows() {
    let policy = |hours| backfill("a", 1).spec(json!({"budget": budget("Day", hours)}));
    let mut cluster =
        Cluster::new([queue("a", 4).preempts("LowerPriority"), policy(4), job("x", "a", 1)]);
    cluster.apply(job("w", "a", 4).priority(1).time_limit(2 * HOUR));
    cluster.advance(10);
    cluster.assert_waits("w", "Pending", "needs 8, which can never fit");
    cluster.apply(job("y", "a", 1));
    assert_eq!(cluster.running(), ["x", "y"]);
    cluster.apply(policy(9));
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_budget_of_one_resource_does_not_stop_work_that_asks_for_none_of_it() {
    let two = queue("a", 0).groups([group(&["cpu", "memory"], &[("default", &["10", "10"])])]);
    let mut cluster = Cluster::new([two, queue_budget("Day", 1), job("x", "a", 1)]);
    cluster.advance(HOUR);
    cluster.apply_all([asking("memory", "a", json!({"memory": 1})), job("cpu", "a", 1)]);
    assert_eq!(cluster.running(), ["memory", "x"]);
}

#[test]
fn a_time_limit_that_is_longer_than_the_period_needs_one_periods_worth() {
    let long = |name, cpu| job(name, "a", cpu).time_limit(60 * HOUR);
    let cluster =
        Cluster::new([queue("a", 9), queue_budget("Day", 50), long("x", 2), long("w", 3)]);
    assert_eq!(cluster.running(), ["x"]);
    cluster.assert_waits("w", "Pending", "needs 72, which can never fit");
}

#[test]
fn work_that_passes_does_not_spend_what_the_protected_workload_needs() {
    let hours = |name, cpu, hours| job(name, "a", cpu).time_limit(hours * HOUR);
    let policy = backfill("a", 1).spec(json!({"budget": budget("Month", 100)}));
    let mut cluster =
        Cluster::new([queue("a", 10), policy, hours("x", 6, 4), hours("wide", 10, 7)]);
    cluster.advance(600);
    cluster.apply_in_turn([hours("costly", 4, 3), hours("cheap", 2, 3)]);
    assert_eq!(
        (cluster.running(), cluster.estimate("wide")),
        (vec!["cheap", "x"], "promise 14400".into())
    );
    cluster.advance(4 * HOUR - 602);
    assert_eq!(cluster.running(), ["wide"]);
}
