//! Choices that a seed repeats, on any platform.

use std::ops::RangeInclusive;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

pub(crate) struct Random(Xoshiro256PlusPlus);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// A generator for another task, whose choices then do not depend on the pace of this one.
    pub(crate) fn split(&mut self) -> Self {
        Self::new(self.0.random())
    }

    pub(crate) fn among(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.0.random_range(range)
    }

    pub(crate) fn index(&mut self, length: usize) -> usize {
        self.0.random_range(..length)
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.index(choices.len())]
    }

    pub(crate) fn millis(&mut self, range: RangeInclusive<u32>) -> Duration {
        Duration::from_millis(self.among(range).into())
    }

    /// Taking choices in a shuffled order gives even a short run some of everything.
    pub(crate) fn shuffled<T, const N: usize>(&mut self, mut choices: [T; N]) -> [T; N] {
        choices.shuffle(&mut self.0);
        choices
    }
}
