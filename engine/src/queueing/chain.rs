//! Ends rounds of preemption that would go on for ever.
//!
//! Legal policies can have Workloads evict each other in turn: one by its priority, the other by its
//! queue's quota or share. Such a round shows as an ever longer chain of victims that became
//! preemptors. At the end of a long chain only priority counts against other victims, and
//! evictions that follow priority cannot go round.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::Name;

/// How long after a preemption a controller's new pod is taken for the victim's replacement.
const REPLACEMENT_WINDOW: SignedDuration = SignedDuration::from_mins(1);

/// Long enough to leave alone the few knock-on evictions that a busy cohort has anyway.
const LONGEST: u8 = 4;

/// The number of preemptions that led to a Workload's last eviction, each made by a victim of the
/// one before. It is not stored, so after a restart a round runs up to the limit once more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Chain(u8);

impl Chain {
    /// The chain of this Workload's victims.
    pub(super) fn extended(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(super) fn is_too_long(self) -> bool {
        self.0 >= LONGEST
    }

    /// Whether this Workload needs a higher priority to reclaim from that one.
    pub(crate) fn must_outrank(self, holder: Self) -> bool {
        self.is_too_long() && holder.0 > 0
    }
}

/// The chain of each controller's last preempted pod. Its replacement has a new Workload, which carries the chain on.
#[derive(Clone, Debug, Default)]
pub(super) struct ReplacedChains(HashMap<Name, (Timestamp, Chain)>);

impl ReplacedChains {
    pub(super) fn record(&mut self, controller: &Name, chain: Chain, now: Timestamp) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, (at, _)| now.duration_since(*at) < REPLACEMENT_WINDOW);
        }
        // A shorter chain is of another preemption, which must not keep a long one alive.
        if chain.0 >= self.of(controller, now).0 {
            self.0.insert(controller.clone(), (now, chain));
        }
    }

    pub(super) fn of(&self, controller: &Name, now: Timestamp) -> Chain {
        let recent =
            self.0.get(controller).filter(|(at, _)| now.duration_since(*at) < REPLACEMENT_WINDOW);
        recent.map(|(_, chain)| *chain).unwrap_or_default()
    }
}
