//! The client, and single calls to the API server outside the writer.

use std::time::Duration;

use kube::api::PostParams;

use crate::Error;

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
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::Refused { code, .. } => matches!(code, 409 | 429 | 500..),
            Self::Transport(_) | Self::Deadline => true,
        }
    }
}

pub(crate) fn client(mut cluster: kube::Config) -> Result<kube::Client, Error> {
    // Each caller knows whether its request is safe to repeat, and retries by itself.
    cluster.default_retry = false;
    let agent = http::HeaderValue::from_static(concat!("sluice/", env!("CARGO_PKG_VERSION")));
    cluster.headers.push((http::header::USER_AGENT, agent));
    cluster.try_into().map_err(|error| Error::Client(Box::new(error)))
}

/// Marks a write as the operator's own.
pub(crate) fn own_write() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(crate::FIELD_MANAGER.to_owned()) }
}

pub(crate) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    let answer = tokio::time::timeout(deadline, request).await;
    Ok(answer.map_err(|_| Failure::Deadline)??)
}
