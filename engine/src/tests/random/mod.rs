//! Properties over random trees, policies and orders of events.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` picks another, and `PROPTEST_CASES` runs more cases.

mod events;
mod limits;
mod promises;
mod rules;
mod sparing;
mod topology;
mod waiting;
mod world;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::events::{Event, events};
use self::rules::Rules;
use self::world::{job_plan, world};
use super::fixture::{Charge, Cluster, Step};

/// Longer than any job takes to stop, and than any hold lasts.
const LULL_SECONDS: i64 = 400;

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Counts the times that a property had something to check, so that it cannot pass for lack of them.
#[derive(Clone, Default)]
struct CheckCount(Rc<Cell<usize>>);

impl CheckCount {
    fn add(&self, count: usize) {
        self.0.update(|before| before + count);
    }

    #[track_caller]
    fn assert_some(&self) {
        println!("{} occasions", self.0.get());
        assert!(self.0.get() > 0);
    }
}

fn play(cluster: &mut Cluster, events: &[Event], mut after_each: impl FnMut(&mut Cluster, &Event)) {
    for (index, event) in events.iter().enumerate() {
        event.play(index, cluster);
        after_each(cluster, event);
    }
}

/// Lets time pass until `LULL_SECONDS` go by without a write.
fn come_to_rest(cluster: &mut Cluster) {
    cluster.manual = false;
    cluster.settle();
    let is_quiet = |_| {
        let before = cluster.writes.len();
        cluster.advance(LULL_SECONDS);
        cluster.writes.len() == before
    };
    assert!((0..4).any(is_quiet), "no rest: {:?}", cluster.preempted());
    cluster.manual = true;
}

#[test]
fn running_totals_equal_a_recount_after_every_event() {
    proptest!(config(24), |(world in world(), events in events())| {
        let mut cluster = world.build();
        cluster.after_each_step = Some(Box::new(|cluster, step| {
            cluster.assert_totals();
            if step == Step::Decided {
                cluster.assert_in_trees();
            }
        }));
        play(&mut cluster, &events, |cluster, _| cluster.assert_totals());
        cluster.settle();
    });
}

#[test]
fn no_admission_exceeds_a_limit() {
    let admissions = CheckCount::default();
    proptest!(config(32), |(world in world(), events in events())| {
        let mut cluster = world.build();
        let (admissions, mut before) = (admissions.clone(), BTreeMap::<String, Charge>::new());
        cluster.after_each_step = Some(Box::new(move |cluster, step| {
            let rules = Rules::new(cluster);
            for name in rules.charges.keys() {
                if step == Step::Decided && !before.contains_key(name) {
                    rules.assert_within_limits(name);
                    admissions.add(1);
                }
            }
            before = rules.charges;
        }));
        play(&mut cluster, &events, |_, _| ());
        come_to_rest(&mut cluster);
    });
    admissions.assert_some();
}

#[test]
fn nothing_that_fits_waits_at_rest() {
    let waiters = CheckCount::default();
    proptest!(config(32), |(world in world(), events in events())| {
        let mut cluster = world.build();
        let check = |cluster: &mut Cluster| {
            come_to_rest(cluster);
            waiters.add(Rules::new(cluster).assert_nothing_fits());
        };
        play(&mut cluster, &events, |cluster, event| {
            if matches!(event, Event::Settle) {
                check(cluster);
            }
        });
        check(&mut cluster);
    });
    waiters.assert_some();
}

#[test]
fn no_victim_could_be_spared() {
    let victims = CheckCount::default();
    proptest!(config(32), |(world in world(), events in events(), probes in vec(job_plan(), 0..40))| {
        let mut cluster = world.build();
        play(&mut cluster, &events, |_, _| ());
        for (index, probe) in probes.iter().enumerate() {
            come_to_rest(&mut cluster);
            victims.add(sparing::submit_and_check(&mut cluster, probe.build(&format!("probe{index}"))));
        }
    });
    victims.assert_some();
}

#[test]
fn preemption_comes_to_rest() {
    let evictions = CheckCount::default();
    proptest!(config(32), |(world in world(), events in events(), crowd in vec(job_plan(), 0..40))| {
        let mut cluster = world.build();
        play(&mut cluster, &events, |_, _| ());
        for (index, job) in crowd.iter().enumerate() {
            cluster.apply(job.build(&format!("crowd{index}")));
            cluster.run();
            cluster.advance(1);
        }
        come_to_rest(&mut cluster);
        assert_eq!(cluster.holders(), cluster.running());
        assert_eq!(cluster.engine.poll_deadline(), None);
        evictions.add(cluster.preempted().len());
    });
    evictions.assert_some();
}
