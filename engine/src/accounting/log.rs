//! What was held when, for as long as that is in no stored record. Times are whole seconds.

use std::collections::BTreeMap;
use std::sync::Arc;

use by_address::ByAddress;
use sluice_crds::Quantity;

use crate::model::{Amount, DAY, Identity, Name};

/// Beyond so many intervals, the older half of a line is merged day by day. It is far above the days that are kept.
const MAX_INTERVALS: usize = 1024;
/// No budget looks further back.
pub(super) const LONGEST_PERIOD: i64 = 32 * DAY;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LineKey {
    pub(super) namespace: Name,
    /// Equal identities share one allocation.
    pub(super) who: ByAddress<Arc<Identity>>,
    pub(super) flavor: Name,
    pub(super) resource: Name,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Line {
    /// What is held from `since` on.
    amount: Amount,
    /// The same in plain units, such as cores.
    rate: f64,
    since: i64,
    past: Vec<Interval>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Interval {
    pub(super) from: i64,
    pub(super) to: i64,
    pub(super) rate: f64,
}

impl Interval {
    /// The resource-seconds between two times.
    pub(super) fn within(self, from: i64, to: i64) -> f64 {
        self.rate * self.to.min(to).saturating_sub(self.from.max(from)).max(0) as f64
    }

    fn total(self) -> f64 {
        self.within(self.from, self.to)
    }
}

impl Line {
    /// Returns the resource-seconds since the last change.
    pub(super) fn change(&mut self, resource: &str, by: Amount, now: i64) -> f64 {
        let ended = self.current(now);
        self.add_past(ended);
        self.amount += by;
        (self.rate, self.since) =
            (Quantity::from_amount(resource, self.amount).to_f64(), now.max(self.since));
        ended.total()
    }

    pub(super) fn close(&mut self, now: i64) {
        self.change("", -self.amount, now);
    }

    pub(super) fn add_past(&mut self, new: Interval) {
        match self.past.last_mut() {
            _ if new.total() <= 0.0 => {}
            Some(last) if (last.to, last.rate) == (new.from, new.rate) => last.to = new.to,
            _ => self.past.push(new),
        }
        if self.past.len() > MAX_INTERVALS {
            self.merge_older_half();
        }
    }

    pub(super) fn current(&self, now: i64) -> Interval {
        Interval { from: self.since, to: now, rate: self.rate }
    }

    pub(super) fn intervals(&self, now: i64) -> impl Iterator<Item = Interval> {
        self.past.iter().copied().chain(self.is_open().then(|| self.current(now)))
    }

    pub(super) fn is_open(&self) -> bool {
        self.amount != 0
    }

    pub(super) fn has_past(&self) -> bool {
        !self.past.is_empty()
    }

    /// Forgets the past. Returns whether anything is held.
    pub(super) fn restart(&mut self, now: i64) -> bool {
        (self.since, self.past) = (now, Vec::new());
        self.is_open()
    }

    /// Returns whether anything is left.
    pub(super) fn forget_before(&mut self, time: i64) -> bool {
        self.past.retain(|it| it.to > time);
        self.is_open() || !self.past.is_empty()
    }

    /// Keeps the total of each day.
    fn merge_older_half(&mut self) {
        self.past.sort_by_key(|it| it.to);
        let newer = self.past.split_off(self.past.len() / 2);
        let mut days = BTreeMap::<i64, (Interval, f64)>::new();
        for part in self.past.drain(..).flat_map(by_day) {
            let (all, total) = days.entry(part.from.div_euclid(DAY)).or_insert((part, 0.0));
            (all.from, all.to, *total) =
                (all.from.min(part.from), all.to.max(part.to), *total + part.total());
        }
        let merged = days
            .into_values()
            .map(|(it, total)| Interval { rate: total / (it.to - it.from) as f64, ..it });
        self.past = merged.chain(newer).collect();
    }
}

/// Cuts an interval at each midnight.
pub(super) fn by_day(whole: Interval) -> impl Iterator<Item = Interval> {
    let days = whole.from.div_euclid(DAY)..=whole.to.div_euclid(DAY);
    let parts = days.map(move |day| Interval {
        from: whole.from.max(day * DAY),
        to: whole.to.min((day + 1) * DAY),
        ..whole
    });
    parts.filter(|it| it.from < it.to)
}
