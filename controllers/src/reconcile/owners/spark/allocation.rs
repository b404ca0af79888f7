//! How many executors to hold quota for.

use crate::kinds::spark::sizing::ExecutorCounts;

/// `alive` executors run or wait to. Until the driver has made its first ones, their places are kept.
/// There is no maximum, since the application's code can overrule the one that it was submitted with.
pub(super) fn wanted(counts: ExecutorCounts, alive: i32, has_made_executors: bool) -> i32 {
    let floor = if has_made_executors { counts.min } else { counts.initial };
    alive.max(floor)
}

/// A slice that has not taken over yet.
#[derive(Clone, Copy, Debug)]
pub(super) struct PendingSlice {
    /// The executors of the Workload that it is to replace.
    pub(super) reserved: i32,
    pub(super) asked: i32,
    pub(super) was_passed_over: bool,
}

/// Dynamic allocation asks for more than any quota holds, and can use whatever it gets. So a slice
/// that does not fit halves what it adds, down to one executor, and the next starts from the top.
pub(super) fn to_ask_for(wanted: i32, pending: Option<PendingSlice>) -> i32 {
    let Some(PendingSlice { reserved, asked, was_passed_over }) = pending else {
        return wanted;
    };
    let added = asked.saturating_sub(reserved);
    let asked = if was_passed_over && added > 1 { reserved + added / 2 } else { asked };
    asked.min(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_initial_number_holds_until_executors_have_come_and_the_minimum_always() {
        let counts = ExecutorCounts { min: 1, initial: 3 };
        let all = |has_made| [0, 2, 4, 9].map(|alive| wanted(counts, alive, has_made));
        assert_eq!(all(false), [3, 3, 4, 9]);
        assert_eq!(all(true), [1, 2, 4, 9]);
    }

    #[test]
    fn a_slice_that_does_not_fit_asks_for_less_until_it_adds_one() {
        let next = |wanted, asked, was_passed_over| {
            to_ask_for(wanted, Some(PendingSlice { reserved: 2, asked, was_passed_over }))
        };
        assert_eq!(to_ask_for(10, None), 10);
        assert_eq!([10, 6, 4, 3, 2].map(|asked| next(10, asked, true)), [6, 4, 3, 3, 2]);
        assert_eq!(next(10, 6, false), 6);
        assert_eq!(next(4, 6, false), 4);
    }
}
