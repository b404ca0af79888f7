//! The reasons for waiting that have figures which move with the clock.
//!
//! Each message ends in a sentence that begins with [`AS_OF`]. That sentence is no part of the cause, so the passing of
//! time causes no write.

use jiff::Timestamp;
use sluice_crds::{Period, Quantity, keys};

use super::{Account, HOUR, Name, Names, ObjectKey, ResourceId, bounded, date_of, format_duration};

pub(super) const AS_OF: &str = ". As of ";

/// Starting now would delay a protected Workload.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Delay {
    pub(crate) protected: ObjectKey,
    pub(crate) start: Timestamp,
    pub(crate) now: Timestamp,
}

/// The amounts are in resource-seconds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Overspend {
    pub(crate) queue: Name,
    /// Absent for the budget of the whole queue.
    pub(crate) account: Option<Account>,
    pub(crate) resource: ResourceId,
    pub(crate) period: Period,
    pub(crate) renewal: Timestamp,
    pub(crate) budget: f64,
    pub(crate) used: f64,
    /// What running and protected work may still use in this period, by its time limits.
    pub(crate) committed: f64,
    /// What the Workload may use, by its time limit.
    pub(crate) need: f64,
    pub(crate) now: Timestamp,
}

impl Delay {
    /// The longest time limit with which the Workload would end in time, in seconds.
    pub(crate) fn window(&self) -> Option<i64> {
        Some(self.now.duration_until(self.start).as_secs()).filter(|it| *it > 0)
    }

    pub(super) fn message(&self) -> String {
        let Self { protected, start, now } = self;
        let passing = match self.window() {
            Some(seconds) => format!(
                "that is to start by {start:.0}, so a time limit of at most {} would let this one pass ({}={seconds})",
                format_duration(seconds as f64),
                keys::MAX_EXEC_TIME
            ),
            None => "that is about to start, so no time limit would let this one pass".into(),
        };
        format!("It would delay the protected Workload {protected}{AS_OF}{now:.0}, {passing}")
    }
}

impl Overspend {
    pub(crate) fn can_never_fit(&self) -> bool {
        self.need > self.budget
    }

    pub(super) fn same_cause(&self, other: &Self) -> bool {
        Self { used: other.used, committed: other.committed, now: other.now, ..self.clone() }
            == *other
    }

    pub(super) fn message(&self, names: &Names) -> String {
        let Self { queue, now, .. } = self;
        let hours = |seconds: f64| match seconds / HOUR {
            hours if hours < 1e6 => ((hours * 1e3).round() / 1e3).to_string(),
            hours => Quantity::from_f64(hours.round()).to_string(),
        };
        let whose = match &self.account {
            None => "the queue".into(),
            Some(Account::User(user)) => format!("user {:?}", bounded(user)),
            Some(Account::Group(group)) => format!("group {:?}", bounded(group)),
        };
        let period = format!("{:?}", self.period).to_lowercase();
        let (budget, resource) = (hours(self.budget), names.resources.name(self.resource));
        let mut text = format!(
            "Over budget: QueuePolicy {queue} gives {whose} {budget} hours of {resource} a {period}"
        );
        if self.need > 0.0 {
            let verdict = if self.can_never_fit() { ", which can never fit" } else { "" };
            text += &format!(", and this job's time limit needs {}{verdict}", hours(self.need));
        }
        text += &format!(". The budget renews on {}", date_of(self.renewal.as_second()));
        text += &format!("{AS_OF}{now:.0}, {} hours are used", hours(self.used));
        if self.committed > 0.0 {
            text += &format!(
                ", and the time limits of running and protected work allow {} more",
                hours(self.committed)
            );
        }
        text
    }
}
