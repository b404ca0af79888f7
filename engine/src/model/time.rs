//! How long work takes, and the periods of budgets.

use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use sluice_crds::Period;

pub(crate) const DAY: i64 = 86_400;
pub(crate) const HOUR: f64 = 3600.0;

/// How long a Workload runs once it is admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Length {
    /// At most what is left of its time limit.
    Limit(Duration),
    /// From its submitter's recent work.
    Predicted(Duration),
    /// It has no limit, and its submitter has finished nothing.
    Unknown,
    /// It serves until it is stopped.
    Endless,
}

impl Length {
    pub(crate) fn expected(self) -> Option<Duration> {
        match self {
            Self::Limit(time) | Self::Predicted(time) => Some(time),
            Self::Unknown => Some(Duration::from_hours(1)),
            Self::Endless => None,
        }
    }

    pub(crate) fn limit(self) -> Option<Duration> {
        if let Self::Limit(time) = self { Some(time) } else { None }
    }
}

/// The day in UTC of a time in seconds.
pub(crate) fn date_of(second: i64) -> Date {
    Offset::UTC.to_datetime(Timestamp::from_second(second).unwrap_or(Timestamp::MAX)).date()
}

pub(crate) fn midnight(day: Date) -> Timestamp {
    Offset::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX)
}

/// When the period that has `now` began, and when the next begins.
pub(crate) fn period_around(period: Period, now: Timestamp) -> (Timestamp, Timestamp) {
    let today = date_of(now.as_second());
    let (first, length) = match period {
        Period::Day => (today, 1.day()),
        Period::Week => {
            (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week())
        }
        Period::Month => (today.first_of_month(), 1.month()),
    };
    (midnight(first), midnight(first.saturating_add(length)))
}
