//! Who is admitted and who is evicted: preemption, fair sharing, checks and timeouts.

mod borrowing;
mod checks;
mod deactivation;
mod fair_sharing;
mod hold;
mod keeping;
mod limits;
mod pods_ready;
mod preemption;
mod priorities;
mod quota;
mod recorded;
mod sizes;
mod stalls;
mod stopping;
mod submission;
mod support;
