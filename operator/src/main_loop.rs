//! What the operator's loop and the MultiKueue manager's have in common.

use std::time::Duration;

use jiff::Timestamp;
use tokio::runtime;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::Instant;

use crate::Error;

/// Bounds the harm when the wall clock jumps during a sleep.
pub(crate) const MAX_SLEEP: Duration = Duration::from_secs(60);

/// When to wake for something that is due at a time of the wall clock.
pub(crate) fn instant_of(due: Timestamp) -> Instant {
    let wait = Duration::try_from(due.duration_since(Timestamp::now()));
    Instant::now() + wait.unwrap_or_default().min(MAX_SLEEP)
}

/// Runs `work` on a thread and a runtime that nothing else shares.
pub(crate) fn on_own_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, Error> + Send + 'static,
) -> JoinHandle<Result<T, Error>> {
    spawn_blocking(move || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| Error::Client(Box::new(kube::Error::Service(error.into()))))?;
        let outcome = runtime.block_on(work());
        // A DNS look-up that hangs is not worth waiting for.
        runtime.shutdown_background();
        outcome
    })
}
