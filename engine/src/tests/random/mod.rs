//! Properties over random trees, policies and orders of events.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` picks another, and `PROPTEST_CASES` runs more cases.

mod events;
mod world;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::events::events;
use self::world::world;
use super::fixture::Step;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn running_totals_equal_a_recount_after_every_event(world in world(), events in events()) {
        let mut cluster = world.build();
        cluster.after_each_step = Some(Box::new(|cluster, step| {
            cluster.assert_totals();
            if step == Step::Decided {
                cluster.assert_seated();
            }
        }));
        for (index, event) in events.iter().enumerate() {
            event.play(index, &mut cluster);
            cluster.assert_totals();
        }
        cluster.settle();
    }
}
