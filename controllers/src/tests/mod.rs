//! Whole lifecycles, with the real hooks and reconcilers, on an API server that is only in memory.

mod conditions;
mod fixture;
mod harness;
mod job_set;
mod lifecycle;
mod real_pods;
