//! Calls to the API server, with a deadline and with retries.

use std::time::Duration;

use super::Error;
pub(super) use crate::api::{Failure, own_write, review, within};
use crate::with_causes;

const DEADLINE: Duration = Duration::from_secs(15);
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Makes one call. `action` completes the sentence "failed to ...".
pub(super) async fn call<T>(
    action: impl Into<String>,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    within(DEADLINE, request).await.map_err(|source| Error::Api { action: action.into(), source })
}

/// Repeats `attempt` for as long as it fails for a transient reason.
pub(super) async fn retry_transient<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match attempt().await {
            Err(Error::Api { action, source }) if source.is_transient() => {
                tracing::warn!(error = with_causes(&source), "failed to {action}; retrying");
            }
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
