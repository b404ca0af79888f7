//! Notices a write that succeeds and is soon wanted again, over and over, and holds it back.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use sluice_controllers::model::Task;
use tokio::time::Instant;

/// So many of the same write in a row are a loop.
const ROUNDS: u32 = 3;
/// A write that comes later than this after the last of its kind begins a new streak.
const GAP: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_mins(5);
/// How long after its pause a write is still taken to be part of its loop.
const FORGET_AFTER: Duration = Duration::from_mins(30);

/// Equal for two writes that do the same, for the same reason.
pub(super) type Fingerprint = u64;

#[derive(Default)]
pub(super) struct Loops {
    streaks: BTreeMap<(Task, Fingerprint), Streak>,
    pauses: HashMap<Task, HashMap<Fingerprint, Pause>>,
    next_sweep: Option<Instant>,
}

struct Streak {
    length: u32,
    last: Instant,
}

struct Pause {
    until: Instant,
    length: Duration,
}

impl Loops {
    /// Counts a write that succeeded. Returns until when it is now held back, if it is.
    ///
    /// One pause breaks a loop. So a write that stops an owner is spared while another is held back,
    /// and the owner does not wait half stopped.
    pub(super) fn record(
        &mut self,
        task: &Task,
        write: Fingerprint,
        is_stop: bool,
        now: Instant,
    ) -> Option<Instant> {
        let streak =
            self.streaks.entry((task.clone(), write)).or_insert(Streak { length: 0, last: now });
        streak.length = if now < streak.last + GAP { streak.length + 1 } else { 1 };
        streak.last = now;
        let pauses = self.pauses.get(task);
        let is_spared = is_stop && pauses.is_some_and(|it| it.values().any(|it| now < it.until));
        let length = match pauses.and_then(|it| it.get(&write)) {
            Some(last) => MAX_PAUSE.min(last.length * 2),
            None if streak.length >= ROUNDS && !is_spared => FIRST_PAUSE,
            None => return None,
        };
        let pause = Pause { until: now + length, length };
        self.pauses.entry(task.clone()).or_default().insert(write, pause);
        Some(now + length)
    }

    /// Whether any write of the task has a pause. This is cheap to ask, and a fingerprint is not cheap to compute.
    pub(super) fn has_any(&self, task: &Task) -> bool {
        self.pauses.contains_key(task)
    }

    pub(super) fn holds_back(&self, task: &Task, write: Fingerprint, now: Instant) -> bool {
        self.pauses.get(task).and_then(|it| it.get(&write)).is_some_and(|it| now < it.until)
    }

    pub(super) fn forget(&mut self, task: Task, write: Fingerprint) {
        self.streaks.remove(&(task, write));
    }

    pub(super) fn sweep(&mut self, now: Instant) {
        if self.next_sweep.is_none_or(|due| due <= now) {
            self.next_sweep = Some(now + GAP);
            self.streaks.retain(|_, streak| now < streak.last + GAP);
            self.pauses.retain(|_, pauses| {
                pauses.retain(|_, pause| now < pause.until + FORGET_AFTER);
                !pauses.is_empty()
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task() -> Task {
        Task::Flavor("a".into())
    }

    #[test]
    fn the_third_of_the_same_write_brings_a_pause_that_doubles() {
        let (mut loops, mut now) = (Loops::default(), Instant::now());
        let pauses = [(); 10].map(|()| {
            let until = loops.record(&task(), 1, false, now).unwrap_or(now);
            assert_eq!(loops.holds_back(&task(), 1, now), until > now);
            assert!(!loops.holds_back(&task(), 1, until) && !loops.holds_back(&task(), 2, now));
            (until - std::mem::replace(&mut now, until)).as_secs()
        });
        assert_eq!(pauses, [0, 0, 5, 10, 20, 40, 80, 160, 300, 300]);
        loops.sweep(now + FORGET_AFTER);
        assert!(!loops.has_any(&task()) && loops.streaks.is_empty());
    }

    #[test]
    fn writes_that_are_far_apart_are_no_loop() {
        let (mut loops, now) = (Loops::default(), Instant::now());
        assert!((0..9).all(|n| loops.record(&task(), 1, false, now + n * GAP).is_none()));
    }

    #[test]
    fn a_stop_goes_on_while_the_start_of_its_loop_is_held_back() {
        let (mut loops, now) = (Loops::default(), Instant::now());
        for _ in 0..ROUNDS {
            loops.record(&task(), 1, false, now);
            loops.record(&task(), 2, true, now);
        }
        assert_eq!([1, 2].map(|write| loops.holds_back(&task(), write, now)), [true, false]);
    }
}
