use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Only a failing test waits this long, so it is sized for a badly overloaded machine.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(120);
pub(crate) const POLL: Duration = Duration::from_millis(100);

/// Repeats `check` until it succeeds. After two minutes it fails with `what`, which completes
/// "waiting for ...", and the check's last error.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(TIMEOUT, what, check).await
}

/// As [`eventually`], for what is slow even on an idle machine.
pub async fn eventually_within<T>(
    patience: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + patience;
    let mut last = anyhow!("the first check did not return");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(POLL).await;
    }
    Err(last.context(format!("gave up after {patience:?} waiting for {what}")))
}

/// Runs `work`, but fails as soon as `health` does.
pub async fn while_healthy<T>(
    mut health: impl FnMut() -> Result<()>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let monitor = async {
        loop {
            health()?;
            sleep(POLL).await;
        }
    };
    tokio::select! {
        outcome = work => outcome,
        failure = monitor => failure,
    }
}
