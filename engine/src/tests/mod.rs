//! The engine's rules, tested from outside through [`fixture::Cluster`].

mod cohorts;
mod fixture;
mod flavors;
mod messages;
mod order;
mod queue_status;
mod random;
mod requests;
mod writes;
