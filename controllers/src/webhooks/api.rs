//! Calls to the API server, with a deadline and with retries.

use std::time::Duration;

use kube::api::PostParams;

use super::Error;

const DEADLINE: Duration = Duration::from_secs(15);
pub(super) const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error(transparent)]
    Transport(Box<kube::Error>),
    #[error("the API server did not answer in time")]
    Deadline,
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                Self::Refused { code: status.code, message: status.message }
            }
            other => Self::Transport(Box::new(other)),
        }
    }
}

impl Failure {
    /// A conflict counts, since another attempt starts by reading what the other writer stored.
    fn may_pass(&self) -> bool {
        match self {
            Self::Refused { code, .. } => matches!(code, 409 | 429 | 500..),
            Self::Transport(_) | Self::Deadline => true,
        }
    }
}

/// Marks a write as the operator's own.
pub(super) fn own_write() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(crate::FIELD_MANAGER.to_owned()) }
}

pub(super) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    let answer = tokio::time::timeout(deadline, request).await;
    Ok(answer.map_err(|_| Failure::Deadline)??)
}

/// Makes one call. `action` completes the sentence "failed to ...".
pub(super) async fn call<T>(
    action: impl Into<String>,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    within(DEADLINE, request).await.map_err(|source| Error::Api { action: action.into(), source })
}

/// Repeats `attempt` for as long as it fails in a way that may pass.
pub(super) async fn persist<T, F>(mut attempt: impl FnMut() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    loop {
        match attempt().await {
            Err(Error::Api { action, source }) if source.may_pass() => {
                tracing::warn!(
                    error = &source as &dyn std::error::Error,
                    "failed to {action}; retrying"
                );
            }
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
