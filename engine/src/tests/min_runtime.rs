//! Work is not preempted before it has had its queue's `minRuntime`.

use super::fixture::*;

pub(super) fn min_runtime(name: &str, seconds: i64) -> Object {
    policy(name, json!([])).spec(json!({"minRuntime": format!("{seconds}s")}))
}

#[test]
fn a_preemptor_waits_says_until_when_and_is_tried_again_then() {
    let mut cluster =
        Cluster::new([queue("a", 4).preempts("LowerPriority"), min_runtime("a", 600)]);
    cluster.apply(job("old", "a", 2));
    cluster.advance(100);
    cluster.apply(job("young", "a", 2));
    cluster.apply(job("w", "a", 4).priority(1));
    cluster.assert_waits("w", "Pending", "until 2030-01-01T00:11:40Z");
    cluster.restart();
    cluster.advance(599);
    assert_eq!(cluster.running(), ["old", "young"]);
    cluster.advance(1);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_preemptor_that_needs_free_quota_too_is_tried_again() {
    let mut cluster = Cluster::new([
        queue("a", 4).preempts("LowerPriority"),
        min_runtime("a", 600),
        job("x", "a", 2),
    ]);
    cluster.apply_in_turn([job("w", "a", 4).priority(1), job("next", "a", 2)]);
    cluster.assert_waits("w", "Pending", "until 2030-01-01T00:10:00Z");
    cluster.advance(598);
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn work_that_has_had_its_time_is_evicted_in_place_of_younger_work() {
    let mut cluster = Cluster::new([
        queue("a", 4).preempts("LowerPriority"),
        min_runtime("a", 600),
        job("old", "a", 2),
    ]);
    cluster.advance(600);
    cluster.apply_in_turn([job("young", "a", 2), job("w", "a", 2).priority(1)]);
    assert_eq!(cluster.running(), ["w", "young"]);
}

#[test]
fn the_victims_queue_decides_under_both_kinds_of_preemption() {
    for config in [json!({}), fair_sharing(BOTH_STRATEGIES)] {
        let queues = [queue("a", 4).cohort("all").reclaims("Any"), queue("b", 0).cohort("all")];
        let mut cluster = Cluster::configured(config, queues);
        cluster.apply_all([min_runtime("a", 9000), min_runtime("b", 600), job("x", "b", 4)]);
        cluster.apply(job("w", "a", 4));
        cluster.assert_waits("w", "Pending", "until 2030-01-01T00:10:00Z");
        cluster.advance(599);
        assert_eq!(cluster.running(), ["x"]);
        cluster.advance(1);
        assert_eq!(cluster.running(), ["w"]);
    }
}

#[test]
fn a_job_that_a_stream_of_short_work_would_evict_for_ever_finishes() {
    for config in [json!({}), fair_sharing(BOTH_STRATEGIES)] {
        let evictions = [1, 600].map(|least| {
            let queues = [queue("a", 4).cohort("all").reclaims("Any"), queue("b", 0).cohort("all")];
            let mut cluster = Cluster::configured(config.clone(), queues);
            cluster.apply_all([min_runtime("b", least), job("x", "b", 4)]);
            for n in 0..10 {
                cluster.advance(30);
                cluster.apply(job(&format!("short{n}"), "a", 1).time_limit(20));
                cluster.advance(29);
            }
            cluster.evictions().into_iter().filter(|it| *it == "x").count()
        });
        assert_eq!(evictions, [10, 0]);
    }
}

#[test]
fn a_preemptor_goes_ahead_when_the_policy_goes() {
    let mut cluster = Cluster::new([
        queue("a", 4).preempts("LowerPriority"),
        min_runtime("a", 600),
        job("x", "a", 4),
    ]);
    cluster.apply(job("w", "a", 4).priority(1));
    cluster.remove("QueuePolicy", "a");
    assert_eq!(cluster.running(), ["w"]);
}

#[test]
fn a_preemptor_that_time_would_not_help_is_not_told_a_time() {
    let mut cluster =
        Cluster::new([queue("a", 4).preempts("LowerPriority"), min_runtime("a", 600)]);
    cluster.apply_in_turn([
        job("x", "a", 2),
        job("y", "a", 2).priority(5),
        job("w", "a", 4).priority(1),
    ]);
    cluster.assert_waits("w", "Pending", "insufficient unused quota");
}

#[test]
fn new_work_does_not_put_a_preemptor_off() {
    for (config, theirs) in
        [(json!({}), "a"), (json!({}), "b"), (fair_sharing(BOTH_STRATEGIES), "b")]
    {
        let ours = queue("a", 4).cohort("all").preempts("LowerPriority").reclaims("Any");
        let mut cluster = Cluster::configured(config, [ours, queue("b", 0).cohort("all")]);
        cluster.apply_all([min_runtime(theirs, 600), job("x", theirs, 2)]);
        cluster.apply(job("w", "a", 4).priority(1));
        cluster.advance(100);
        cluster.restart();
        cluster.apply_all([job("long", theirs, 1), job("short", theirs, 1).time_limit(500)]);
        cluster.assert_waits("long", "Pending", "would delay the protected Workload default/w");
        assert_eq!(cluster.running(), ["short", "x"]);
        cluster.advance(500);
        assert_eq!(cluster.running(), ["w"]);
    }
}

#[test]
fn room_is_kept_for_a_preemptor_only_while_it_waits_and_only_from_work_with_a_minimum_runtime() {
    let queues = [queue("a", 4).reclaims("Any"), queue("b", 0), queue("c", 0)];
    let mut cluster = Cluster::new(queues.map(|it| it.cohort("all")));
    cluster.apply_in_turn([min_runtime("b", 600), job("x", "b", 2), job("w", "a", 4)]);
    cluster.apply_all([job("held", "b", 1), job("evictable", "c", 1)]);
    assert_eq!(cluster.running(), ["evictable", "x"]);
    cluster.delete("w");
    assert_eq!(cluster.running(), ["evictable", "held", "x"]);
}
