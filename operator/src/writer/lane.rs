//! The four kinds of writes, each with its own limits.

use std::time::Duration;

use sluice_engine::Urgency;

/// Each request in flight holds a connection, and more than this gains nothing.
pub(super) const MAX_IN_FLIGHT: usize = 16;

/// From the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Urgent,
    Normal,
    Background,
    Events,
}

impl Lane {
    pub(super) const ALL: [Self; 4] = [Self::Urgent, Self::Normal, Self::Background, Self::Events];

    /// The urgency of the lane's writes. Events have none.
    pub(super) fn urgency(self) -> Option<Urgency> {
        match self {
            Self::Urgent => Some(Urgency::Urgent),
            Self::Normal => Some(Urgency::Normal),
            Self::Background => Some(Urgency::Background),
            Self::Events => None,
        }
    }

    /// How many requests may be in flight as a rule, and how many for a namespace whose replies are slow.
    ///
    /// A busy API server divides its capacity by requests in flight. So the narrow lanes take little
    /// from admissions and from other clients then, and are fast when it has time to spare.
    pub(super) fn width(self) -> (usize, usize) {
        match self {
            Self::Urgent | Self::Normal => (MAX_IN_FLIGHT, MAX_IN_FLIGHT),
            Self::Background => (2, 8),
            Self::Events => (1, 4),
        }
    }

    /// A reply that takes longer is slow.
    pub(super) fn slow_after(self) -> Duration {
        match self {
            Self::Urgent | Self::Normal => Duration::from_millis(250),
            Self::Background | Self::Events => Duration::from_secs(1),
        }
    }
}
