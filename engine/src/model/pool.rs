//! One allocation for values that many objects have in common.

use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexSet;

#[derive(Debug)]
pub struct Pool<T: ?Sized> {
    values: IndexSet<Arc<T>>,
    /// Unused values are dropped when the pool has doubled, which costs a constant per insertion.
    sweep_at: usize,
}

const FIRST_SWEEP: usize = 64;

impl<T: ?Sized + Eq + Hash> Pool<T> {
    /// Returns the pool's copy of `value`. Equal values that are alive have the same address.
    pub fn share(&mut self, value: Arc<T>) -> Arc<T> {
        if let Some(shared) = self.values.get(&*value) {
            return shared.clone();
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = FIRST_SWEEP.max(2 * self.values.len());
        }
        self.values.insert(value.clone());
        value
    }

    /// Drops a value that came from [`Self::share`] at once, if nobody else has it. For values that seldom recur.
    pub(crate) fn release(&mut self, value: &Arc<T>) {
        if Arc::strong_count(value) == 2 {
            self.values.swap_remove(&**value);
        }
    }
}

impl<T: ?Sized> Clone for Pool<T> {
    fn clone(&self) -> Self {
        Self { values: self.values.clone(), sweep_at: self.sweep_at }
    }
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self { values: IndexSet::new(), sweep_at: FIRST_SWEEP }
    }
}
