//! What the probes need to know of the connections.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

#[derive(Clone, Default)]
pub(crate) struct ConnectionHealth {
    interruptions: Arc<AtomicUsize>,
    is_rejected: Arc<AtomicBool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConnectionState {
    Good,
    /// Some changes may go unseen at the moment.
    Interrupted,
    /// The latest read was answered with 401.
    Rejected,
}

/// The connection counts as interrupted until this guard is dropped.
pub(crate) struct Interruption(Arc<AtomicUsize>);

impl ConnectionHealth {
    pub(crate) fn connection_state(&self) -> ConnectionState {
        match (self.is_rejected.load(Relaxed), self.interruptions.load(Relaxed)) {
            (true, _) => ConnectionState::Rejected,
            (false, 1..) => ConnectionState::Interrupted,
            (false, 0) => ConnectionState::Good,
        }
    }

    pub(crate) fn interrupt(&self) -> Interruption {
        self.interruptions.fetch_add(1, Relaxed);
        Interruption(self.interruptions.clone())
    }

    pub(super) fn set_rejected(&self, is_rejected: bool) {
        self.is_rejected.store(is_rejected, Relaxed);
    }
}

impl Drop for Interruption {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
