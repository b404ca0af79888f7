//! Deciding who gets quota next.

mod agenda;
mod assignment;
mod cycle;
mod scan;

pub(crate) use agenda::Agenda;
pub(crate) use assignment::Assignment;
