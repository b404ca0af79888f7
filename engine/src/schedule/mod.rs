//! Deciding who gets quota next.

#[path = "../model/assignment.rs"]
mod assignment;
mod cycle;
mod diagnosis;
mod judge;
mod order;
pub(crate) mod preempt;
mod preemptors;
mod round;
mod scan;
#[path = "../queueing/worklist.rs"]
mod worklist;

pub(crate) use assignment::Assignment;
pub(crate) use worklist::Worklist;
