//! Which kind of write goes next, and when.

use std::time::Duration;

use sluice_crds::config::ClientConnection;
use sluice_engine::Urgency;
use tokio::time::Instant;

use super::throttle::Throttle;

/// Each request in flight holds a connection, and more than this gains nothing.
const MAX_IN_FLIGHT: usize = 16;
/// However often the API server pushes back, one request that hangs does not stop the rest.
const MIN_IN_FLIGHT: usize = 2;
const PAUSE_AFTER_429: Duration = Duration::from_millis(250);
/// How long a narrow lane waits for a reply before it sends one more.
const PATIENCE: Duration = Duration::from_secs(1);

/// From the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Urgent,
    Normal,
    Background,
    Events,
}

impl Lane {
    const ALL: [Self; 4] = [Self::Urgent, Self::Normal, Self::Background, Self::Events];

    /// Of the writes that it carries.
    pub(super) fn urgency(self) -> Option<Urgency> {
        match self {
            Self::Urgent => Some(Urgency::Urgent),
            Self::Normal => Some(Urgency::Normal),
            Self::Background => Some(Urgency::Background),
            Self::Events => None,
        }
    }

    /// How many may be in flight as a rule, and how many when replies are overdue.
    ///
    /// A busy API server shares itself out by requests in flight. So the narrow lanes take little from
    /// admissions and from other clients then, and are fast when it has time to spare.
    fn width(self) -> (usize, usize) {
        match self {
            Self::Urgent | Self::Normal => (MAX_IN_FLIGHT, MAX_IN_FLIGHT),
            Self::Background => (2, 8),
            Self::Events => (1, 4),
        }
    }
}

#[derive(Debug)]
pub(super) struct Traffic {
    throttle: Throttle,
    /// How many may be in flight in all. A 429 halves it, and any other reply adds one.
    window: usize,
    /// By lane.
    loads: [Load; 4],
    sent: u64,
}

#[derive(Clone, Copy, Debug)]
struct Load {
    in_flight: usize,
    last_sent: Instant,
    paused_until: Instant,
}

impl Traffic {
    pub(super) fn new(limits: &ClientConnection, now: Instant) -> Self {
        Self {
            throttle: Throttle::new(limits, now),
            window: MAX_IN_FLIGHT,
            loads: [Load { in_flight: 0, last_sent: now, paused_until: now }; 4],
            sent: 0,
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.loads.iter().map(|load| load.in_flight).sum()
    }

    /// The lanes in the order in which they are offered the next turn. The most urgent goes first,
    /// except that the others each get a fixed share of turns, so that none starves.
    pub(super) fn lanes(&self) -> impl Iterator<Item = Lane> + use<> {
        let favoured = match self.sent % 128 {
            127 => Some(Lane::Events),
            turn if turn % 64 == 7 => Some(Lane::Background),
            turn if turn % 4 == 1 => Some(Lane::Normal),
            _ => None,
        };
        favoured.into_iter().chain(Lane::ALL)
    }

    /// When the lane may next send. `None` if not before a reply has come.
    pub(super) fn opens_at(&self, lane: Lane) -> Option<Instant> {
        let (Load { in_flight, last_sent, paused_until }, (usual, most)) =
            (self.loads[lane as usize], lane.width());
        let allowed = self.throttle.ready_at().max(paused_until);
        // Other lanes' requests that hang may fill a narrow window.
        let window =
            if lane == Lane::Urgent && in_flight == 0 { MAX_IN_FLIGHT } else { self.window };
        (self.in_flight() < window && in_flight < most)
            .then(|| if in_flight < usual { allowed } else { allowed.max(last_sent + PATIENCE) })
    }

    pub(super) fn record_request(&mut self, lane: Lane, now: Instant) {
        let load = &mut self.loads[lane as usize];
        *load = Load { in_flight: load.in_flight + 1, last_sent: now, ..*load };
        self.throttle.take(now);
        self.sent += 1;
    }

    pub(super) fn record_reply(&mut self, lane: Lane, is_429: bool, now: Instant) {
        let load = &mut self.loads[lane as usize];
        load.in_flight -= 1;
        // A cluster may limit Events alone, with the admission plugin EventRateLimit.
        if is_429 && lane == Lane::Events {
            load.paused_until = now + PAUSE_AFTER_429;
        } else if is_429 {
            self.window = MIN_IN_FLIGHT.max(self.window / 2);
            self.throttle.pause(now + PAUSE_AFTER_429);
        } else {
            self.window = MAX_IN_FLIGHT.min(self.window + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unthrottled(now: Instant) -> Traffic {
        Traffic::new(&ClientConnection { qps: -1.0, burst: 0 }, now)
    }

    /// Sends all that may be sent, and returns how many.
    fn fill(traffic: &mut Traffic, lane: Lane, now: Instant) -> usize {
        let before = traffic.in_flight();
        while traffic.opens_at(lane).is_some_and(|at| at <= now) {
            traffic.record_request(lane, now);
        }
        traffic.in_flight() - before
    }

    #[test]
    fn a_429_brings_a_pause_and_then_fewer_at_once_until_writes_succeed() {
        let now = Instant::now();
        let (mut traffic, later) = (unthrottled(now), now + PAUSE_AFTER_429);
        assert_eq!(fill(&mut traffic, Lane::Urgent, now), 16);
        (0..16).for_each(|_| traffic.record_reply(Lane::Urgent, true, now));
        assert_eq!(fill(&mut traffic, Lane::Urgent, now), 0);
        let rounds = [(); 5].map(|()| {
            let sent = fill(&mut traffic, Lane::Urgent, later);
            (0..sent).for_each(|_| traffic.record_reply(Lane::Urgent, false, later));
            sent
        });
        assert_eq!(rounds, [2, 4, 8, 16, 16]);
    }

    #[test]
    fn a_429_for_an_event_slows_only_events() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        fill(&mut traffic, Lane::Events, now);
        traffic.record_reply(Lane::Events, true, now);
        assert_eq!(traffic.opens_at(Lane::Events), Some(now + PAUSE_AFTER_429));
        assert_eq!(fill(&mut traffic, Lane::Urgent, now), 16);
    }

    #[test]
    fn an_urgent_write_goes_though_others_fill_a_narrow_window() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        fill(&mut traffic, Lane::Background, now);
        let sent = fill(&mut traffic, Lane::Urgent, now);
        (0..sent).for_each(|_| traffic.record_reply(Lane::Urgent, true, now));
        assert_eq!(fill(&mut traffic, Lane::Urgent, now + PAUSE_AFTER_429), 1);
    }

    #[test]
    fn writes_that_hang_stop_neither_their_lane_nor_the_urgent_one() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        let sent: Vec<_> =
            (0..8).map(|n| fill(&mut traffic, Lane::Events, now + n * PATIENCE)).collect();
        assert_eq!(sent, [1, 1, 1, 1, 0, 0, 0, 0]);
        let later = now + 8 * PATIENCE;
        let sent: Vec<_> =
            (0..8).map(|n| fill(&mut traffic, Lane::Background, later + n * PATIENCE)).collect();
        assert_eq!(sent, [2, 1, 1, 1, 1, 1, 1, 0]);
        assert_eq!(fill(&mut traffic, Lane::Urgent, later + 8 * PATIENCE), 4);
    }

    #[test]
    fn when_every_lane_is_full_each_gets_its_share() {
        let now = Instant::now();
        let (mut traffic, mut turns) = (unthrottled(now), [0; 4]);
        for _ in 0..128 {
            let lane = traffic.lanes().next().unwrap();
            traffic.record_request(lane, now);
            traffic.record_reply(lane, false, now);
            turns[lane as usize] += 1;
        }
        assert_eq!(turns, [93, 32, 2, 1]);
    }
}
