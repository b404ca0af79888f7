//! Which replica may write.
//!
//! The Lease is changed only by compare-and-swap, and time is only ever measured on this process's
//! monotonic clock, so nothing rests on the clocks of two machines agreeing.

mod election;
mod lease;

use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use self::election::Election;

/// The right to write. It ends by itself, before the Lease does, unless it is extended.
#[derive(Clone)]
pub(crate) enum LeaseGuard {
    /// No leader is elected.
    Unlimited,
    /// When the right to write expires. `None` until the Lease is won.
    Leased(watch::Receiver<Option<Instant>>),
}

impl LeaseGuard {
    pub(crate) fn is_valid(&self) -> bool {
        match self {
            Self::Unlimited => true,
            Self::Leased(until) => until.borrow().is_some_and(|until| Instant::now() < until),
        }
    }

    /// Waits until the right to write is granted or extended. Safe to cancel.
    pub(crate) async fn changed(&mut self) {
        if let Self::Leased(until) = self
            && until.changed().await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }
}
