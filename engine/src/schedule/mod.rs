//! Deciding who gets quota next.

mod assignment;
mod cycle;
mod diagnosis;
mod judge;
mod order;
pub(crate) mod preempt;
mod preemptors;
mod round;
mod scan;
mod worklist;

pub(crate) use assignment::Assignment;
pub(crate) use worklist::Worklist;
