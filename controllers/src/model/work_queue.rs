//! The tasks that need a reconcile, now or in a moment. Each is listed once, however often it is asked for.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indexmap::{IndexMap, IndexSet};

use super::Task;

/// How long background writes are put off, so that a burst of changes costs one of them.
const DEBOUNCE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct WorkQueue {
    /// Each task that is ready, with whether its background writes may go out.
    now: IndexMap<Task, bool>,
    /// In the order of their times, since all are debounced equally long.
    later: VecDeque<(Instant, Task)>,
    /// Debounced tasks that have yet to be given their time.
    undated: Vec<Task>,
    debouncing: IndexSet<Task>,
}

impl WorkQueue {
    /// Reconcile at once, but debounce a background write.
    pub fn add(&mut self, task: Task) {
        self.now.entry(task).or_insert(false);
    }

    /// Reconcile and write at once.
    pub fn add_now(&mut self, task: Task) {
        self.now.insert(task, true);
    }

    pub fn add_debounced(&mut self, task: Task) {
        if self.debouncing.insert(task.clone()) {
            self.undated.push(task);
        }
    }

    /// When the next debounced task is due. Those added since the last call count from `now`.
    pub fn poll_deadline(&mut self, now: Instant) -> Option<Instant> {
        self.later.extend(self.undated.drain(..).map(|task| (now + DEBOUNCE, task)));
        self.later.front().map(|(due, _)| *due)
    }

    /// Makes ready the debounced tasks that are due.
    pub fn advance(&mut self, now: Instant) {
        while let Some((_, task)) = self.later.pop_front_if(|(due, _)| *due <= now) {
            self.debouncing.swap_remove(&task);
            self.add_now(task);
        }
        // A burst would otherwise keep its room for good.
        if self.debouncing.is_empty() {
            (self.later, self.undated, self.debouncing) = Default::default();
        }
    }

    /// Makes every debounced task ready, for a caller that has no clock and never polls for a deadline.
    pub(crate) fn end_debounce(&mut self) {
        self.debouncing.clear();
        self.now.extend(self.undated.drain(..).map(|task| (task, true)));
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.now.is_empty()
    }

    pub(crate) fn is_ready(&self, task: &Task) -> bool {
        self.now.contains_key(task)
    }

    pub(crate) fn take(&mut self) -> IndexMap<Task, bool> {
        std::mem::take(&mut self.now)
    }
}
