//! Deciding who gets quota next.

mod backfill;
mod budget;
mod cycle;
mod diagnosis;
mod dormant;
mod judge;
mod min_runtime;
mod on_nodes;
mod order;
mod preempt;
mod preemptors;
mod protection;
mod round;
mod scan;

pub(crate) use self::cycle::run_cycles;
pub(crate) use self::diagnosis::{Diagnosis, HeldQuota, diagnose};
pub(crate) use self::protection::Protection;

/// What the last `Engine::schedule` did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ScheduleStats {
    pub judgements: u64,
    pub reservations: u64,
    /// It was told to stop while there was more to try.
    pub is_unfinished: bool,
}
