//! Who is admitted and who is evicted: preemption, checks and stops.

mod checks;
mod lagging_jobs;
mod preemption;
mod sizes;
mod stopping;
mod support;
