//! Notices a namespace in which no owner can be started.
//!
//! That namespace's Workloads would otherwise take the quota one after another, each until its start
//! has failed. Only a start shows that the failure is over, and a start takes quota. So the namespace
//! is resumed after a pause, which grows.

use std::collections::HashMap;
use std::time::Duration;

use sluice_engine::{Name, ObjectKey};
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_mins(2);
/// A namespace in which no start has been given up for this long is no longer suspected.
const FORGET_AFTER: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct StartFailures(HashMap<Name, Failures>);

/// A namespace's failed starts, kept until an owner is started in it.
struct Failures {
    /// The first Workload whose start was given up. The cause may be that Workload, and not its namespace.
    first: Name,
    last: Instant,
    next_pause: Duration,
    paused_until: Option<Instant>,
}

impl StartFailures {
    /// Counts a start that was given up. Returns whether its namespace is now to pause.
    pub(super) fn record_given_up(&mut self, workload: &ObjectKey, now: Instant) -> bool {
        self.0.retain(|_, it| now < it.last + FORGET_AFTER);
        let failures = self.0.entry(workload.namespace.clone()).or_insert_with(|| Failures {
            first: workload.name.clone(),
            last: now,
            next_pause: FIRST_PAUSE,
            paused_until: None,
        });
        failures.last = now;
        let is_due = failures.first != workload.name && failures.paused_until.is_none();
        if is_due {
            failures.paused_until = Some(now + failures.next_pause);
            failures.next_pause = MAX_PAUSE.min(failures.next_pause * 2);
        }
        is_due
    }

    /// Returns whether the namespace was pausing.
    pub(super) fn record_success(&mut self, namespace: &str) -> bool {
        self.0.remove(namespace).is_some_and(|it| it.paused_until.is_some())
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.values().filter_map(|it| it.paused_until).min()
    }

    pub(super) fn take_resumed(&mut self, now: Instant) -> impl Iterator<Item = Name> {
        self.0.iter_mut().filter_map(move |(namespace, failures)| {
            failures.paused_until.take_if(|until| *until <= now).map(|_| namespace.clone())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_owner_that_cannot_start_brings_a_pause_that_doubles_until_one_starts() {
        let (mut starts, mut now) = (StartFailures::default(), Instant::now());
        let [first, second] = ["first", "second"].map(|name| ObjectKey::new("team", name));
        assert!(!starts.record_given_up(&first, now) && !starts.record_given_up(&first, now));
        let pauses = [(); 7].map(|()| {
            assert!(starts.record_given_up(&second, now) && !starts.record_given_up(&second, now));
            let until = starts.deadline().unwrap();
            assert_eq!(starts.take_resumed(now).count(), 0);
            assert_eq!(starts.take_resumed(until).count(), 1);
            (until - std::mem::replace(&mut now, until)).as_secs()
        });
        assert_eq!(pauses, [5, 10, 20, 40, 80, 120, 120]);
        assert!(starts.record_given_up(&second, now) && starts.record_success("team"));
        assert!(!starts.record_given_up(&second, now));
    }
}
