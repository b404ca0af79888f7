//! What a decision costs, counted in judgements, and that saving any of them changes no outcome.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixture::*;
use crate::ObjectKey;

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("default", name)
}

/// Each has a size of its own, and so is a class of its own.
fn crowd(queue: &str, sizes: impl IntoIterator<Item = i64>) -> impl Iterator<Item = Object> {
    sizes.into_iter().enumerate().map(move |(n, cpu)| job(&format!("{queue}{n:03}"), queue, cpu))
}

#[test]
fn a_finish_judges_few_of_the_shapes_that_wait_in_a_full_queue() {
    let mut cluster = Cluster::new([queue("a", 1500)]);
    cluster.apply_all(crowd("a", 1000..1200));
    cluster.finish("a000");
    assert_eq!(cluster.holders(), ["a001"]);
    cluster.engine.remove_workload(&key("a001"));
    cluster.engine.schedule(cluster.now);
    let stats = cluster.engine.stats();
    assert_eq!((stats.reservations, stats.judgements), (1, 1));
}

#[test]
fn a_tree_that_is_told_to_stop_lets_the_next_go_first_and_then_goes_on() {
    let mut cluster = Cluster::new([queue("a", 0), queue("b", 0)]);
    cluster.apply_all(crowd("a", [1; 5]).chain(crowd("b", [1])));
    cluster.manual = true;
    cluster.apply_all([queue("a", 5), queue("b", 1)]);
    let mut admitted = Vec::new();
    while admitted.is_empty() || cluster.engine.stats().is_unfinished {
        cluster.engine.schedule_until(cluster.now, &|| true);
        let holds = |name| cluster.engine.charge(&key(name)).count();
        admitted.push([holds("a004"), holds("b000")]);
    }
    assert_eq!((admitted[0], admitted[1], admitted.last()), ([0, 0], [0, 1], Some(&[1, 1])));
}

#[test]
fn a_tree_that_is_woken_again_and_again_still_reaches_the_end_of_its_queue() {
    let mut cluster = Cluster::new([queue("a", 11), policy("a", json!([]))]);
    let small = (0..10).map(|n| job(&format!("small{n}"), "a", 1));
    cluster.apply_all(small.chain([job("last", "a", 1)]));
    cluster.apply_all(crowd("a", 100..150).chain([job("tail", "a", 1).priority(-1)]));
    let rounds = (0..10).position(|n| {
        cluster.engine.remove_workload(&key(&format!("small{n}")));
        cluster.engine.schedule_until(cluster.now, &|| true);
        cluster.engine.charge(&key("tail")).count() > 0
    });
    assert_eq!(rounds, Some(3));
}

#[test]
fn dormant_classes_change_no_admission_and_no_eviction() {
    let config = ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    proptest!(config, |(sizes in vec(vec(1..40_i64, 25), 2), ends in vec(0..9_usize, 30), reclaims: bool)| {
        // A queue that has a policy keeps no class dormant.
        let [ours, plain] = [false, true].map(|has_policy| {
            let member = |name, cpu| queue(name, cpu).flavors(&[("f1", cpu), ("f2", 20)]).cohort("all").reclaims(if reclaims { "Any" } else { "Never" });
            let mut cluster = Cluster::new([flavor("f1"), flavor("f2"), member("a", 60), member("b", 40)]);
            for name in ["a", "b"].into_iter().filter(|_| has_policy) {
                cluster.apply(policy(name, json!([])));
            }
            cluster.apply_all(crowd("a", sizes[0].clone()).chain(crowd("b", sizes[1].clone())));
            let mut history = Vec::new();
            for end in &ends {
                let holders = Vec::from_iter(cluster.holders().into_iter().map(str::to_owned));
                holders.get(end % holders.len().max(1)).into_iter().for_each(|it| cluster.finish(it));
                history.push(Vec::from_iter(cluster.holders().into_iter().map(|it| (it.to_owned(), cluster.flavor(it)))));
            }
            history
        });
        assert_eq!(ours, plain);
    });
}
