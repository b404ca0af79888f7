//! Deciding who gets quota next.

mod assignment;
mod cycle;
mod diagnosis;
mod judge;
mod order;
mod preemptors;
mod round;
mod scan;
mod worklist;

pub(crate) use assignment::Assignment;
pub(crate) use worklist::Worklist;
