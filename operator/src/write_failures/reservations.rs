//! Notices a namespace in which no reservation can be stored.
//!
//! That namespace's Workloads would otherwise take the quota one after another, each until its write has failed.

use std::collections::HashMap;
use std::time::Duration;

use sluice_engine::{Name, ObjectKey};
use tokio::time::Instant;

/// Longer than a write can hang, so with no failure in this time no reservation is being tried.
const EXPIRY: Duration = Duration::from_secs(40);

#[derive(Default)]
pub(super) struct ReservationFailures(HashMap<Name, Failures>);

/// A namespace is suspected until a Workload's status is stored in it.
struct Failures {
    /// The first Workload whose reservation was given up. The cause may be that Workload, and not its namespace.
    first: Name,
    expires: Instant,
}

impl ReservationFailures {
    /// Counts a reservation that was given up. Returns whether its namespace is to blame.
    pub(super) fn record_given_up(&mut self, workload: &ObjectKey, now: Instant) -> bool {
        let new = || Failures { first: workload.name.clone(), expires: now + EXPIRY };
        self.0.entry(workload.namespace.clone()).or_insert_with(new).first != workload.name
    }

    pub(super) fn record_failure(&mut self, namespace: &str, now: Instant) {
        self.0.get_mut(namespace).into_iter().for_each(|it| it.expires = now + EXPIRY);
    }

    /// Returns whether the namespace was under suspicion.
    pub(super) fn record_success(&mut self, namespace: &str) -> bool {
        self.0.remove(namespace).is_some()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.0.values().map(|it| it.expires).min()
    }

    pub(super) fn take_expired(&mut self, now: Instant) -> impl Iterator<Item = Name> {
        self.0.extract_if(move |_, it| it.expires <= now).map(|(namespace, _)| namespace)
    }
}
