//! The request rate of `clientConnection`, as a token bucket.

use std::time::Duration;

use sluice_crds::config::ClientConnection;
use tokio::time::Instant;

#[derive(Debug)]
pub(super) struct Throttle {
    interval: Duration,
    /// How far ahead of the steady rate a burst may run.
    slack: Duration,
    /// When the requests made so far would have been sent at the steady rate.
    caught_up: Instant,
    paused_until: Instant,
}

impl Throttle {
    pub(super) fn new(limits: &ClientConnection, now: Instant) -> Self {
        // A negative rate turns throttling off.
        let interval = Duration::try_from_secs_f64(limits.qps.recip()).unwrap_or_default();
        let interval = interval.min(Duration::from_hours(1));
        let slack = interval.saturating_mul(limits.burst.max(1).unsigned_abs() - 1);
        Self { interval, slack, caught_up: now, paused_until: now }
    }

    /// When the next request may be sent.
    pub(super) fn ready_at(&self) -> Instant {
        let earliest = self.caught_up.checked_sub(self.slack);
        earliest.map_or(self.paused_until, |at| at.max(self.paused_until))
    }

    pub(super) fn take(&mut self, now: Instant) {
        self.caught_up = self.caught_up.max(now) + self.interval;
    }

    pub(super) fn pause(&mut self, until: Instant) {
        self.paused_until = self.paused_until.max(until);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent_at_once(qps: f64, burst: i32) -> (usize, Duration) {
        let now = Instant::now();
        let mut throttle = Throttle::new(&ClientConnection { qps, burst }, now);
        let mut sent = 0;
        while throttle.ready_at() <= now && sent < 1000 {
            throttle.take(now);
            sent += 1;
        }
        (sent, throttle.ready_at() - now)
    }

    #[test]
    fn a_burst_is_followed_by_the_steady_rate() {
        assert_eq!(sent_at_once(10.0, 5), (5, Duration::from_millis(100)));
    }

    #[test]
    fn a_negative_rate_is_no_limit() {
        assert_eq!(sent_at_once(-1.0, 5), (1000, Duration::ZERO));
    }
}
