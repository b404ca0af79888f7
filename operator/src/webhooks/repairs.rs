//! Slows the repairs of the webhook configurations when another controller keeps undoing them.

use std::time::Duration;

use tokio::time::Instant;

/// This many repairs in a row are made at once, as for a person's edits.
const PROMPT_REPAIRS: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(60);
/// A repair that lasts this long resets the count.
const RESET_AFTER: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Repairs {
    in_a_row: u32,
    last: Option<Instant>,
}

impl Repairs {
    pub(super) fn count(&mut self, now: Instant) {
        let continues = self.last.replace(now).is_some_and(|last| now < last + RESET_AFTER);
        self.in_a_row = if continues { self.in_a_row.saturating_add(1) } else { 1 };
        if self.in_a_row == PROMPT_REPAIRS {
            tracing::warn!(
                "another controller keeps changing Sluice's webhook configurations; repairing them less often"
            );
        }
    }

    pub(super) fn next_allowed(&self) -> Instant {
        let delay = self.in_a_row.checked_sub(PROMPT_REPAIRS).map_or(Duration::ZERO, |doublings| {
            FIRST_DELAY.saturating_mul(2_u32.saturating_pow(doublings)).min(MAX_DELAY)
        });
        self.last.map_or_else(Instant::now, |last| last + delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_that_are_undone_slow_down_until_one_lasts() {
        let (mut repairs, mut now) = (Repairs::default(), Instant::now());
        let mut repair = |after: Duration| {
            now += after;
            repairs.count(now);
            (repairs.next_allowed() - now).as_secs()
        };
        let delays = [(); 12].map(|()| repair(MAX_DELAY));
        assert_eq!(delays, [0, 0, 0, 1, 2, 4, 8, 16, 32, 60, 60, 60]);
        assert_eq!(repair(RESET_AFTER), 0);
    }
}
