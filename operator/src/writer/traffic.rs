//! Which kind of write goes next, when, and for which namespaces.
//!
//! A webhook can hold up or throttle one namespace alone. So a slow request stops counting against the
//! window, and a failure shrinks the window of, and pauses, only the namespace that it hit.

use std::collections::HashMap;
use std::time::Duration;

use sluice_crds::config::ClientConnection;
use sluice_engine::Name;
use tokio::time::Instant;

use super::Reply;
use super::lane::{Lane, MAX_IN_FLIGHT};
use super::throttle::Throttle;

/// However often the API server pushes back, one request that hangs does not stop the rest.
const MIN_IN_FLIGHT: usize = 2;
/// The limit on requests in flight, slow ones included.
const MAX_CONNECTIONS: usize = 128;
const PAUSE: Duration = Duration::from_millis(250);
/// A namespace that has had no write for this long starts afresh.
const FORGET_AFTER: Duration = Duration::from_mins(10);

#[derive(Debug)]
pub(super) struct Traffic {
    throttle: Throttle,
    /// How many requests may be in flight that are not slow. An overload halves it, and any other reply adds one.
    window: usize,
    requests: Vec<InFlight>,
    /// One map for writes and one for Events, so that a namespace whose writes fail still gets the Events that say so.
    namespace_limits: [HashMap<Name, NamespaceLimit>; 2],
    /// The namespace of the last reply, if that was the API server's own 429.
    last_overload: Option<Name>,
    sent: u64,
}

#[derive(Debug)]
struct InFlight {
    number: u64,
    lane: Lane,
    namespace: Name,
    sent: Instant,
    slow_from: Instant,
}

/// The limits on one namespace, kept until its replies are prompt and successful again.
#[derive(Clone, Copy, Debug)]
struct NamespaceLimit {
    /// How many of the namespace's requests may be in flight. A failure halves it, and any other reply adds one.
    window: usize,
    paused_until: Instant,
    was_slow: bool,
}

impl Traffic {
    pub(super) fn new(limits: &ClientConnection, now: Instant) -> Self {
        Self {
            throttle: Throttle::new(limits, now),
            window: MAX_IN_FLIGHT,
            requests: Vec::new(),
            namespace_limits: Default::default(),
            last_overload: None,
            sent: 0,
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.requests.len()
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

    /// When the lane may next send. `None` if not before a reply or [`Self::next_change`].
    pub(super) fn opens_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        let prompt = || self.requests.iter().filter(|it| now < it.slow_from);
        let in_lane = prompt().filter(|it| it.lane == lane).count();
        // Other lanes may fill a narrow window.
        let window = if lane == Lane::Urgent && in_lane == 0 { MAX_IN_FLIGHT } else { self.window };
        let has_room = prompt().count() < window && in_lane < lane.width().0;
        (has_room && self.requests.len() < MAX_CONNECTIONS).then(|| self.throttle.ready_at())
    }

    /// Whether an open lane may carry a write to this namespace.
    pub(super) fn is_open_to(&self, lane: Lane, namespace: &str, now: Instant) -> bool {
        let limit = self.namespace_limits[limit_index(lane)].get(namespace);
        let in_lane = self.requests_of(lane, namespace).filter(|it| it.lane == lane).count();
        let has_room = || {
            let window = limit.map_or(MAX_IN_FLIGHT, |it| it.window);
            let slow = self.requests.iter().filter(|it| it.lane == lane && it.slow_from <= now);
            let (_, most) = lane.width();
            self.requests_of(lane, namespace).count() < window
                && (!self.is_slow(lane, namespace, now)
                    || (in_lane < most && slow.count() < 2 * most))
        };
        limit.is_none_or(|it| it.paused_until <= now) && (in_lane == 0 || has_room())
    }

    /// When a pause next ends or a request becomes slow, either of which makes room with no reply.
    pub(super) fn next_change(&self, now: Instant) -> Option<Instant> {
        let pauses =
            self.namespace_limits.iter().flat_map(HashMap::values).map(|it| it.paused_until);
        pauses.chain(self.requests.iter().map(|it| it.slow_from)).filter(|at| *at > now).min()
    }

    /// Returns the number by which to record the request's reply.
    pub(super) fn record_request(&mut self, lane: Lane, namespace: Name, now: Instant) -> u64 {
        let slow_from =
            if self.is_slow(lane, &namespace, now) { now } else { now + lane.slow_after() };
        self.throttle.take(now);
        self.sent += 1;
        self.requests.push(InFlight { number: self.sent, lane, namespace, sent: now, slow_from });
        self.sent
    }

    pub(super) fn record_reply(
        &mut self,
        number: u64,
        reply: &Reply,
        retry_after: Duration,
        now: Instant,
    ) {
        let Some(index) = self.requests.iter().position(|it| it.number == number) else { return };
        let InFlight { lane, namespace, sent, .. } = self.requests.swap_remove(index);
        // A cluster may limit Events alone, with the admission plugin EventRateLimit.
        if lane != Lane::Events {
            self.judge_server(&namespace, reply, now + retry_after.max(PAUSE));
        }
        let namespace_limits = &mut self.namespace_limits[limit_index(lane)];
        namespace_limits.retain(|_, it| now < it.paused_until + FORGET_AFTER);
        let (window, paused_until) = (namespace_limits.remove(&namespace))
            .map_or((MAX_IN_FLIGHT, now), |it| (it.window, it.paused_until));
        let pauses = matches!(reply, Reply::Throttled(_))
            || (reply.is_transient() && window == MIN_IN_FLIGHT);
        let pause = if pauses { retry_after.max(PAUSE) } else { retry_after };
        let limit = NamespaceLimit {
            window: if reply.is_transient() { narrower(window) } else { wider(window) },
            paused_until: paused_until.max(now + pause),
            was_slow: now >= sent + lane.slow_after(),
        };
        if limit.was_slow || limit.window < MAX_IN_FLIGHT || limit.paused_until > now {
            namespace_limits.insert(namespace, limit);
        }
    }

    /// The API server counts as overloaded when it throttles two namespaces in a row.
    fn judge_server(&mut self, namespace: &Name, reply: &Reply, pause_until: Instant) {
        let overload = reply.is_overload().then(|| namespace.clone());
        match (std::mem::replace(&mut self.last_overload, overload), reply.is_overload()) {
            (Some(last), true) if last != *namespace => {
                self.window = narrower(self.window);
                self.throttle.pause(pause_until);
            }
            (_, true) => {}
            (_, false) => self.window = wider(self.window),
        }
    }

    fn is_slow(&self, lane: Lane, namespace: &str, now: Instant) -> bool {
        self.namespace_limits[limit_index(lane)].get(namespace).is_some_and(|it| it.was_slow)
            || self.requests_of(lane, namespace).any(|it| it.sent + it.lane.slow_after() <= now)
    }

    fn requests_of(&self, lane: Lane, namespace: &str) -> impl Iterator<Item = &InFlight> {
        let is_its = move |it: &&InFlight| {
            limit_index(it.lane) == limit_index(lane) && *it.namespace == *namespace
        };
        self.requests.iter().filter(is_its)
    }
}

fn limit_index(lane: Lane) -> usize {
    usize::from(lane == Lane::Events)
}

fn narrower(window: usize) -> usize {
    MIN_IN_FLIGHT.max(window / 2)
}

fn wider(window: usize) -> usize {
    MAX_IN_FLIGHT.min(window + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn unthrottled(now: Instant) -> Traffic {
        Traffic::new(&ClientConnection { qps: -1.0, burst: 0 }, now)
    }

    fn overload() -> Reply {
        Reply::Throttled("Too many requests".into())
    }

    /// Sends all that may be sent.
    fn fill(traffic: &mut Traffic, lane: Lane, namespace: &str, now: Instant) -> Vec<u64> {
        let mut sent = Vec::new();
        while traffic.opens_at(lane, now).is_some_and(|at| at <= now)
            && traffic.is_open_to(lane, namespace, now)
        {
            sent.push(traffic.record_request(lane, namespace.into(), now));
        }
        sent
    }

    /// Sends all that may be sent, answers it at once, and returns how many.
    fn round(traffic: &mut Traffic, namespace: &str, reply: &Reply, now: Instant) -> usize {
        let sent = fill(traffic, Lane::Urgent, namespace, now);
        sent.iter().for_each(|&it| traffic.record_reply(it, reply, Duration::ZERO, now));
        sent.len()
    }

    #[test]
    fn a_429_brings_a_pause_and_then_fewer_at_once_until_writes_succeed() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        assert_eq!(round(&mut traffic, "a", &overload(), now), 16);
        assert_eq!(round(&mut traffic, "a", &Reply::Done, now), 0);
        assert_eq!(traffic.next_change(now), Some(now + PAUSE));
        let rounds = [(); 5].map(|()| round(&mut traffic, "a", &Reply::Done, now + PAUSE));
        assert_eq!(rounds, [2, 4, 8, 16, 16]);
    }

    #[test]
    fn retry_after_pauses_its_namespace_alone_and_not_its_events() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        let number = traffic.record_request(Lane::Urgent, "a".into(), now);
        traffic.record_reply(number, &overload(), 7 * SECOND, now);
        assert_eq!(round(&mut traffic, "b", &Reply::Done, now), 16);
        assert!(traffic.is_open_to(Lane::Events, "a", now));
        assert_eq!(round(&mut traffic, "a", &Reply::Done, now + 6 * SECOND), 0);
        assert_eq!(round(&mut traffic, "a", &Reply::Done, now + 7 * SECOND), 8);
    }

    #[test]
    fn only_the_api_servers_own_429s_for_two_namespaces_slow_a_third() {
        let denial = Reply::Throttled(r#"admission webhook "a" denied the request"#.into());
        for (reply, third) in [(denial, [16, 16]), (overload(), [0, 8])] {
            let now = Instant::now();
            let mut traffic = unthrottled(now);
            round(&mut traffic, "a", &reply, now);
            round(&mut traffic, "b", &reply, now);
            let sent = [now, now + PAUSE].map(|at| round(&mut traffic, "c", &Reply::Done, at));
            assert_eq!(sent, third);
        }
    }

    #[test]
    fn a_429_for_an_event_slows_only_events() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        let sent = fill(&mut traffic, Lane::Events, "a", now);
        traffic.record_reply(sent[0], &overload(), Duration::ZERO, now);
        assert!(!traffic.is_open_to(Lane::Events, "a", now));
        assert_eq!(round(&mut traffic, "a", &Reply::Done, now), 16);
    }

    #[test]
    fn an_urgent_write_goes_though_others_fill_a_narrow_window() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        traffic.window = MIN_IN_FLIGHT;
        assert_eq!(fill(&mut traffic, Lane::Background, "a", now).len(), 2);
        assert_eq!(fill(&mut traffic, Lane::Urgent, "a", now).len(), 1);
    }

    #[test]
    fn writes_that_hang_give_their_places_to_other_namespaces_and_do_not_take_them_again() {
        let now = Instant::now();
        let mut traffic = unthrottled(now);
        let hanging = fill(&mut traffic, Lane::Urgent, "a", now);
        let slow = traffic.next_change(now).unwrap();
        assert_eq!(round(&mut traffic, "a", &Reply::Done, slow), 0);
        assert_eq!(round(&mut traffic, "b", &Reply::Done, slow), 16);

        let (timeout, failed) = (now + 10 * SECOND, Reply::Failed("timed out".into()));
        hanging.iter().for_each(|&it| traffic.record_reply(it, &failed, Duration::ZERO, timeout));
        assert_eq!(fill(&mut traffic, Lane::Urgent, "a", timeout + PAUSE).len(), 2);
        assert_eq!(round(&mut traffic, "b", &Reply::Done, timeout + PAUSE), 16);
    }

    #[test]
    fn a_narrow_lane_widens_while_its_replies_are_slow() {
        let now = Instant::now();
        for (lane, expected) in [(Lane::Events, [1, 3, 0]), (Lane::Background, [2, 6, 0])] {
            let mut traffic = unthrottled(now);
            let sent = [0, 1, 2].map(|n| fill(&mut traffic, lane, "a", now + n * SECOND).len());
            assert_eq!(sent, expected);
            assert_eq!(fill(&mut traffic, Lane::Urgent, "b", now + 2 * SECOND).len(), 16);
        }
    }

    #[test]
    fn when_every_lane_is_full_each_gets_its_share() {
        let now = Instant::now();
        let (mut traffic, mut turns) = (unthrottled(now), [0; 4]);
        for _ in 0..128 {
            let lane = traffic.lanes().next().unwrap();
            let number = traffic.record_request(lane, "a".into(), now);
            traffic.record_reply(number, &Reply::Done, Duration::ZERO, now);
            turns[lane as usize] += 1;
        }
        assert_eq!(turns, [93, 32, 2, 1]);
    }
}
